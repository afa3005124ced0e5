//! Prints the `rerun-if` lines that tell cargo what to watch.
//!
//! Cargo reruns a script when a watched path is missing, or is newer than the script's last start.
//! A renamed file keeps its old time, so a rename, a new symlink or a new file shows only in the
//! time of its folder.

use std::path::{Path, PathBuf};

use super::console;
use super::directive::path_text;
use crate::base::{Os, exit, files};
use crate::context::Machine;

/// The longest path that Linux opens.
const LONGEST_PATH: usize = 4095;
const VARIABLE: &str = "rerun-if-env-changed=";
const PATH: &str = "rerun-if-changed=";
/// Starts the line that says how many of the preceding `rerun-if` lines are cuda-link's. The next
/// run uses it to tell the script's lines from ours.
const COUNT: &str = "cuda-link watches: ";

#[derive(Default)]
pub(super) struct Watched {
    pub variables: Vec<String>,
    /// Files, and folders with all that is below them.
    pub paths: Vec<PathBuf>,
    /// Folders whose list of entries matters.
    pub folders: Vec<PathBuf>,
}

pub(super) fn print(machine: &Machine, watched: Watched) {
    let Ok(out_dir) = machine.out_dir() else {
        return;
    };
    let mut paths = watched.paths;
    let mut padded_folders = Vec::new();
    for dir in watched.folders {
        if machine.is_downloaded_by_cargo(&dir) {
            // Cargo assumes that its downloads never change.
            continue;
        }
        if let Some(padded) = padded(machine.host.os, &dir) {
            padded_folders.push(padded);
        } else if files::real(out_dir).starts_with(files::real(&dir)) {
            // This folder holds `OUT_DIR`, so watching all of it would rerun the script every time.
            let entries = files::list(&dir).into_iter();
            paths.extend(entries.filter(|entry| entry.is_file()));
        } else {
            paths.push(dir);
        }
    }

    let names = watched
        .variables
        .iter()
        .filter(|name| !name.contains(['\n', '\r']));
    let mut lines = Vec::from_iter(names.map(|name| format!("cargo:{VARIABLE}{name}")));
    for path in &paths {
        // If a file's name does not fit in a line, watch its folder.
        if let Ok(path) = path_text(path).or_else(|_| path_text(files::parent(path))) {
            lines.push(format!("cargo:{PATH}{path}"));
        }
    }
    write_counted(lines);
    // Cargo shows all that a failed script has printed, and these long lines would bury the error.
    let line = |dir| format!("cargo:{PATH}{dir}");
    let padded_lines = padded_folders.into_iter().map(line).collect();
    exit::on_success(move || write_counted(padded_lines));
}

fn write_counted(mut lines: Vec<String>) {
    lines.push(format!("{COUNT}{}", lines.len()));
    console::write(lines);
}

/// Returns a spelling of `dir` that lets cargo see the folder's modification time, but none of its
/// contents. Returns `None` except on Linux.
///
/// Cargo looks at everything below a watched folder, even the target folder, but skips what it
/// cannot open. Once the path is padded with slashes to Linux's limit, no entry can be opened. The
/// leading `/..` keeps cargo from making the path relative.
fn padded(host: Os, dir: &Path) -> Option<String> {
    if host != Os::Linux {
        return None;
    }
    let dir = path_text(dir).ok()?;
    let padding = "/".repeat(LONGEST_PATH.checked_sub("/..".len() + dir.len())?);
    Some(format!("/..{padding}{dir}"))
}

/// Parses the `rerun-if` lines in a build script's `output`, and leaves out cuda-link's.
pub(super) fn watched_by_script(output: &str) -> Watched {
    let mut directives = Vec::new();
    for line in output.lines() {
        if let Some(Ok(count)) = line.strip_prefix(COUNT).map(str::parse) {
            directives.truncate(directives.len().saturating_sub(count));
        } else if let Some(rest) = line.strip_prefix("cargo:") {
            let directive = rest.trim_start_matches(':');
            if directive.starts_with(PATH) || directive.starts_with(VARIABLE) {
                directives.push(directive);
            }
        }
    }
    let mut watched = Watched::default();
    for directive in directives {
        if let Some(name) = directive.strip_prefix(VARIABLE) {
            watched.variables.push(name.to_owned());
        } else if let Some(path) = directive.strip_prefix(PATH) {
            watched.paths.push(path.into());
        }
    }
    watched
}
