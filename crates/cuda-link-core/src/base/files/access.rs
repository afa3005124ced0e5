//! Reads files with a size limit, and writes them atomically.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::paths::parent;
use super::times::stamp;
use crate::base::encoding::Encoding;

/// The largest text file that is read. The largest real one, `cuda.h`, has about 1 MiB.
const MAX_TEXT: u64 = 16 << 20;
/// How long to retry while another program has a file open.
const RETRY_TIMEOUT: Duration = Duration::from_secs(3);

/// Opens a regular file, and fails for anything else. Opening a named pipe would block for ever.
pub fn open(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

/// Reads a UTF-8 file. Invalid bytes are replaced.
pub fn read_text(path: &Path) -> io::Result<String> {
    read_in(Encoding::Utf8, path)
}

/// Reads a text file in `encoding`. Fails if the file is larger than 16 MiB.
pub fn read_in(encoding: Encoding, path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    open(path)?.take(MAX_TEXT + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_TEXT {
        let message = format!("it is larger than the limit of {} MiB", MAX_TEXT >> 20);
        return Err(io::Error::other(message));
    }
    Ok(encoding.decode(&bytes))
}

/// Retries `change` while Windows refuses it because a virus scanner or indexer has the file open.
pub fn retry_while_locked(mut change: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    let started = Instant::now();
    loop {
        match change() {
            Err(error) if is_in_use(&error) && started.elapsed() < RETRY_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(20));
            }
            result => return result,
        }
    }
}

fn is_in_use(error: &io::Error) -> bool {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    let code = error.raw_os_error();
    cfg!(windows) && matches!(code, Some(ACCESS_DENIED | SHARING_VIOLATION))
}

/// Like `fs::rename`, but retries on Windows while the file is in use.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    retry_while_locked(|| fs::rename(from, to))
}

/// Replaces `path` atomically, and creates its folder. Leaves the file and its modification time
/// alone if it already holds `contents`.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    fs::create_dir_all(parent(path))?;
    // `tempfile_in` would make the file readable by its owner alone.
    let mut partial = tempfile::Builder::new()
        .suffix(".tmp")
        .make_in(parent(path), |path| File::create_new(path))?;
    partial.as_file_mut().write_all(contents)?;
    rename(&partial.into_temp_path(), path)
}

/// Copies a file and its modification time, unless `to` has the same size and time already.
pub(crate) fn copy_if_changed(from: &Path, to: &Path) -> io::Result<()> {
    let modified = fs::metadata(from)?.modified()?;
    // On a file system that stores whole seconds, two versions of a file can have the same time.
    let since_epoch = modified.duration_since(UNIX_EPOCH).unwrap_or_default();
    if since_epoch.subsec_nanos() > 0 && stamp(to) == stamp(from) {
        return Ok(());
    }
    fs::create_dir_all(parent(to))?;
    let mut copy = File::create(to)?;
    io::copy(&mut open(from)?, &mut copy)?;
    copy.set_modified(modified)
}

/// Whether `path` is a regular file that this user may execute.
#[cfg(unix)]
#[allow(unsafe_code)]
pub fn is_program(path: &Path) -> bool {
    let Ok(name) = std::ffi::CString::new(path.as_os_str().as_encoded_bytes()) else {
        return false;
    };
    // SAFETY: the name ends in a NUL, and outlives the call.
    path.is_file() && unsafe { libc::access(name.as_ptr(), libc::X_OK) } == 0
}

/// Whether `path` is a regular file. Windows has no permission bit for executing.
#[cfg(not(unix))]
pub fn is_program(path: &Path) -> bool {
    path.is_file()
}
