//! The bundle's folder. It is filled under another name, so the final name never holds half of one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};

use crate::base::files;

/// Lists the files that a bundle was made with, one on a line.
const CONTENTS: &str = ".cuda-link-bundle";

pub(crate) fn megabytes(size: u64) -> String {
    format!("{:.1} MB", size as f64 / 1e6)
}

/// What goes into a bundle, by its path there.
#[derive(Default)]
pub(super) struct Contents {
    /// The file to copy.
    pub files: BTreeMap<PathBuf, PathBuf>,
    /// The name of the file beside it that it is another name for.
    pub aliases: BTreeMap<PathBuf, String>,
}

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
    let ours: Vec<_> = listed.iter().flat_map(|list| list.lines().chain([CONTENTS])).map(|own| dir.join(own)).collect();
    let entries = if listed.is_some() { files_under(dir) } else { files::list(dir) };
    if let Some(foreign) = entries.iter().find(|path| !ours.contains(path)) {
        let (dir, name) = (dir.display(), files::name(foreign));
        bail!("{dir} holds {name}, which bundle did not put there: move that away, or name another folder with --out");
    }
    Ok(())
}

pub(super) struct Folder {
    out: PathBuf,
    pub partial: PathBuf,
    /// Held while the folder is being filled, which tells a live run's folder from an interrupted one's.
    lock: Option<File>,
}

impl Folder {
    pub fn begin(out: &Path, contents: &Contents) -> Result<Folder> {
        let partial = out.with_file_name(format!(".{}.partial", files::name(out)));
        check_replaceable(&partial)?;
        fs::create_dir_all(&partial).with_context(|| format!("cannot create {}", partial.display()))?;
        let lock = File::options().create(true).truncate(false).write(true).open(partial.join(CONTENTS))?;
        ensure!(lock.try_lock().is_ok(), "another `cargo cuda-link bundle` is making {}", out.display());
        let folder = Folder { out: out.to_owned(), partial, lock: Some(lock) };
        files_under(&folder.partial).iter().filter(|left| !left.ends_with(CONTENTS)).try_for_each(fs::remove_file)?;
        if let Some(mut list) = folder.lock.as_ref() {
            list.set_len(0)?;
            let names = contents.files.keys().chain(contents.aliases.keys());
            list.write_all(names.map(|name| format!("{}\n", name.display())).collect::<String>().as_bytes())?;
        }
        let needed: u64 = contents.files.values().filter_map(|own| fs::metadata(own).ok()).map(|file| file.len()).sum();
        let (free, place) = (fs4::available_space(&folder.partial)?, files::parent(out).display());
        ensure!(needed <= free, "the bundle needs {}, and {place} has {} free", megabytes(needed), megabytes(free));
        Ok(folder)
    }

    /// Copies and never links, so that nothing done to the bundle can reach the install. Returns the size.
    pub fn copy(&mut self, source: &Path, name: &Path) -> Result<u64> {
        let copy = self.partial.join(name);
        let copied = fs::create_dir_all(files::parent(&copy)).and_then(|()| fs::copy(source, &copy));
        copied.with_context(|| format!("cannot copy {}", source.display()))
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
        let put_back = |_: &_| drop(fs::rename(&replaced, &self.out));
        fs::rename(&self.partial, &self.out).inspect_err(put_back).with_context(failed)?;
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
