//! The matrix tier: what needs programs from Debian or conda-forge. `.ci/run` installs Debian's.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[path = "../support/mod.rs"]
mod support;

mod compilers;
mod conda;
mod cross;
mod exec;
mod kernel_crates;
mod linkers;
mod packaging;
mod windows;

use std::path::PathBuf;

use support::installs::installed;
use support::{Project, REPOSITORY, read, tool};

fn debian(program: &str, package: &str) -> PathBuf {
    tool(program, &format!("apt-get install {package}"))
}

fn from_conda_forge(name: &str, gigabytes: u64) -> PathBuf {
    tool("micromamba", "the installer at mamba.readthedocs.io");
    installed(name, gigabytes)
}

/// A copy of the kernel example.
fn kernel_example(project: Project) -> Project {
    let project = project.script("");
    for name in ["build.rs", "src/main.rs", "src/scale.cu"] {
        project.file(name, &read(format!("{REPOSITORY}/test-crates/kernel/{name}")));
    }
    project
}

/// PATH with maturin, uv, auditwheel and cargo-zigbuild on it.
fn with_python_tools() -> String {
    format!("{}:{}/tools/bin", support::variable("PATH").unwrap(), installed("python", 1).display())
}
