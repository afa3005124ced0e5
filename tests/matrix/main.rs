//! The matrix tier: what needs programs from Debian or conda-forge. `.ci/run` installs Debian's.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[path = "../support/mod.rs"]
mod support;

mod compilers;
mod conda;
mod cross;
mod exec;
mod glibc;
mod kernel_crates;
mod linkers;
mod nvcc_wrapper;
mod packaging;
mod teams;
mod torch_sys;
mod wheels;
mod windows;
mod windows_kernels;
mod windows_quick;
mod wine;

use std::path::{Path, PathBuf};

use support::installs::{WHEEL, copy_install, installed};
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
        project.file(
            name,
            &read(format!("{REPOSITORY}/test-crates/kernel/{name}")),
        );
    }
    project
}

/// A copy of the real venv that is an environment of its own.
fn copy_of_venv(to: &Path) -> PathBuf {
    copy_install(&WHEEL.venv, to);
    to.join(WHEEL.site.strip_prefix(&WHEEL.venv).unwrap())
}

/// PATH with maturin, uv, auditwheel and cargo-zigbuild on it.
fn with_python_tools() -> String {
    format!(
        "{}:{}/tools/bin",
        support::variable("PATH").unwrap(),
        from_conda_forge("python", 2).display()
    )
}
