//! Chooses a folder for nvcc.exe's temporary files.
//!
//! nvcc.exe passes that folder to cmd.exe without quotes. With `C:\Users\A B` the compile fails,
//! and the file `C:\Users\A` is emptied.

use std::path::{Path, PathBuf};

use crate::base::Os;
use crate::context::Machine;

/// The variables that name the folder on Windows.
pub const VARIABLES: [&str; 2] = ["TMP", "TEMP"];

/// Whether nvcc can use `dir` for its temporary files.
pub fn suits(host: Os, dir: &Path) -> bool {
    const SPECIAL: [char; 7] = [' ', '&', '^', ',', ';', '=', '%'];
    host != Os::Windows || !dir.to_string_lossy().contains(SPECIAL)
}

/// Returns `C:\Windows\Temp`, which has no user name in its path, and in which every user may
/// create a folder. Returns `None` on other hosts.
pub fn of_windows(machine: &Machine) -> Option<PathBuf> {
    match machine.host.os {
        Os::Windows => Some(machine.windows_dir.as_ref()?.join("Temp")),
        _ => None,
    }
}

/// Returns the variables that point nvcc to [`of_windows`], or none if the user's folder suits.
pub fn replacement(machine: &Machine) -> Vec<(&'static str, PathBuf)> {
    match of_windows(machine) {
        Some(dir) if !suits(machine.host.os, &std::env::temp_dir()) => {
            VARIABLES.map(|name| (name, dir.clone())).into()
        }
        _ => Vec::new(),
    }
}
