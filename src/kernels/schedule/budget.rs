//! The memory that compiles may take together, shared by all of the user's builds on this machine.
//!
//! Each running compile has a locked file in one folder, with its bytes in the name. A lock ends with its process, so
//! a build that is killed holds nothing back.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::memory;
use crate::base::{files, private, text};

struct Reservation {
    bytes: u64,
    /// The budget when it was made. What is available later has this compile's own use taken off.
    total: u64,
}

struct Held {
    reservation: Reservation,
    published: Option<(File, PathBuf)>,
}

impl Drop for Held {
    fn drop(&mut self) {
        let _ = self.published.as_ref().map(|(_, path)| fs::remove_file(path));
    }
}

pub(super) struct Budget {
    stated: Option<u64>,
    /// Without it, other builds are not seen.
    dir: Option<PathBuf>,
    held: HashMap<usize, Held>,
}

impl Budget {
    pub fn new(stated: Option<u64>) -> Budget {
        let dir = std::env::temp_dir().join(format!("cuda-link-memory-{}", private::user()));
        Budget { stated, dir: private::claim(&dir).ok().map(|()| dir), held: HashMap::new() }
    }

    /// What there is for all compiles now, if that is known.
    pub fn at_hand(&self) -> Option<u64> {
        self.stated.or_else(|| memory::available(Path::new("/")))
    }

    /// Reserves `each` bytes for as many of `threads` as fit, and returns that number. One always fits while nothing
    /// else runs. Unless it `yields`, other builds are not waited for.
    pub fn reserve(&mut self, id: usize, each: u64, threads: usize, yields: bool) -> Option<usize> {
        let dir = self.dir.as_ref().filter(|_| yields);
        let turn = dir.and_then(|dir| File::create(dir.join("turn")).ok());
        if turn.as_ref().is_some_and(|turn| matches!(turn.try_lock(), Err(TryLockError::WouldBlock))) {
            return None;
        }
        let others = dir.map(|dir| self.others(dir)).unwrap_or_default();
        let running: Vec<_> = self.held.values().map(|held| &held.reservation).chain(&others).collect();
        let at_hand = self.at_hand().unwrap_or(u64::MAX);
        let total = self.stated.unwrap_or_else(|| running.iter().map(|own| own.total).fold(at_hand, u64::max));
        let room = running.iter().fold(total, |left, own| left.saturating_sub(own.bytes)).min(at_hand);
        let threads = match usize::try_from(room / each.max(1)).unwrap_or(usize::MAX).min(threads) {
            0 if running.is_empty() => 1,
            0 => return None,
            fitting => fitting,
        };
        let reservation = Reservation { bytes: each.saturating_mul(threads as u64), total };
        self.held.insert(id, Held { published: self.publish(id, &reservation), reservation });
        Some(threads)
    }

    pub fn release(&mut self, id: usize) {
        self.held.remove(&id);
    }

    fn publish(&self, id: usize, Reservation { bytes, total }: &Reservation) -> Option<(File, PathBuf)> {
        let path = self.dir.as_ref()?.join(format!("{bytes}-{total}-{}-{id}", std::process::id()));
        let file = File::create(&path).ok()?;
        let _ = file.try_lock();
        Some((file, path))
    }

    /// The reservations of other builds. Those of builds that are gone are removed.
    fn others(&self, dir: &Path) -> Vec<Reservation> {
        let is_ours = |path: &PathBuf| self.held.values().flat_map(|held| &held.published).any(|(_, own)| own == path);
        let mut others = Vec::new();
        for path in files::list(dir).iter().filter(|path| !is_ours(path)) {
            let [bytes, total, _, _] = text::numbers(&files::name(path))[..] else { continue };
            match files::open(path).map(|file| file.try_lock()) {
                Ok(Err(TryLockError::WouldBlock)) => others.push(Reservation { bytes, total }),
                _ => drop(fs::remove_file(path)),
            }
        }
        others
    }
}
