//! What the tiers and the benchmarks share.
#![allow(dead_code, unused_imports, reason = "each tier uses a part")]

pub mod extensions;
pub mod fixtures;
pub mod installs;
pub mod project;
pub mod published;
pub mod quoting;
pub mod run;
pub mod sccache;
pub mod script;
pub mod studio;

use std::fs;
use std::path::{Path, PathBuf};

pub use cuda_link_core::testing::images;
pub use project::Project;
pub use run::{Outcome, Run};
pub use script::Script;

pub const REPOSITORY: &str = {
    let package = env!("CARGO_MANIFEST_DIR");
    package
        .split_at(package.len() - "/crates/cargo-cuda-link".len())
        .0
};
pub const CLI: &str = env!("CARGO_BIN_EXE_cargo-cuda-link");
pub const WINDOWS: &str = "x86_64-pc-windows-msvc";
pub const MACOS: &str = "aarch64-apple-darwin";
pub const ARM: &str = "aarch64-unknown-linux-gnu";

pub fn host() -> String {
    format!("{}-unknown-linux-gnu", std::env::consts::ARCH)
}

pub fn variable(name: &str) -> Option<String> {
    std::env::vars()
        .find(|(key, _)| key == name)
        .map(|(_, value)| value)
}

/// A program on PATH. A missing one fails the test with the command that installs it.
pub fn tool(name: &str, install: &str) -> PathBuf {
    let path = variable("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path)
        .map(|dir| dir.join(name))
        .find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("this test needs {name}: run `{install}`"))
}

pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = path.as_ref();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
    path.to_owned()
}

pub fn shell_script(path: impl AsRef<Path>, body: &str) -> PathBuf {
    let path = write(path, format!("#!/bin/sh\n{body}\n"));
    #[cfg(unix)]
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    path
}

pub fn link(original: impl AsRef<Path>, link: impl AsRef<Path>) {
    fs::create_dir_all(link.as_ref().parent().unwrap()).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(original, link).unwrap();
    #[cfg(windows)]
    std::os::windows::fs::symlink_file(original, link).unwrap();
}

pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

pub fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_str().unwrap().to_owned()
}

/// How the line ends that has cargo watch a folder's entries.
pub fn folder_watch(dir: impl AsRef<Path>) -> String {
    format!("//{}\n", dir.as_ref().display())
}

/// A folder that is removed at the end of the test.
pub struct Dir(tempfile::TempDir);

pub fn dir() -> Dir {
    dir_in(&std::env::temp_dir())
}

pub fn dir_in(parent: &Path) -> Dir {
    let parent = text(parent.canonicalize().unwrap());
    Dir(tempfile::Builder::new()
        .prefix("t")
        .tempdir_in(parent.trim_start_matches(r"\\?\"))
        .unwrap())
}

impl std::ops::Deref for Dir {
    type Target = Path;
    fn deref(&self) -> &Path {
        self.0.path()
    }
}

/// The dynamic section, as `readelf` prints it.
pub fn dynamic_section(binary: &Path) -> Outcome {
    Run::new(tool("readelf", "apt-get install binutils"))
        .arg("-d")
        .arg(binary)
        .ok()
}

/// Starts a program as a user would outside cargo: with an empty environment.
pub fn start(program: &Path) -> Outcome {
    Run::bare(program).ok()
}

pub fn cli(arguments: &[&str], cwd: &Path) -> Run {
    Run::new(CLI)
        .arg("cuda-link")
        .args(arguments)
        .cwd(cwd)
        .env("CARGO", env!("CARGO"))
}

/// Doctor must pass a healthy program with no warning.
pub fn assert_healthy(program: &Path) {
    cli(&["doctor"], &std::env::temp_dir())
        .arg(program)
        .ok()
        .lacks("warning[");
}

/// The libtorch that `init` has recorded for the workspace in `root`.
pub fn recorded_libtorch(root: &Path) -> PathBuf {
    let config: toml_edit::DocumentMut = read(root.join(".cuda-link/config.toml")).parse().unwrap();
    let entry = &config["env"]["LIBTORCH"];
    let value = entry.get("value").unwrap_or(entry);
    root.join(value.as_str().unwrap()).canonicalize().unwrap()
}
