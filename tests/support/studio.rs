//! A STAND-IN for Visual Studio, made of copies of tests/stand-ins/tools.

use std::fs;
use std::path::{Path, PathBuf};

use super::write;

/// Makes `path` a copy of the `stand_in` program, which plays whatever it is named after.
pub fn play(stand_in: &Path, path: impl AsRef<Path>) -> PathBuf {
    write(path, fs::read(stand_in).unwrap())
}

/// Adds a toolset such as `14.44.35207`, and returns its cl.exe.
pub fn toolset(stand_in: &Path, studio: &Path, version: &str) -> PathBuf {
    write(studio.join("VC/Auxiliary/Build/vcvarsall.bat"), "");
    let root = ["VC", "Tools", "MSVC", version]
        .iter()
        .fold(studio.to_owned(), |dir, part| dir.join(part));
    write(root.join("lib/x64/msvcrt.lib"), "");
    write(root.join("include/vcruntime.h"), "");
    let bin = root.join("bin").join("Hostx64").join("x64");
    play(stand_in, bin.join("lib.exe"));
    play(stand_in, bin.join("cl.exe"))
}
