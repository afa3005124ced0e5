//! Tells whether a file has changed from its metadata, without reading it.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fmt, fs};

/// A time in 2004, for a file that a build script writes and has cargo watch. Cargo reruns a script
/// if a watched file is newer than the script's start.
pub fn long_ago() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1 << 30)
}

pub fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

/// Returns the latest modification time of `path` and all below it, or `None` if it is missing.
pub(crate) fn newest_time(path: &Path) -> Option<SystemTime> {
    let entries = walkdir::WalkDir::new(path).follow_links(true).into_iter();
    entries
        .filter_map(|entry| modified(entry.ok()?.path()))
        .max()
}

/// Returns a file's size and modification time as text. A copy that keeps the time has the same.
pub fn stamp(path: &Path) -> Option<String> {
    let metadata = fs::metadata(path).ok()?;
    let modified = nanoseconds(metadata.modified().ok()?);
    Some(format!("{}-{modified}", metadata.len()))
}

fn nanoseconds(time: SystemTime) -> u128 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_nanos()
}

/// The metadata that identifies one version of a file. On Unix any edit, copy or rename changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    size: u64,
    inode: u64,
    modified: SystemTime,
    /// The ctime on Unix. Elsewhere, the later of the creation and modification times.
    pub changed: SystemTime,
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [modified, changed] = [self.modified, self.changed].map(nanoseconds);
        write!(f, "{}-{}-{modified}-{changed}", self.size, self.inode)
    }
}

/// Returns `None` if `path` is not a regular file.
pub fn identity(path: &Path) -> Option<Identity> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let modified = file.modified().ok()?;
    #[cfg(unix)]
    let (inode, changed) = {
        use std::os::unix::fs::MetadataExt;
        let ctime = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        (file.ino(), UNIX_EPOCH + ctime)
    };
    #[cfg(not(unix))]
    let (inode, changed) = (0, file.created().unwrap_or(modified).max(modified));
    Some(Identity {
        size: file.len(),
        inode,
        modified,
        changed,
    })
}
