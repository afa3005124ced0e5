//! The bundle's folder. The new bundle is made and checked within it, and then only the changed files are moved.
//!
//! The folder itself is never replaced: it may be a mount point or a shell's own, and it has its owner and its mode.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use cuda_link_core::base::{files, lock, text};

use super::checksums::{self, CHECKSUMS, Checksums};
use super::contents::{Contents, files_under};
use crate::owner::BUNDLE_LIST;

const PARTIAL: &str = ".cuda-link-partial";
/// A new file system has this.
const RECOVERED: &str = "lost+found";

pub(crate) fn megabytes(size: u64) -> String {
    format!("{:.1} MB", size as f64 / 1e6)
}

/// The files of the earlier bundle that are there. Any other file is refused.
pub(super) fn earlier_files(dir: &Path) -> Result<Vec<PathBuf>> {
    ensure!(
        !dir.exists() || fs::read_dir(dir).is_ok(),
        "{} is not a folder that can be read",
        dir.display()
    );
    let listed = files::read_text(&dir.join(BUNDLE_LIST)).ok();
    let ours = BTreeSet::from_iter(
        listed
            .iter()
            .flat_map(|list| list.lines())
            .map(|own| dir.join(own)),
    );
    let mut entries = files::list(dir);
    entries.retain(|entry| {
        ![BUNDLE_LIST, CHECKSUMS, PARTIAL, RECOVERED]
            .iter()
            .any(|name| entry.ends_with(name))
    });
    if listed.is_some() {
        entries = entries
            .iter()
            .flat_map(|entry| files_under(entry))
            .collect();
    }
    if let Some(foreign) = entries.iter().find(|path| !ours.contains(*path)) {
        let (dir, name) = (
            dir.display(),
            foreign.strip_prefix(dir).unwrap_or(foreign).display(),
        );
        bail!(
            "{dir} holds {name}, which bundle did not put there: move that away, or name another folder with --out"
        );
    }
    Ok(entries)
}

