//! The files that a pattern matches. `glob`'s own walk follows a link that leads back up without end.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use cuda_link_core::base::{Code, Finding, Result, files};
use cuda_link_core::context::Machine;
use cuda_link_core::package::contents::is_foreign_folder;
use glob::{MatchOptions, Pattern};

const WILDCARDS: [char; 3] = ['*', '?', '['];

enum Part {
    /// `**`
    AnyFolders,
    Name(Pattern),
}

pub(super) struct Search {
    /// The pattern's leading folders, which have no wildcard.
    pub base: PathBuf,
    parts: Vec<Part>,
}

pub(super) struct Found {
    pub files: Vec<PathBuf>,
    pub searched: Vec<PathBuf>,
}

impl Search {
    /// `base` is left as the pattern spells it.
    pub fn parse(pattern: &str) -> Result<Search, glob::PatternError> {
        let (base, rest) = split(pattern);
        let part = |text: &str| {
            if text == "**" {
                Ok(Part::AnyFolders)
            } else {
                Pattern::new(text).map(Part::Name)
            }
        };
        let parts = rest
            .iter()
            .map(|text| part(text))
            .collect::<Result<_, _>>()?;
        Ok(Search { base, parts })
    }

    /// In order. Each folder is searched once, by its own name if the pattern reaches that.
    pub fn run(&self) -> Result<Found> {
        let options = MatchOptions {
            require_literal_leading_dot: true,
            ..MatchOptions::new()
        };
        let (mut pending, mut searched, mut found) = (
            VecDeque::from([(self.base.clone(), 0)]),
            HashSet::new(),
            Vec::new(),
        );
        let mut folders = Vec::new();
        while let Some((dir, depth)) = pending.pop_front() {
            let Some(part) = self
                .parts
                .get(depth)
                .filter(|_| searched.insert((files::real(&dir), depth)))
            else {
                continue;
            };
            folders.push(dir.clone());
            for path in entries(&dir)? {
                let (matches, next) = match part {
                    Part::AnyFolders => (!files::name(&path).starts_with('.'), depth),
                    Part::Name(pattern) => (
                        pattern.matches_with(&files::name(&path), options),
                        depth + 1,
                    ),
                };
                match (matches, path.is_dir()) {
                    (true, false) if next == self.parts.len() => found.push(path),
                    (true, true) if is_foreign_folder(&path) => {}
                    (true, true) if path.is_symlink() => pending.push_back((path, next)),
                    (true, true) => pending.push_front((path, next)),
                    _ => {}
                }
            }
            if matches!(part, Part::AnyFolders) {
                pending.push_front((dir, depth + 1));
            }
        }
        found.sort();
        Ok(Found {
            files: found,
            searched: files::unique(folders),
        })
    }
}

fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed.map_err(|error| {
            Finding::fault(
                Code::KernelSource,
                format!(
                    "the folder {} cannot be searched for sources",
                    dir.display()
                ),
            )
            .why(error.to_string())
            .fix("make it readable, or give a pattern that does not enter it")
        }),
    }
}

/// A pattern that picks among files which are known already.
pub(super) struct Filter {
    /// Nothing for a bare name, which matches at any depth.
    base: Option<PathBuf>,
    rest: Pattern,
    package: PathBuf,
}

impl Filter {
    pub fn parse(machine: &Machine, pattern: &str) -> Result<Filter, glob::PatternError> {
        let (base, rest) = split(pattern);
        let base = (rest.len() > 1 || base != Path::new("")).then(|| machine.path(base));
        Ok(Filter {
            base,
            rest: Pattern::new(&rest.join("/"))?,
            package: machine.package_dir.clone(),
        })
    }

    /// Whether the file matches, or one of its folders does.
    fn matches(&self, file: &Path) -> bool {
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let matches = |path: &Path| self.rest.matches_path_with(path, options);
        match (
            &self.base,
            file.strip_prefix(self.base.as_ref().unwrap_or(&self.package)),
        ) {
            (Some(_), Ok(within)) => within.ancestors().any(matches),
            (Some(_), Err(_)) => false,
            (None, Ok(within)) => within.iter().any(|name| matches(name.as_ref())),
            (None, Err(_)) => matches(files::name(file).as_ref()),
        }
    }
}

/// Files by their folders and names, so that a script with a pattern for each file does not try each on all.
pub(super) struct FileIndex<'a> {
    files: &'a [PathBuf],
    /// The positions of the files that have this path, a folder with this path, or a part with this name.
    by_part: BTreeMap<&'a OsStr, Vec<usize>>,
}

impl<'a> FileIndex<'a> {
    pub fn new(files: &'a [PathBuf]) -> FileIndex<'a> {
        let mut by_part: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (position, file) in files.iter().enumerate() {
            for part in file.ancestors().map(Path::as_os_str).chain(file) {
                by_part.entry(part).or_default().push(position);
            }
        }
        FileIndex { files, by_part }
    }

    /// The positions of the files that match, in order.
    pub fn select(&self, filter: &Filter) -> Vec<usize> {
        let rest = filter.rest.as_str();
        let is_literal = !rest.is_empty() && !rest.contains(WILDCARDS);
        let fixed_part = match &filter.base {
            Some(base) if is_literal => Some(base.join(rest)),
            None if is_literal => Some(PathBuf::from(rest)),
            base => base.clone(),
        };
        let mut positions = match fixed_part {
            Some(part) => self
                .by_part
                .get(part.as_os_str())
                .cloned()
                .unwrap_or_default(),
            None => (0..self.files.len()).collect(),
        };
        positions.dedup();
        positions.retain(|&position| filter.matches(&self.files[position]));
        positions
    }
}

/// A pattern's leading folders, which have no wildcard, and its other parts.
fn split(pattern: &str) -> (PathBuf, Vec<String>) {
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
