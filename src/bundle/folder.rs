//! The bundle's folder. It is filled under another name, so the final name never holds half of one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};

use super::megabytes;
use crate::files;

/// Lists the files that a bundle was made with, one on a line.
const CONTENTS: &str = ".cuda-link-bundle";

/// `path` itself, or every file under it if it is a folder. Links are not followed.
pub(super) fn files_under(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() && !path.is_symlink() {
        files::list(path).iter().flat_map(|entry| files_under(entry)).collect()
    } else {
        vec![path.to_owned()]
    }
}

/// Refuses a folder that has anything in it but an earlier bundle's own files.
pub(super) fn check_replaceable(dir: &Path) -> Result<()> {
    ensure!(!dir.exists() || fs::read_dir(dir).is_ok(), "{} is not a folder that can be read", dir.display());
    let listed = files::read_text(&dir.join(CONTENTS)).ok();
    let is_ours = |path: &PathBuf| {
        listed.iter().flat_map(|list| list.lines().chain([CONTENTS])).any(|name| dir.join(name) == *path)
    };
    let entries = if listed.is_some() { files_under(dir) } else { files::list(dir) };
    if let Some(foreign) = entries.iter().find(|path| !is_ours(path)) {
        bail!(
            "{} holds {}, which bundle did not put there: move that away, or name another folder with --out",
            dir.display(),
            files::name(foreign)
        );
    }
    Ok(())
}

pub(super) struct Folder {
    out: PathBuf,
    partial: PathBuf,
    /// Held while the folder is being filled, which tells a live run's folder from an interrupted one's.
    lock: Option<File>,
}

impl Folder {
    pub fn begin(
        out: &Path,
        contents: &BTreeMap<PathBuf, PathBuf>,
        links: &BTreeMap<PathBuf, String>,
    ) -> Result<Folder> {
        let partial = out.with_file_name(format!(".{}.partial", files::name(out)));
        check_replaceable(&partial)?;
        fs::create_dir_all(&partial).with_context(|| format!("cannot create {}", partial.display()))?;
        let lock = File::options().create(true).truncate(false).write(true).open(partial.join(CONTENTS))?;
        ensure!(lock.try_lock().is_ok(), "another `cargo cuda-link bundle` is making {}", out.display());
        let folder = Folder { out: out.to_owned(), partial, lock: Some(lock) };
        files_under(&folder.partial).iter().filter(|left| !left.ends_with(CONTENTS)).try_for_each(fs::remove_file)?;
        if let Some(mut list) = folder.lock.as_ref() {
            list.set_len(0)?;
            std::io::Write::write_all(
                &mut list,
                contents
                    .keys()
                    .chain(links.keys())
                    .map(|name| format!("{}\n", name.display()))
                    .collect::<String>()
                    .as_bytes(),
            )?;
        }
        let needed: u64 = contents.values().filter_map(|source| fs::metadata(source).ok()).map(|file| file.len()).sum();
        let free = fs4::available_space(&folder.partial)?;
        ensure!(
            needed <= free,
            "the bundle needs {}, and {} has {} free",
            megabytes(needed),
            files::parent(out).display(),
            megabytes(free)
        );
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.partial
    }

    /// Copies and never links, so that nothing done to the bundle can reach the install. Returns the size.
    pub fn copy(&mut self, source: &Path, name: &Path) -> Result<u64> {
        let copy = self.partial.join(name);
        fs::create_dir_all(files::parent(&copy))
            .and_then(|()| fs::copy(source, &copy))
            .with_context(|| format!("cannot copy {}", source.display()))
    }

    /// Gives the file `name` a second name beside it, so that the loader still loads it only once.
    pub fn link(&mut self, alias: &Path, name: &str) -> Result<()> {
        let alias = self.partial.join(alias);
        #[cfg(unix)]
        let linked = std::os::unix::fs::symlink(name, &alias);
        #[cfg(not(unix))]
        let linked = fs::hard_link(alias.with_file_name(name), &alias);
        linked.with_context(|| format!("cannot create {}", alias.display()))
    }

    pub fn finish(mut self) -> Result<()> {
        // Windows cannot move a folder that has an open file in it.
        self.lock = None;
        check_replaceable(&self.out)?;
        let replaced = files::temporary(&self.out);
        let failed = || format!("cannot move the bundle to {}", self.out.display());
        if self.out.exists() {
            fs::rename(&self.out, &replaced).with_context(failed)?;
        }
        fs::rename(&self.partial, &self.out)
            .inspect_err(|_| drop(fs::rename(&replaced, &self.out)))
            .with_context(failed)?;
        let _ = fs::remove_dir_all(&replaced);
        Ok(())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.lock = None;
        let _ = fs::remove_dir_all(&self.partial);
    }
}