fn is_same_file(source: &Path, copy: &Path) -> io::Result<bool> {
    let (own, other) = (source.metadata()?, copy.symlink_metadata()?);
    if !other.is_file() || own.len() != other.len() || own.permissions() != other.permissions() {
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

/// The next run has to be able to update a folder whose original is read-only.
fn writable_by_owner(mode: fs::Permissions) -> fs::Permissions {
    #[cfg(unix)]
    let mode = std::os::unix::fs::PermissionsExt::from_mode(
        std::os::unix::fs::PermissionsExt::mode(&mode) | 0o700,
    );
    mode
}

pub(super) struct Folder<'a> {
    out: &'a Path,
    was_there: bool,
    contents: &'a Contents,
    pub partial: PathBuf,
    /// The files that the earlier bundle has just so.
    pub unchanged: BTreeSet<&'a PathBuf>,
    /// Tells a live run's folder from an interrupted one's.
    lock: Option<File>,
}

impl<'a> Folder<'a> {
    pub fn begin(out: &'a Path, contents: &'a Contents) -> Result<Folder<'a>> {
        let (partial, was_there) = (out.join(PARTIAL), out.exists());
        fs::create_dir_all(&partial)
            .with_context(|| format!("cannot create {}", partial.display()))?;
        let lock = lock::open(&partial.join(BUNDLE_LIST))?;
        ensure!(
            lock.try_lock().is_ok(),
            "another `cargo cuda-link bundle` is making {}",
            out.display()
        );
        let mut folder = Folder {
            out,
            was_there,
            contents,
            partial,
            unchanged: BTreeSet::new(),
            lock: Some(lock),
        };
        for left in files::list(&folder.partial)
            .iter()
            .filter(|left| !left.ends_with(BUNDLE_LIST))
        {
            fs::remove_file(left).or_else(|_| fs::remove_dir_all(left))?;
        }
        folder.make_private_folders(&folder.partial)?;
        // Some file systems would open a file under another letter case.
        let (earlier, mut needed) = (BTreeSet::from_iter(earlier_files(out)?), 0);
        for (name, source) in &contents.files {
            let (old, new) = (out.join(name), folder.partial.join(name));
            fs::create_dir_all(files::parent(&new))
                .with_context(|| format!("cannot create {}", new.display()))?;
            if earlier.contains(&old)
                && is_same_file(source, &old).unwrap_or(false)
                && fs::hard_link(&old, &new).is_ok()
            {
                folder.unchanged.insert(name);
            } else {
                needed += source.metadata().map_or(0, |file| file.len());
            }
        }
        // A refusal is to come before the copying. `finish` checks again.
        folder.verify_replaced(&folder.earlier_names()?)?;
        let (free, place) = (fs4::available_space(out)?, out.display());
        ensure!(
            needed <= free,
            "the bundle needs {}, and {place} has {} free",
            megabytes(needed),
            megabytes(free)
        );
        Ok(folder)
    }

    /// Gives the user's folders under `root` the access of their originals, before any file is put into them.
    fn make_private_folders(&self, root: &Path) -> io::Result<()> {
        for (name, mode) in &self.contents.folder_modes {
            let has_files = self
                .contents
                .files
                .range(name.clone()..)
                .next()
                .is_some_and(|(file, _)| file.starts_with(name));
            if has_files && cfg!(unix) {
                fs::create_dir_all(root.join(name))?;
                fs::set_permissions(root.join(name), writable_by_owner(mode.clone()))?;
            }
        }
        Ok(())
    }

    /// Copies and never links, so that nothing done to the bundle can reach the install. Returns the size.
    pub fn copy(&self, source: &Path, name: &Path) -> Result<u64> {
        fs::copy(source, self.partial.join(name))
            .with_context(|| format!("cannot copy {}", source.display()))
    }

    /// Gives the file `name` a second name beside it, so that the loader still loads it only once.
    pub fn link(&self, alias: &Path, name: &str) -> Result<()> {
        let alias = self.partial.join(alias);
        #[cfg(unix)]
        let linked = std::os::unix::fs::symlink(name, &alias);
        #[cfg(not(unix))]
        let linked = fs::hard_link(alias.with_file_name(name), &alias);
        linked.with_context(|| format!("cannot create {}", alias.display()))
    }

    /// Returns the earlier bundle's files that it has removed.
    pub fn finish(self, programs: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let now = BTreeSet::from_iter(self.contents.names());
        let mut stale = self.earlier_names()?;
        let replaced = self.verify_replaced(&stale)?;
        stale.retain(|name| !now.contains(name));
        let moved = self.move_in(&stale, &replaced, programs);
        moved.with_context(|| format!("cannot update {}; run this again", self.out.display()))?;
        Ok(stale)
    }

    fn earlier_names(&self) -> Result<Vec<PathBuf>> {
        let earlier = earlier_files(self.out)?;
        Ok(earlier
            .iter()
            .filter_map(|path| Some(path.strip_prefix(self.out).ok()?.into()))
            .collect())
    }

    /// The checksums of those `earlier` files that are about to be replaced or removed. Fails if one has been changed.
    fn verify_replaced(&self, earlier: &[PathBuf]) -> Result<Vec<String>> {
        let (checksums, mut lines, mut changed) =
            (Checksums::read(self.out), Vec::new(), Vec::new());
        for name in earlier.iter().filter(|name| !self.unchanged.contains(name)) {
            match checksums
                .verify(name)
                .with_context(|| format!("cannot read {}", self.out.join(name).display()))?
            {
                Some(line) => lines.push(line),
                None => changed.push(name),
            }
        }
        ensure!(
            changed.is_empty(),
            "in {}, {} changed after bundle wrote it, and would be lost: move that away or delete it, or name another folder with --out",
            self.out.display(),
            text::join_paths(&changed)
        );
        Ok(lines)
    }

    /// In an order that leaves a program its libraries for as long as can be.
    fn move_in(
        &self,
        stale: &[PathBuf],
        replaced: &[String],
        programs: &[PathBuf],
    ) -> io::Result<()> {
        let names = Vec::from_iter(self.contents.names().map(|name| name.display().to_string()));
        let sums: Vec<_> = self
            .contents
            .names()
            .map(|name| checksums::line(&self.partial.join(name), name))
            .collect::<io::Result<_>>()?;
        // Until the end the lists have both bundles, so that the next run can take up an interrupted one.
        self.write_list(CHECKSUMS, &[&sums, replaced].concat())?;
        self.write_list(
            BUNDLE_LIST,
            &[
                names.clone(),
                stale
                    .iter()
                    .map(|name| name.display().to_string())
                    .collect(),
            ]
            .concat(),
        )?;
        let mut changed = Vec::from_iter(
            self.contents
                .names()
                .filter(|name| !self.unchanged.contains(name)),
        );
        changed.sort_by_key(|name| programs.contains(name));
        let folded = |name: &Path| PathBuf::from(name.as_os_str().to_ascii_lowercase());
        let new = Vec::from_iter(changed.iter().map(|name| folded(name)));
        let is_in_the_way = |old: PathBuf| {
            new.iter()
                .any(|own| own.starts_with(&old) || old.starts_with(own))
        };
        let (first, last): (Vec<_>, Vec<_>) =
            stale.iter().partition(|name| is_in_the_way(folded(name)));

        first.into_iter().try_for_each(|name| self.remove(name))?;
        self.make_private_folders(self.out)?;
        for name in changed {
            let place = self.out.join(name);
            fs::create_dir_all(files::parent(&place))?;
            files::rename(&self.partial.join(name), &place)?;
        }
        last.into_iter().try_for_each(|name| self.remove(name))?;
        self.write_list(CHECKSUMS, &sums)?;
        self.write_list(BUNDLE_LIST, &names)
    }

    /// With the folders that it leaves empty.
    fn remove(&self, name: &Path) -> io::Result<()> {
        fs::remove_file(self.out.join(name))?;
        let folders = name
            .ancestors()
            .skip(1)
            .filter(|dir| !dir.as_os_str().is_empty());
        let _ = folders
            .map(|dir| self.out.join(dir))
            .try_for_each(fs::remove_dir);
        Ok(())
    }

    fn write_list(&self, name: &str, lines: &[String]) -> io::Result<()> {
        let list = self.partial.join(format!("{name}.new"));
        fs::write(&list, lines.join("\n") + "\n")?;
        files::rename(&list, &self.out.join(name))
    }
}

impl Drop for Folder<'_> {
    fn drop(&mut self) {
        // Windows cannot remove a file that is open.
        self.lock = None;
        let _ = fs::remove_dir_all(&self.partial);
        if !self.was_there {
            let _ = fs::remove_dir(self.out);
        }
    }
}
