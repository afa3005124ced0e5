//! Makes a folder hold a view's contents. An entry that is right is never touched, and any other is replaced in one
//! step, so a build that is using the view notices nothing.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::contents::{Contents, Entry};
use crate::base::files;

pub(super) fn update(view: &Path, Contents(entries): &Contents) -> io::Result<()> {
    let lock = files::open_for_lock(&view.with_file_name(format!("{}.lock", files::name(view))))?;
    // A file system without locks still serves one command at a time.
    let _ = lock.lock();

    // Parents sort first, and the view itself is the empty path.
    let folders: BTreeSet<&Path> = entries.keys().flat_map(|path| path.ancestors().skip(1)).collect();
    for folder in &folders {
        let dir = files::tidy(&view.join(folder));
        // A link here would lead all that follows into the toolkit.
        if !is_folder(&dir) {
            let _ = fs::remove_file(&dir);
            fs::create_dir(&dir)?;
        }
        for present in files::list(&dir) {
            let path = folder.join(present.file_name().unwrap_or_default());
            if is_folder(&present) && !folders.contains(&*path) {
                fs::remove_dir_all(present)?;
            } else if !folders.contains(&*path) && !entries.contains_key(&path) {
                fs::remove_file(present)?;
            }
        }
    }
    for (path, entry) in entries {
        match entry {
            Entry::Link(original) => link(&view.join(path), original)?,
            Entry::File(bytes) => write(&view.join(path), bytes)?,
        }
    }
    Ok(())
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|own| own.is_dir())
}

fn link(path: &Path, original: &Path) -> io::Result<()> {
    if fs::read_link(path).is_ok_and(|own| own == original) {
        return Ok(());
    }
    let partial = files::temporary(path);
    #[cfg(unix)]
    std::os::unix::fs::symlink(original, &partial)?;
    #[cfg(windows)]
    std::os::windows::fs::symlink_file(original, &partial)?;
    fs::rename(partial, path)
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if !path.is_symlink() && fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let partial = files::temporary(path);
    fs::write(&partial, bytes)?;
    // Cargo would rerun a script that watches a file which is newer than its own start.
    File::options().write(true).open(&partial)?.set_modified(UNIX_EPOCH + Duration::from_secs(1 << 30))?;
    fs::rename(partial, path)
}
