//! The list of files that go into a bundle, and where each is copied from.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::Permissions;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use cuda_link_core::base::files;
use cuda_link_core::binary::short_name;
use walkdir::{DirEntry, WalkDir};

/// The keys of each map are paths relative to the bundle's folder.
#[derive(Default)]
pub(super) struct Contents {
    /// The source of each file.
    pub files: BTreeMap<PathBuf, PathBuf>,
    /// For each further name of a library, the name of the library's file in the same folder.
    pub aliases: BTreeMap<PathBuf, String>,
    /// The permissions of the folders from `--include`.
    pub dir_modes: BTreeMap<PathBuf, Permissions>,
}

impl Contents {
    /// Adds a file. Fails if another file has that name.
    pub fn add(&mut self, name: PathBuf, source: &Path) -> Result<()> {
        // The bundle's list is text, with one name on each line.
        let is_one_line = name
            .to_str()
            .is_some_and(|name| !name.contains(['\n', '\r']));
        if !is_one_line || source.file_name().and_then(|name| name.to_str()).is_none() {
            bail!("{name:?} is no name for a bundle's file");
        }
        if let Some(other) = self.files.get(&name)
            && !files::same(other, source)
        {
            let (other, source) = (other.display(), source.display());
            bail!("{} would be both {other} and {source}", name.display());
        }
        self.files.insert(name, source.to_owned());
        Ok(())
    }

    /// Adds a file, or everything in a folder. Follows links.
    pub fn add_tree(&mut self, name: &Path, source: &Path) -> Result<()> {
        if source.is_file() {
            return self.add(name.to_owned(), source);
        }
        for entry in list_dir(source)? {
            self.add_tree(&name.join(files::name(&entry)), &entry)?;
        }
        Ok(())
    }

    /// Returns the paths of the files and of the aliases.
    pub fn names(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys().chain(self.aliases.keys())
    }

    pub fn has_files_under(&self, dir: &Path) -> bool {
        let next = self.files.range(dir.to_owned()..).next();
        next.is_some_and(|(name, _)| name.starts_with(dir))
    }

    /// Returns the bytes that each part takes, the largest first. A part is a file, a folder, or the
    /// libraries whose names start alike, such as cuDNN's.
    pub fn sizes(&self) -> Vec<(String, u64)> {
        let mut sizes: BTreeMap<String, u64> = BTreeMap::new();
        for (name, source) in &self.files {
            let name = name.strip_prefix("lib").unwrap_or(name);
            let mut part = files::name(name.iter().next().unwrap_or_default().as_ref());
            if part.contains(".so") || part.ends_with(".dll") {
                part = short_name(&part)
                    .split(['_', '-'])
                    .next()
                    .unwrap_or_default()
                    .to_owned();
            }
            *sizes.entry(part).or_default() += source.metadata().map_or(0, |file| file.len());
        }
        let mut sizes = Vec::from_iter(sizes);
        sizes.sort_by_key(|(_, size)| Reverse(*size));
        sizes
    }
}

/// Returns a folder's entries, sorted. Fails for a special file, and for a link that makes a loop.
pub(super) fn list_dir(dir: &Path) -> Result<Vec<PathBuf>> {
    let path = dir.display();
    if !dir.is_dir() {
        bail!("{path} is no file or folder");
    }
    if dir.is_symlink() && files::real(files::parent(dir)).starts_with(files::real(dir)) {
        bail!("{path} is a link to a folder that it is in");
    }
    dir.read_dir().context(format!("cannot read {path}"))?;
    Ok(files::list(dir))
}

/// Returns every file under `path`, or `path` itself if it is no folder. Does not follow links.
pub(super) fn files_under(path: &Path) -> Vec<PathBuf> {
    let walk = WalkDir::new(path).follow_root_links(false);
    let entries = walk.sort_by_file_name().into_iter().flatten();
    entries
        .filter(|entry| !entry.file_type().is_dir())
        .map(DirEntry::into_path)
        .collect()
}
