//! The `rerun-if` lines that tell cargo what to watch.
//!
//! Cargo reruns a script when a watched path is missing, or is newer than the script's last start. A renamed file keeps
//! its old time, so renames, links and new files show only in the time of the folder that has them.

use std::path::{Path, PathBuf};

use super::console;
use super::directive::path_text;
use crate::base::{Os, exit, files};
use crate::context::{Machine, Variables};

/// The longest path that Linux opens.
const LONGEST_PATH: usize = 4095;
const VARIABLE: &str = "rerun-if-env-changed=";
const PATH: &str = "rerun-if-changed=";
/// Starts the line that says how many of the `rerun-if` lines before it are ours.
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
    let Ok(out_dir) = machine.out_dir() else {
        return;
    };
    let Watched {
        variables,
        mut paths,
        mut folders,
    } = watched;
    // Cargo takes what it has downloaded for unchanging, whatever its times are.
    folders.retain(|dir| !machine.is_downloaded_by_cargo(dir));

    let mut padded_folders = Vec::new();
    for dir in folders {
        if let Some(padded) = padded(machine.host.os, &dir) {
            padded_folders.push(padded);
        } else if files::real(out_dir).starts_with(files::real(&dir)) {
            // Watched whole, this folder would be new at every build.
            paths.extend(
                files::list(&dir)
                    .into_iter()
                    .filter(|entry| entry.is_file()),
            );
        } else {
            paths.push(dir);
        }
    }
    // Its folder stands in for a path whose name a line cannot hold.
    let paths = paths.iter().filter_map(|path| {
        path.ancestors()
            .take(2)
            .find_map(|path| path_text(path).ok())
    });

    let prefix = console::prefix(env);
    let names = variables.iter().filter(|name| !name.contains(['\n', '\r']));
    let mut lines = Vec::from_iter(names.map(|name| format!("{prefix}{VARIABLE}{name}")));
    lines.extend(paths.map(|path| format!("{prefix}{PATH}{path}")));
    write_counted(lines);
    // Cargo shows all that a failed script has printed, and these lines would bury the rest.
    exit::on_success(move || {
        write_counted(
            padded_folders
                .iter()
                .map(|dir| format!("{prefix}{PATH}{dir}"))
                .collect(),
        )
    });
}

fn write_counted(mut lines: Vec<String>) {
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
    Some(format!(
        "/..{}{dir}",
        "/".repeat(LONGEST_PATH.checked_sub(dir.len() + 3)?)
    ))
}

/// What the `rerun-if` lines in a script's `output` name, apart from ours.
pub(super) fn watched_by_script(output: &str) -> Watched {
    let mut lines = Vec::new();
    for line in output.lines() {
        if let Some(count) = line
            .strip_prefix(COUNT)
            .and_then(|count| count.parse().ok())
        {
            lines.truncate(lines.len().saturating_sub(count));
        } else if let Some(directive) = line
            .strip_prefix("cargo:")
            .map(|rest| rest.trim_start_matches(':'))
            && (directive.starts_with(PATH) || directive.starts_with(VARIABLE))
        {
            lines.push(directive);
        }
    }
    Watched {
        variables: lines
            .iter()
            .filter_map(|line| line.strip_prefix(VARIABLE))
            .map(String::from)
            .collect(),
        paths: lines
            .iter()
            .filter_map(|line| line.strip_prefix(PATH))
            .map(PathBuf::from)
            .collect(),
        folders: Vec::new(),
    }
}
