//! Builds programs for Windows, and runs them under wine. The Windows SDK is a stand-in.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use crate::cross::{rust_lld, toolchain};
use crate::support::installs::cache;
use crate::support::*;
use crate::{debian, from_conda_forge};

pub static WINE: LazyLock<PathBuf> = LazyLock::new(|| {
    for (program, package) in [
        ("wine", "wine wine64"),
        ("clang", "clang"),
        ("llvm-dlltool", "llvm"),
    ] {
        debian(program, package);
    }
    from_conda_forge("wine", 3)
});

/// Wine boots anew whenever no program is left. This one waits for input, and so ends with the tests.
static SESSION: LazyLock<Child> = LazyLock::new(|| {
    let mut shell = Command::new(WINE.join("wine"));
    shell
        .arg("cmd")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
});

pub fn wine(program: &Path) -> Run {
    LazyLock::force(&SESSION);
    // Intel's OpenMP calls a function that wine only stubs.
    Run::new(WINE.join("wine"))
        .arg(program)
        .env("KMP_AFFINITY", "disabled")
        .limit(300)
}

pub fn in_wine(path: &Path) -> String {
    format!("Z:{}", text(path).replace('/', "\\"))
}

pub fn for_windows(run: Run) -> Run {
    let flags = format!("-L{}", WINE.join("sdk").display());
    run.args(["--target", WINDOWS])
        .envs(toolchain(WINDOWS, &rust_lld()))
        .env("CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS", flags)
}

/// The one program of a `package` in the workspace at `folder` of the repository.
fn built(folder: &str, package: &str) -> PathBuf {
    let target_dir = cache().join("target-cross");
    let build =
        project::cargo(&target_dir).args(["build", "--locked", "-p", package, "--manifest-path"]);
    for_windows(build.arg(format!("{REPOSITORY}/{folder}/Cargo.toml"))).ok();
    target_dir
        .join(WINDOWS)
        .join(format!("debug/{package}.exe"))
}

pub static DRIVER_EXE: LazyLock<PathBuf> = LazyLock::new(|| built("test-crates", "script-driver"));
pub static STAND_IN_EXE: LazyLock<PathBuf> =
    LazyLock::new(|| built("tests/stand-ins", "stand-in-tools"));
