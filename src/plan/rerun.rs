//! The `rerun-if` lines that tell cargo what to watch.
//!
//! Cargo reruns a script when a watched path is missing, or is newer than the script's last start. A renamed file keeps
//! its old time, so renames, links and new files show only in the time of the folder that has them.

use std::path::{Path, PathBuf};

use super::console;
use super::directive::path_text;
use super::script_outputs::ScriptOutputs;
use crate::base::{Os, files};
use crate::context::{Machine, Variables};

/// The longest path that Linux opens.
const LONGEST_PATH: usize = 4095;
/// Starts the line that says how many of a script's `rerun-if` lines are ours.
const COUNT: &str = "cuda-link watches: ";

#[derive(Default)]
pub(super) struct Watched {
    pub variables: Vec<String>,
    /// Files, and folders with all that is below them.
    pub paths: Vec<PathBuf>,
    /// Folders whose list of entries matters.
    pub folders: Vec<PathBuf>,
}

pub(super) fn print(env: &Variables, machine: &Machine, watched: Watched) {
    let Ok(out_dir) = machine.out_dir() else { return };
    let Watched { variables, mut paths, mut folders } = watched;
    // Cargo takes what it has downloaded for unchanging, whatever its times are.
    folders.retain(|dir| !machine.is_downloaded_by_cargo(dir));
    let mut outputs = ScriptOutputs::lock(out_dir);
    paths.retain(|path| !outputs.includes(path));
    folders.retain(|dir| !outputs.includes(dir));

    let mut spelled = Vec::new();
    for dir in folders {
        if let Some(padded) = padded(machine.host.os, &dir) {
            spelled.push(padded);
        } else if outputs.lie_below(&dir) || files::real(out_dir).starts_with(files::real(&dir)) {
            // Watched whole, this folder would be new at every build.
            paths.extend(files::list(&dir).into_iter().filter(|entry| entry.is_file() && !outputs.includes(entry)));
        } else {
            paths.push(dir);
        }
    }
    outputs.save();
    for path in &paths {
        // Its folder stands in for a path whose name a line cannot hold.
        spelled.extend(path.ancestors().take(2).find_map(|path| path_text(path).ok()).map(String::from));
    }

    let prefix = console::prefix(env);
    let names = variables.iter().filter(|name| !name.contains(['\n', '\r']));
    let mut lines = Vec::from_iter(names.map(|name| format!("{prefix}rerun-if-env-changed={name}")));
    lines.extend(spelled.iter().map(|path| format!("{prefix}rerun-if-changed={path}")));
    lines.push(format!("{COUNT}{}", lines.len()));
    console::write(lines.into_iter());
}

/// A spelling of `dir` that shows cargo the folder's own time, and nothing of what is in it.
///
/// Cargo looks at everything below a watched folder, even the target folder, and skips what it cannot open. With the
/// path padded to Linux's limit, that is every entry. The leading `/..` keeps cargo from making the path relative.
fn padded(host: Os, dir: &Path) -> Option<String> {
    if host != Os::Linux {
        return None;
    }
    let dir = path_text(dir).ok()?;
    Some(format!("/..{}{dir}", "/".repeat(LONGEST_PATH.checked_sub(dir.len() + 3)?)))
}

/// Whether a script's `output` has `rerun-if` lines besides ours.
pub(super) fn has_foreign_lines(output: &str) -> bool {
    let ours: usize = output.lines().filter_map(|line| line.strip_prefix(COUNT)?.parse::<usize>().ok()).sum();
    let is_rerun_line = |line: &&str| line.starts_with("cargo:rerun-if-") || line.starts_with("cargo::rerun-if-");
    ours > 0 && output.lines().filter(is_rerun_line).count() > ours
}
