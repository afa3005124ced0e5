//! Makes a folder hold a view's contents. An entry that is right is never touched, and any other is
//! replaced in one step, so a build that is using the view notices nothing.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cuda_link_core::base::{files, lock};
use cuda_link_core::discover::cuda::view_origin;

use super::contents::{Contents, Entry};

const GRACE: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) fn update(view: &Path, Contents(entries): &Contents) -> io::Result<()> {
    // Every step is safe beside another run, so one that was suspended is not waited for.
    let _lock = lock::acquire(&lock_file(view), Duration::from_secs(5));
    // The lock file's time is that of the view's last use.
    let _ = lock::open(&lock_file(view)).and_then(|file| file.set_modified(SystemTime::now()));

    // Parents sort first, and the view itself is the empty path.
    let folders: BTreeSet<&Path> = entries
        .keys()
        .flat_map(|path| path.ancestors().skip(1))
        .collect();
    for folder in &folders {
        let dir = files::tidy(&view.join(folder));
        // A link here would lead all that follows into the toolkit.
        if !is_folder(&dir) {
            set_aside(&dir)?;
            let _ = fs::remove_file(&dir);
            fs::create_dir(&dir)?;
        }
        for present in files::list(&dir) {
            let path = folder.join(present.file_name().unwrap_or_default());
            if !folders.contains(&*path) && !entries.contains_key(&path) {
                remove_ours(&present)?;
            }
        }
    }
    for (path, entry) in entries {
        set_aside(&view.join(path))?;
        match entry {
            Entry::Link(original) => link(&view.join(path), original)?,
            Entry::File(bytes) => write(&view.join(path), bytes, 0o644)?,
            Entry::Script(text) => write(&view.join(path), text.as_bytes(), 0o755)?,
        }
    }
    Ok(())
}

/// Removes the views beside `current` whose toolkit is gone, or has become the release of `current`.
/// One that was used lately stays, since a drive may come back.
pub(super) fn remove_abandoned(current: &Path) {
    let release = |view: &Path| files::name(view).split('-').nth(1).map(str::to_owned);
    let current_root = view_origin::origin(current);
    for view in files::list(files::parent(current)) {
        let Some(root) = view_origin::origin(&view) else {
            continue;
        };
        let is_upgraded =
            Some(&root) == current_root.as_ref() && release(&view) != release(current);
        let idle = files::modified(&lock_file(&view)).and_then(|time| time.elapsed().ok());
        if idle > Some(GRACE) && (is_upgraded || !root.exists()) {
            let _ = remove_ours(&view);
            let _ = fs::remove_file(lock_file(&view));
        }
    }
}

fn lock_file(view: &Path) -> PathBuf {
    view.with_file_name(format!("{}.lock", files::name(view)))
}

/// Whether someone has copied this into the view, as cuDNN's instructions say to. We make only
/// links and dated files.
fn belongs_to_user(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|entry| !entry.is_symlink() && entry.modified().ok() != Some(files::long_ago()))
}

/// Renames what someone has put in the place of one of our entries.
fn set_aside(path: &Path) -> io::Result<()> {
    if !belongs_to_user(path) {
        return Ok(());
    }
    let mut names =
        (1..).map(|number| path.with_file_name(format!("{}.replaced-{number}", files::name(path))));
    fs::rename(
        path,
        names
            .find(|name| name.symlink_metadata().is_err())
            .unwrap_or_default(),
    )
}

fn remove_ours(path: &Path) -> io::Result<()> {
    if is_folder(path) {
        files::list(path)
            .iter()
            .try_for_each(|entry| remove_ours(entry))?;
        // It stays if it still holds something.
        let _ = fs::remove_dir(path);
    } else if !belongs_to_user(path) {
        fs::remove_file(path)?;
    }
    Ok(())
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|entry| entry.is_dir())
}

fn link(path: &Path, original: &Path) -> io::Result<()> {
    if fs::read_link(path).is_ok_and(|target| target == original) {
        return Ok(());
    }
    #[cfg(unix)]
    let create = |partial: &Path| std::os::unix::fs::symlink(original, partial);
    #[cfg(windows)]
    let create = |partial: &Path| std::os::windows::fs::symlink_file(original, partial);
    let partial = tempfile::Builder::new().make_in(files::parent(path), create)?;
    Ok(partial.persist(path)?)
}

#[cfg_attr(not(unix), allow(unused_variables))]
fn write(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    if !path.is_symlink() && fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let mut partial = tempfile::NamedTempFile::new_in(files::parent(path))?;
    partial.write_all(bytes)?;
    let file = partial.as_file();
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    file.set_modified(files::long_ago())?;
    // A script cannot be run while it is open for writing.
    Ok(partial.into_temp_path().persist(path)?)
}
