//! What the user's builds on this machine tell each other about memory.
//!
//! Each claim is a locked file in one folder, with its figures in the name. A lock ends with its process, so a build
//! that is killed holds nothing back. One that is suspended stops renewing its claims, which then do not count.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::base::{files, private, text};

const EXPIRY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    /// What a compile has reserved. It is 0 for a build that is waiting to start one.
    pub bytes: u64,
    /// What the machine had for all compiles. What is available later has their own use taken off.
    pub total: u64,
    /// In milliseconds, as [`now`] counts.
    pub since: u64,
}

pub(super) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

/// One of our own. It is withdrawn when it is dropped.
pub(super) struct Posted {
    pub claim: Claim,
    file: Option<(File, PathBuf)>,
}

impl Posted {
    pub fn renew(&self) {
        let _ = self.file.as_ref().map(|(file, _)| file.set_modified(SystemTime::now()));
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        let _ = self.file.as_ref().map(|(_, path)| fs::remove_file(path));
    }
}

/// The folder. Without it, other builds are not seen.
pub(super) struct Board(Option<PathBuf>);

impl Board {
    pub fn open() -> Board {
        let dir = std::env::temp_dir().join(format!("cuda-link-memory-{}", private::user()));
        Board(private::claim(&dir).ok().map(|()| dir))
    }

    /// Keeps other builds from the folder until it is dropped. One that was suspended in its turn is not waited for long.
    pub fn turn(&self) -> Option<File> {
        let file = files::open_for_lock(&self.0.as_ref()?.join("turn")).ok()?;
        for _ in 0..200 {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
                _ => break,
            }
        }
        Some(file)
    }

    /// `id` keeps apart the claims of one process.
    pub fn post(&self, claim: Claim, id: usize) -> Posted {
        let Claim { bytes, total, since } = claim;
        let path = self.0.as_ref().map(|dir| dir.join(format!("{bytes}-{total}-{since}-{}-{id}", std::process::id())));
        let file = path.and_then(|path| Some((File::create(&path).ok()?, path)));
        let _ = file.as_ref().map(|(file, _)| file.try_lock());
        Posted { claim, file }
    }

    /// All claims that count, but for `ours`. Those of builds that are gone are removed.
    pub fn others(&self, ours: &[&Posted]) -> Vec<Claim> {
        let is_ours = |path: &PathBuf| ours.iter().flat_map(|own| &own.file).any(|(_, own)| own == path);
        let mut others = Vec::new();
        for path in self.0.iter().flat_map(|dir| files::list(dir)).filter(|path| !is_ours(path)) {
            let [bytes, total, since, _, _] = text::numbers(&files::name(&path))[..] else { continue };
            let Ok(file) = files::open(&path) else { continue };
            let renewed = file.metadata().and_then(|own| own.modified()).unwrap_or(UNIX_EPOCH);
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if renewed.elapsed().is_ok_and(|age| age > EXPIRY) => {}
                Err(TryLockError::WouldBlock) => others.push(Claim { bytes, total, since }),
                _ => drop(fs::remove_file(path)),
            }
        }
        others
    }
}
