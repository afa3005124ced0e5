//! Finds the sources that a pattern such as `kernels/**/*.cu` matches.
//!
//! The `glob` crate's own walk would follow a link that leads back up without end.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::{fs, io};

use cuda_link_core::base::{Code, Finding, Result, files};
use cuda_link_core::context::Machine;
use cuda_link_core::package::contents::is_foreign_folder;
use glob::{MatchOptions, Pattern};

pub const WILDCARDS: [char; 3] = ['*', '?', '['];

/// One component of a pattern.
enum Part {
    /// `**`
    AnyFolders,
    Name(Pattern),
}

pub struct Matches {
    /// The pattern's leading folders, which have no wildcard.
    pub base: PathBuf,
    /// Sorted.
    pub files: Vec<PathBuf>,
    pub searched_dirs: Vec<PathBuf>,
}

/// A relative pattern starts at `package`. Hidden files and build output are passed over.
pub fn search(machine: &Machine, package: &Path, pattern: &str) -> Result<Matches> {
    let (base, rest) = split(pattern);
    let base = machine.path(if base.starts_with("~") {
        base
    } else {
        package.join(base)
    });
    let mut parts = Vec::new();
    for text in rest {
        parts.push(match text.as_str() {
            "**" => Part::AnyFolders,
            name => Part::Name(Pattern::new(name).map_err(|error| invalid(pattern, &error))?),
        });
    }
    walk(base, &parts)
}

fn walk(base: PathBuf, parts: &[Part]) -> Result<Matches> {
    let options = MatchOptions {
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    // Each is a folder, with the position of the part that its entries have to match.
    let mut pending = VecDeque::from([(base.clone(), 0)]);
    let (mut visited, mut found, mut searched_dirs) = (HashSet::new(), Vec::new(), Vec::new());
    while let Some((dir, position)) = pending.pop_front() {
        if position >= parts.len() || !visited.insert((files::real(&dir), position)) {
            continue;
        }
        for path in entries(&dir)? {
            let name = files::name(&path);
            let next = match &parts[position] {
                Part::AnyFolders if !name.starts_with('.') => position,
                Part::Name(pattern) if pattern.matches_with(&name, options) => position + 1,
                _ => continue,
            };
            if !path.is_dir() {
                found.extend((next == parts.len()).then_some(path));
            } else if is_foreign_folder(&path) {
                continue;
            } else if path.is_symlink() {
                // Links come last, so that a folder is searched under its own name if it can be.
                pending.push_back((path, next));
            } else {
                pending.push_front((path, next));
            }
        }
        if matches!(parts[position], Part::AnyFolders) {
            pending.push_front((dir.clone(), position + 1));
        }
        searched_dirs.push(dir);
    }
    found.sort();
    Ok(Matches {
        base,
        files: found,
        searched_dirs: files::unique(searched_dirs),
    })
}

fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()) {
        Ok(entries) => Ok(entries),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => {
            let what = format!(
                "the folder {} cannot be searched for sources",
                dir.display()
            );
            Err(Finding::fault(Code::KernelSource, what)
                .why(error.to_string())
                .fix("make it readable, or give a pattern that does not enter it"))
        }
    }
}

pub fn invalid(pattern: &str, error: &glob::PatternError) -> Finding {
    Finding::fault(
        Code::KernelSource,
        format!("the pattern \"{pattern}\" is not valid"),
    )
    .why(error.msg)
    .fix("correct it")
}

/// A pattern's leading folders, which have no wildcard, and its other components.
pub fn split(pattern: &str) -> (PathBuf, Vec<String>) {
    let mut base: Vec<_> = Path::new(pattern.trim())
        .iter()
        .map(|part| part.to_string_lossy().into_owned())
        .collect();
    let fixed = base
        .iter()
        .take_while(|part| !part.contains(WILDCARDS))
        .count();
    let rest = base.split_off(fixed.min(base.len().saturating_sub(1)));
    (base.iter().collect(), rest)
}
