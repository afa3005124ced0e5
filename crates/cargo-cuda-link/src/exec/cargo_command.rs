//! Works out which workspace and target folder the command given to `exec` will build in.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::project::{DefaultPackages, Project, Selector};

/// Cargo's flags that forbid a change to Cargo.lock, or the use of the network.
const RESTRICTIONS: [&str; 3] = ["--locked", "--offline", "--frozen"];

/// Returns a package of that workspace. Returns `None` if there is none, or if cargo cannot read
/// it, which is for the command to report.
pub(super) fn project(selector: &Selector, command: &[OsString]) -> Option<Project> {
    let words = cargo_words(command);
    let mut manifest_path = value_of(&words, "--manifest-path");
    if is_install(command) {
        // Without a path, it builds a crate that has nothing to do with this folder.
        manifest_path = Some(value_of(&words, "--path")?.join("Cargo.toml"));
    }
    let selector = Selector {
        manifest_path: manifest_path.or(selector.manifest_path.clone()),
        target_dir: value_of(&words, "--target-dir").or(selector.target_dir.clone()),
        ..Selector::default()
    };
    let mut project = Project::select(&selector, DefaultPackages::Nearest)
        .ok()?
        .pop()?;
    if !words.is_empty() {
        project.restrictions = RESTRICTIONS
            .into_iter()
            .filter(|flag| words.contains(flag))
            .collect();
        project.complete_lock();
    } else {
        project.restrictions = vec!["--locked"];
    }
    Some(project)
}

pub(super) fn is_install(command: &[OsString]) -> bool {
    let mut words = cargo_words(command).into_iter().skip(1);
    words.find(|word| !word.starts_with(['-', '+'])) == Some("install")
}

/// The command up to any `--`. It is empty for another program than cargo.
fn cargo_words(command: &[OsString]) -> Vec<&str> {
    let name = command
        .first()
        .and_then(|program| Path::new(program).file_stem());
    if name.is_none_or(|name| name != "cargo") {
        return Vec::new();
    }
    let words = command.iter().filter_map(|word| word.to_str());
    words.take_while(|word| *word != "--").collect()
}

fn value_of(words: &[&str], flag: &str) -> Option<PathBuf> {
    let separate = words
        .windows(2)
        .find(|pair| pair[0] == flag)
        .map(|pair| pair[1]);
    let joined = words
        .iter()
        .find_map(|word| word.strip_prefix(flag)?.strip_prefix('='));
    separate.or(joined).map(PathBuf::from)
}
