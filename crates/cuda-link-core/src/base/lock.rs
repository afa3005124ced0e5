//! File locks between builds. Every wait has a limit, so a suspended build cannot block another.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::files;

/// How often the holder of a [`Lease`] updates the file's modification time.
const RENEWAL: Duration = Duration::from_millis(500);
/// A lease that has not been renewed for this long is expired.
const EXPIRY: Duration = Duration::from_secs(5);

/// Opens or creates a file without truncating it, which Windows refuses while the file is locked.
pub fn open(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
}

/// Locks a file until the result is dropped. Fails with `TimedOut` if another process holds the
/// lock for all of `timeout`. Succeeds at once on a file system without locks.
pub fn acquire(path: &Path, timeout: Duration) -> io::Result<File> {
    let file = open(path)?;
    let started = Instant::now();
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        if started.elapsed() >= timeout {
            return Err(io::ErrorKind::TimedOut.into());
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(file)
}

/// A lock for long work. A background thread keeps updating the file's modification time, so the
/// lease expires only if the whole process is suspended. Dropping the lease removes the file.
pub struct Lease {
    path: PathBuf,
    _file: File,
    _stop_renewing: Sender<()>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum LeaseState {
    /// The holder has exited, or there is none.
    Free,
    Held,
    /// The file is locked, but the holder has stopped renewing the lease.
    Expired,
}

impl Lease {
    /// Fails with `TimedOut` if another process has the file locked.
    pub fn take(path: &Path) -> io::Result<Lease> {
        let file = acquire(path, Duration::ZERO)?;
        file.set_modified(SystemTime::now())?;
        // The thread gets a second handle, so that the lock is released as soon as the lease drops.
        let renewed = open(path)?;
        let (sender, stop) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            while stop.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                let _ = renewed.set_modified(SystemTime::now());
            }
        })?;
        Ok(Lease {
            path: path.to_owned(),
            _file: file,
            _stop_renewing: sender,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the state of another process's lease.
    pub fn state(path: &Path) -> LeaseState {
        let Ok(file) = files::open(path) else {
            return LeaseState::Free;
        };
        if !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
            return LeaseState::Free;
        }
        let renewed = file
            .metadata()
            .and_then(|metadata| metadata.modified())
            .unwrap_or(SystemTime::UNIX_EPOCH);
        // The holder may be on a machine whose clock is ahead.
        let age = renewed.elapsed().unwrap_or_else(|ahead| ahead.duration());
        if age > EXPIRY {
            LeaseState::Expired
        } else {
            LeaseState::Held
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_holds_while_its_thread_is_busy_and_a_lock_that_is_not_renewed_expires() {
        let dir = tempfile::tempdir().unwrap();
        let (busy, suspended) = (dir.path().join("busy"), dir.path().join("suspended"));
        let lease = Lease::take(&busy).unwrap();
        let _lock = acquire(&suspended, Duration::ZERO).unwrap();
        thread::sleep(EXPIRY + RENEWAL);
        assert_eq!(Lease::state(&busy), LeaseState::Held);
        assert_eq!(Lease::state(&suspended), LeaseState::Expired);
        drop(lease);
        assert_eq!(Lease::state(&busy), LeaseState::Free);
    }
}
