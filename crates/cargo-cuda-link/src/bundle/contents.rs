//! What goes into a bundle.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use cuda_link_core::base::files;

/// By their paths in the bundle.
#[derive(Default)]
pub(super) struct Contents {
    /// The file to copy.
    pub files: BTreeMap<PathBuf, PathBuf>,
    /// The name of the file beside it that it is another name for.
    pub aliases: BTreeMap<PathBuf, String>,
    /// The permissions of the user's own folders.
    pub folder_modes: BTreeMap<PathBuf, Permissions>,
}

impl Contents {
    pub fn add(&mut self, name: PathBuf, source: &Path) -> Result<()> {
        ensure!(
            source
                .file_name()
                .and_then(|name| name.to_str())
                .and(name.to_str())
                .is_some_and(|own| !own.contains(['\n', '\r'])),
            "{name:?} is no name for a bundle's file"
        );
        match self.files.get(&name) {
            Some(other) if !files::same(other, source) => {
                bail!(
                    "{} would be both {} and {}",
                    name.display(),
                    other.display(),
                    source.display()
                )
            }
            _ => self.files.insert(name, source.to_owned()),
        };
        Ok(())
    }

    /// A file, or all that is in a folder. A link counts as what it leads to.
    pub fn add_tree(&mut self, name: &Path, source: &Path) -> Result<()> {
        for entry in self.add_entry(name, source)?.unwrap_or_default() {
            self.add_tree(&name.join(files::name(&entry)), &entry)?;
        }
        Ok(())
    }

    /// Adds a file, or returns the entries of a folder.
    pub fn add_entry(&mut self, name: &Path, source: &Path) -> Result<Option<Vec<PathBuf>>> {
        if !source.is_dir() {
            ensure!(
                source.is_file(),
                "{} is no file or folder",
                source.display()
            );
            return self.add(name.to_owned(), source).map(|()| None);
        }
        let is_circle = source.is_symlink()
            && files::real(files::parent(source)).starts_with(files::real(source));
        ensure!(
            !is_circle,
            "{} is a link to a folder that it is in",
            source.display()
        );
        source
            .read_dir()
            .with_context(|| format!("cannot read {}", source.display()))?;
        Ok(Some(files::list(source)))
    }

    pub fn names(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys().chain(self.aliases.keys())
    }
}

/// `path` itself, or every file under it if it is a folder. Links are not followed.
pub(super) fn files_under(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() && !path.is_symlink() {
        files::list(path)
            .iter()
            .flat_map(|entry| files_under(entry))
            .collect()
    } else {
        vec![path.to_owned()]
    }
}
