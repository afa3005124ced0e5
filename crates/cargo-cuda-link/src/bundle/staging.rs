//! Stages a new bundle inside the output folder, and then moves the changed files into place.
//!
//! The output folder itself is never replaced: it may be a mount point or a shell's current folder,
//! and it keeps its owner and its mode.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use cuda_link_core::base::{files, lock, text};
use itertools::Itertools;

use super::checksums::{self, CHECKSUMS, Checksums};
use super::contents::Contents;
use super::previous::{self, STAGING_DIR};
use crate::owner::BUNDLE_LIST;
use crate::show::{self, megabytes};

/// The staging folder. Dropping it removes the folder, and an output folder that is new and empty.
pub(super) struct Staging<'a> {
    pub dir: PathBuf,
    out: &'a Path,
    out_existed: bool,
    contents: &'a Contents,
    /// The files that are the same in the previous bundle. They are staged as hard links.
    unchanged: BTreeSet<&'a PathBuf>,
    /// Tells the folder of a running `bundle` from that of an interrupted one.
    lock: Option<File>,
}

impl<'a> Staging<'a> {
    /// Prepares the staging folder. Fails, before anything is copied, if the bundle would not fit
    /// or would overwrite the user's changes.
    pub fn begin(out: &'a Path, contents: &'a Contents) -> Result<Staging<'a>> {
        let out_existed = out.exists();
        let dir = out.join(STAGING_DIR);
        fs::create_dir_all(&dir).with_context(|| cannot_create(&dir))?;
        let lock = lock::open(&dir.join(BUNDLE_LIST))?;
        if lock.try_lock().is_err() {
            let out = out.display();
            bail!("another `cargo cuda-link bundle` is making {out}");
        }
        let mut staging = Staging {
            dir,
            out,
            out_existed,
            contents,
            unchanged: BTreeSet::new(),
            lock: Some(lock),
        };
        for leftover in files::list(&staging.dir) {
            if !leftover.ends_with(BUNDLE_LIST) {
                fs::remove_file(&leftover).or_else(|_| fs::remove_dir_all(&leftover))?;
            }
        }
        staging.create_included_dirs(&staging.dir)?;
        let previous = previous::files(out)?;
        let needed = staging.link_unchanged(&previous)?;
        staging.verify_replaced(&previous)?;
        let free = fs4::available_space(out)?;
        ensure!(
            needed <= free,
            "the bundle needs {}, and {} has {} free",
            megabytes(needed),
            out.display(),
            megabytes(free)
        );
        Ok(staging)
    }

    /// Stages the files that have not changed. Returns the size of the others, in bytes.
    fn link_unchanged(&mut self, previous: &[PathBuf]) -> Result<u64> {
        // Compare names exactly, since some file systems would open a file under another case.
        let previous = BTreeSet::from_iter(previous);
        let mut size = 0;
        for (name, source) in &self.contents.files {
            let (old, new) = (self.out.join(name), self.dir.join(name));
            fs::create_dir_all(files::parent(&new)).with_context(|| cannot_create(&new))?;
            let is_same = previous.contains(name) && is_copy_of(&old, source).unwrap_or(false);
            if is_same && fs::hard_link(&old, &new).is_ok() {
                self.unchanged.insert(name);
            } else {
                size += source.metadata().map_or(0, |file| file.len());
            }
        }
        Ok(size)
    }

    /// Creates the folders from `--include` under `root`, with the permissions of their originals,
    /// so that a private file is never exposed.
    fn create_included_dirs(&self, root: &Path) -> io::Result<()> {
        for (name, mode) in &self.contents.dir_modes {
            if cfg!(unix) && self.contents.has_files_under(name) {
                fs::create_dir_all(root.join(name))?;
                fs::set_permissions(root.join(name), writable_by_owner(mode.clone()))?;
            }
        }
        Ok(())
    }

    /// Copies the changed files into the staging folder, and makes the aliases.
    pub fn fill(&self) -> Result<()> {
        let mut in_folders = Vec::new();
        for (name, source) in &self.contents.files {
            if self.unchanged.contains(name) {
                continue;
            }
            // Copy and never link, so that no change to the bundle can reach the original.
            let size = fs::copy(source, self.dir.join(name))
                .with_context(|| format!("cannot copy {}", source.display()))?;
            // Licences, data and included folders have many files, so show one line per folder.
            let depth = if name.starts_with("lib") { 2 } else { 1 };
            let top: PathBuf = name.iter().take(depth).collect();
            if top == *name {
                show_copied(size, name.display());
            } else {
                in_folders.push((top, size));
            }
        }
        for group in in_folders.chunk_by(|(a, _), (b, _)| a == b) {
            let size = group.iter().map(|(_, size)| size).sum();
            let folder = group[0].0.display();
            show_copied(size, format!("{folder} ({})", count_files(group.len())));
        }
        if !self.unchanged.is_empty() {
            show::progress("Unchanged", &count_files(self.unchanged.len()));
        }
        // An alias is a link and not a copy, so that the loader loads the library only once.
        for (alias, name) in &self.contents.aliases {
            let alias = self.dir.join(alias);
            #[cfg(unix)]
            let linked = std::os::unix::fs::symlink(name, &alias);
            #[cfg(not(unix))]
            let linked = fs::hard_link(alias.with_file_name(name), &alias);
            linked.with_context(|| cannot_create(&alias))?;
        }
        Ok(())
    }

    /// Replaces the previous bundle with the staged one. `programs` are the programs' file names.
    pub fn commit(self, programs: &[PathBuf]) -> Result<()> {
        // Verify again, since the user may have changed a file during the copying.
        let mut obsolete = previous::files(self.out)?;
        let old_checksums = self.verify_replaced(&obsolete)?;
        let names = BTreeSet::from_iter(self.contents.names());
        obsolete.retain(|name| !names.contains(name));
        self.update(&obsolete, &old_checksums, programs)
            .with_context(|| format!("cannot update {}; run this again", self.out.display()))?;
        for name in obsolete {
            show::progress("Removed", &name.to_string_lossy());
        }
        Ok(())
    }

    /// Returns the checksum lines of the `previous` files that will be replaced or removed.
    /// Fails if one of those files has been changed since `bundle` wrote it.
    fn verify_replaced(&self, previous: &[PathBuf]) -> Result<Vec<String>> {
        let checksums = Checksums::read(self.out);
        let mut lines = Vec::new();
        let mut edited = Vec::new();
        for name in previous
            .iter()
            .filter(|name| !self.unchanged.contains(name))
        {
            let unreadable = || format!("cannot read {}", self.out.join(name).display());
            match checksums.verify(name).with_context(unreadable)? {
                Some(line) => lines.push(line),
                None => edited.push(name),
            }
        }
        ensure!(
            edited.is_empty(),
            "in {}, {} changed after bundle wrote it, and would be lost: \
             move that away or delete it, or name another folder with --out",
            self.out.display(),
            text::join_paths(&edited)
        );
        Ok(lines)
    }

    /// Moves the files. Meanwhile the two lists cover both bundles, so that the next run can
    /// continue after an interruption.
    fn update(
        &self,
        obsolete: &[PathBuf],
        old_checksums: &[String],
        programs: &[PathBuf],
    ) -> io::Result<()> {
        let names = self.contents.names().map(|name| name.display());
        let names = names.collect_vec();
        let mut checksums = Vec::new();
        for name in self.contents.names() {
            checksums.push(checksums::line(&self.dir.join(name), name)?);
        }
        let old_names = obsolete.iter().map(|name| name.display()).collect_vec();
        self.write_list(CHECKSUMS, checksums.iter().chain(old_checksums))?;
        self.write_list(BUNDLE_LIST, names.iter().chain(&old_names))?;
        self.move_files(obsolete, programs)?;
        self.write_list(CHECKSUMS, checksums.iter())?;
        self.write_list(BUNDLE_LIST, names.iter())
    }

    /// Moves the programs after their libraries, and removes obsolete files last, so that a program
    /// has its libraries for as long as possible.
    fn move_files(&self, obsolete: &[PathBuf], programs: &[PathBuf]) -> io::Result<()> {
        let mut changed = self.contents.names().collect_vec();
        changed.retain(|name| !self.unchanged.contains(name));
        changed.sort_by_key(|name| programs.contains(name));

        // An obsolete file must go first if a new file or folder needs its name, in any case.
        let lower_case = |name: &PathBuf| PathBuf::from(name.as_os_str().to_ascii_lowercase());
        let new_names = changed.iter().copied().map(lower_case).collect_vec();
        let (in_the_way, others): (Vec<_>, Vec<_>) = obsolete.iter().partition(|name| {
            let old = lower_case(name);
            let mut new_names = new_names.iter();
            new_names.any(|new| new.starts_with(&old) || old.starts_with(new))
        });
        for name in in_the_way {
            self.remove(name)?;
        }
        self.create_included_dirs(self.out)?;
        for name in changed {
            let destination = self.out.join(name);
            fs::create_dir_all(files::parent(&destination))?;
            files::rename(&self.dir.join(name), &destination)?;
        }
        for name in others {
            self.remove(name)?;
        }
        Ok(())
    }

    /// Removes a file from the output folder, with the folders that this leaves empty.
    fn remove(&self, name: &Path) -> io::Result<()> {
        fs::remove_file(self.out.join(name))?;
        for dir in name.ancestors().skip(1) {
            if dir.as_os_str().is_empty() || fs::remove_dir(self.out.join(dir)).is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Replaces a list in the output folder atomically.
    fn write_list(&self, name: &str, mut lines: impl Iterator<Item: Display>) -> io::Result<()> {
        let staged = self.dir.join(format!("{name}.new"));
        fs::write(&staged, lines.join("\n") + "\n")?;
        files::rename(&staged, &self.out.join(name))
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        // Windows cannot remove a file that is open.
        self.lock = None;
        let _ = fs::remove_dir_all(&self.dir);
        if !self.out_existed {
            let _ = fs::remove_dir(self.out);
        }
    }
}

fn cannot_create(path: &Path) -> String {
    format!("cannot create {}", path.display())
}

fn show_copied(size: u64, name: impl Display) {
    show::progress("Copied", &format!("{:>10}  {name}", megabytes(size)));
}

fn count_files(count: usize) -> String {
    format!("{count} file{}", if count == 1 { "" } else { "s" })
}

/// Returns whether `copy` is a regular file with the contents and the permissions of `source`.
fn is_copy_of(copy: &Path, source: &Path) -> io::Result<bool> {
    let (old, new) = (copy.symlink_metadata()?, source.metadata()?);
    if !old.is_file() || old.len() != new.len() || old.permissions() != new.permissions() {
        return Ok(false);
    }
    let open = |path| File::open(path).map(|file| BufReader::with_capacity(1 << 20, file));
    let (mut source, mut copy) = (open(source)?, open(copy)?);
    loop {
        let (a, b) = (source.fill_buf()?, copy.fill_buf()?);
        let length = a.len().min(b.len());
        if length == 0 || a[..length] != b[..length] {
            return Ok(a.is_empty() && b.is_empty());
        }
        source.consume(length);
        copy.consume(length);
    }
}

/// Adds the owner's access, so that the next run can update a folder whose original is read-only.
fn writable_by_owner(mode: fs::Permissions) -> fs::Permissions {
    #[cfg(unix)]
    let mode = {
        use std::os::unix::fs::PermissionsExt;
        fs::Permissions::from_mode(mode.mode() | 0o700)
    };
    mode
}
