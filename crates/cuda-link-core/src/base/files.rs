//! File-system access with limits: reads that end, and writes that are whole or absent.

use std::cmp::Reverse;
use std::ffi::CString;
use std::fmt;
use std::fs::{self, File};
use std::hash::Hash;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::encoding::Encoding;
use super::text;

/// The largest text file that is read. The largest real one, `cuda.h`, has about 1 MiB.
const MAX_TEXT: u64 = 16 << 20;
/// How long to wait for a file that another program has open.
const PATIENCE: Duration = Duration::from_secs(3);

/// Opens a regular file. Opening a pipe would wait for ever.
pub fn open(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

pub fn read_text(path: &Path) -> io::Result<String> {
    read_in(Encoding::Utf8, path)
}

pub fn read_in(encoding: Encoding, path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    open(path)?.take(MAX_TEXT + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_TEXT {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {} MiB",
            MAX_TEXT >> 20
        )));
    }
    Ok(encoding.decode(&bytes))
}

/// Repeats a `change` while Windows refuses it because a virus scanner or an indexer has the file open.
pub fn patiently(mut change: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    let started = Instant::now();
    loop {
        match change() {
            Err(error)
                if cfg!(windows)
                    && matches!(
                        error.raw_os_error(),
                        Some(ACCESS_DENIED | SHARING_VIOLATION)
                    )
                    && started.elapsed() < PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(20));
            }
            outcome => return outcome,
        }
    }
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    patiently(|| fs::rename(from, to))
}

/// A name beside `path` that no other process or thread uses.
pub fn temporary(path: &Path) -> PathBuf {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    path.with_file_name(format!(
        ".{}.{}-{}.tmp",
        name(path),
        std::process::id(),
        COUNT.fetch_add(1, Ordering::Relaxed)
    ))
}

/// Replaces `path` in one step, and leaves it untouched if it already holds `contents`.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    fs::create_dir_all(parent(path))?;
    let partial = temporary(path);
    fs::write(&partial, contents)
        .and_then(|()| rename(&partial, path))
        .inspect_err(|_| {
            let _ = fs::remove_file(&partial);
        })
}

/// Copies a file with its time, unless `to` is such a copy already.
pub fn mirror(from: &Path, to: &Path) -> io::Result<()> {
    let modified = fs::metadata(from)?.modified()?;
    // A file system that keeps only seconds cannot tell two quick versions apart.
    let is_precise = modified
        .duration_since(UNIX_EPOCH)
        .is_ok_and(|time| time.subsec_nanos() > 0);
    if is_precise && stamp(to) == stamp(from) {
        return Ok(());
    }
    fs::create_dir_all(parent(to))?;
    let mut copy = File::create(to)?;
    io::copy(&mut open(from)?, &mut copy)?;
    copy.set_modified(modified)
}

/// The entries of a folder, sorted. A folder that cannot be read has none.
pub fn list(dir: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    entries.sort();
    entries
}

/// The existing paths under `root` that match a `/`-separated pattern, highest version first.
/// `root` is never read as a pattern, and wildcard parts ignore letter case.
pub fn matching(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![root.to_owned()];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        let wildcard = part
            .contains(['*', '[', '?'])
            .then(|| glob::Pattern::new(part).ok())
            .flatten();
        let step = |dir: &PathBuf| match &wildcard {
            None if part == ".." => vec![parent(dir).to_owned()],
            None => vec![dir.join(part)],
            Some(wildcard) => entries_like(dir, wildcard),
        };
        found = found.iter().flat_map(step).collect();
    }
    found.retain(|path| path.exists());
    found
}

fn entries_like(dir: &Path, wildcard: &glob::Pattern) -> Vec<PathBuf> {
    let options = glob::MatchOptions {
        case_sensitive: false,
        ..Default::default()
    };
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let hits = entries
        .filter(|entry| wildcard.matches_with(&entry.file_name().to_string_lossy(), options));
    let mut hits: Vec<_> = hits.map(|entry| entry.path()).collect();
    hits.sort_by_key(|path| (Reverse(text::numbers(&name(path))), path.clone()));
    hits
}

/// The path with links resolved, and without the `\\?\` prefix that linkers and nvcc reject.
pub fn real(path: &Path) -> PathBuf {
    tidy(&fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()))
}

/// The path in its plainest spelling. `..` is resolved only where no link makes that wrong.
pub fn tidy(path: &Path) -> PathBuf {
    let plain = match path.to_str().and_then(|text| text.strip_prefix(r"\\?\")) {
        Some(rest) => rest
            .strip_prefix(r"UNC\")
            .map_or_else(|| rest.into(), |share| format!(r"\\{share}").into()),
        None => path.to_owned(),
    };
    let mut tidied = PathBuf::new();
    for component in plain.components() {
        if component == Component::ParentDir && tidied.file_name().is_some() && !tidied.is_symlink()
        {
            tidied.pop();
        } else {
            tidied.push(component);
        }
    }
    tidied
}

pub fn same(a: &Path, b: &Path) -> bool {
    a == b || real(a) == real(b)
}

pub fn name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The time for a file that a script writes and has cargo watch. Cargo reruns a script for a file newer than its start.
pub fn long_ago() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1 << 30)
}

pub fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

/// Size and modification time, which tell one version of a large file from another without reading it.
pub fn stamp(path: &Path) -> Option<String> {
    let metadata = fs::metadata(path).ok()?;
    let modified = metadata
        .modified()
        .ok()?
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    Some(format!("{}-{}", metadata.len(), modified.as_nanos()))
}

/// All that the file system says of a file's version. On Unix no edit, copy or rename leaves it the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    size: u64,
    inode: u64,
    modified: SystemTime,
    /// When it was last written, moved or given another time, as far as the system records that.
    pub changed: SystemTime,
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanoseconds = |time: SystemTime| {
            time.duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_nanos()
        };
        write!(
            f,
            "{}-{}-{}-{}",
            self.size,
            self.inode,
            nanoseconds(self.modified),
            nanoseconds(self.changed)
        )
    }
}

/// Nothing for what is not a regular file.
pub fn identity(path: &Path) -> Option<Identity> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let modified = file.modified().ok()?;
    #[cfg(unix)]
    let (inode, changed) = {
        use std::os::unix::fs::MetadataExt;
        (
            file.ino(),
            UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32),
        )
    };
    #[cfg(not(unix))]
    let (inode, changed) = (
        0,
        file.created()
            .map_or(modified, |created| created.max(modified)),
    );
    Some(Identity {
        size: file.len(),
        inode,
        modified,
        changed,
    })
}

/// Drops repeats and keeps the order.
pub fn unique<T: Clone + Eq + Hash>(mut items: Vec<T>) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
    items
}

/// Whether a shell would run this file when it meets it on `PATH`.
#[allow(unsafe_code)]
pub fn is_program(path: &Path) -> bool {
    #[cfg(unix)]
    // SAFETY: the name ends in a NUL, and outlives the call.
    let may_run = |name: &CString| unsafe { libc::access(name.as_ptr(), libc::X_OK) } == 0;
    #[cfg(not(unix))]
    let may_run = |_: &CString| true;
    path.is_file()
        && CString::new(path.as_os_str().as_encoded_bytes()).is_ok_and(|name| may_run(&name))
}

/// The latest modification time of `path` and all below it. Returns `None` if it is missing.
pub fn newest_time(path: &Path) -> Option<SystemTime> {
    let entries = walkdir::WalkDir::new(path)
        .follow_links(true)
        .into_iter()
        .flatten();
    entries.filter_map(|entry| modified(entry.path())).max()
}
