//! Where nvcc.exe can keep its temporary files.

use std::path::{Path, PathBuf};

use crate::base::Os;
use crate::context::Machine;

/// The variables that name the folder on Windows.
pub const VARIABLES: [&str; 2] = ["TMP", "TEMP"];

/// nvcc.exe has cmd.exe write there, and leaves the path unquoted. With `C:\Users\A B` it fails, and empties `C:\Users\A`.
pub fn suits(host: Os, dir: &Path) -> bool {
    host != Os::Windows
        || !dir
            .to_string_lossy()
            .contains([' ', '&', '^', ',', ';', '=', '%'])
}

/// Windows' own, which has no user's name in its path, and in which every user may make a folder.
pub fn of_windows(machine: &Machine) -> Option<PathBuf> {
    machine
        .windows_dir
        .as_ref()
        .filter(|_| machine.host.os == Os::Windows)
        .map(|dir| dir.join("Temp"))
}

/// The variables that lead nvcc to Windows' own folder, if the user's does not suit it.
pub fn replacement(machine: &Machine) -> Vec<(&'static str, PathBuf)> {
    match of_windows(machine) {
        Some(dir) if !suits(machine.host.os, &std::env::temp_dir()) => {
            VARIABLES.map(|name| (name, dir.clone())).into()
        }
        _ => Vec::new(),
    }
}
