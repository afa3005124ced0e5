//! Picks among the sources by the patterns of `exclude` and `customize`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use cuda_link_compile::source_pattern::{self, WILDCARDS};
use cuda_link_core::base::{Result, files};
use cuda_link_core::context::Machine;
use glob::{MatchOptions, Pattern};

struct Filter {
    /// `None` for a bare name, which matches at any depth.
    base: Option<PathBuf>,
    rest: Pattern,
    package: PathBuf,
}

impl Filter {
    fn parse(machine: &Machine, pattern: &str) -> Result<Filter> {
        let (base, rest) = source_pattern::split(pattern);
        let is_bare_name = rest.len() <= 1 && base == Path::new("");
        Ok(Filter {
            base: if is_bare_name {
                None
            } else {
                Some(machine.path(base))
            },
            rest: Pattern::new(&rest.join("/"))
                .map_err(|error| source_pattern::invalid(pattern, &error))?,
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
        if let Some(base) = &self.base {
            return file
                .strip_prefix(base)
                .is_ok_and(|within| within.ancestors().any(matches));
        }
        match file.strip_prefix(&self.package) {
            Ok(within) => within.iter().any(|name| matches(name.as_ref())),
            Err(_) => matches(files::name(file).as_ref()),
        }
    }

    /// A path or a name that every match has, if there is one.
    fn fixed_part(&self) -> Option<PathBuf> {
        let rest = self.rest.as_str();
        if rest.is_empty() || rest.contains(WILDCARDS) {
            return self.base.clone();
        }
        Some(self.base.clone().unwrap_or_default().join(rest))
    }
}

/// Files by their folders and names, so that a script with a pattern for each file does not try
/// every pattern on every file.
pub(super) struct FileIndex<'a> {
    files: &'a [PathBuf],
    /// The positions of the files that have this path, lie in this folder, or have this component.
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
    pub fn select(&self, machine: &Machine, pattern: &str) -> Result<Vec<usize>> {
        let filter = Filter::parse(machine, pattern)?;
        let mut positions = match filter.fixed_part() {
            Some(part) => self
                .by_part
                .get(part.as_os_str())
                .cloned()
                .unwrap_or_default(),
            None => (0..self.files.len()).collect(),
        };
        positions.dedup();
        positions.retain(|&position| filter.matches(&self.files[position]));
        Ok(positions)
    }
}
