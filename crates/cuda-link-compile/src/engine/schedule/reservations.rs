//! The memory that the user's builds on this machine have reserved.
//!
//! Each reservation is a locked file in one folder, with its figures in the name. A lock ends with
//! its process, so a build that is killed holds nothing back. One that is suspended stops renewing
//! its files, which then do not count.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cuda_link_core::base::lock::{self, Lease, LeaseState};
use cuda_link_core::base::{files, private, text};

/// A build that was suspended with the lock is not waited for any longer.
const LOCK_TIMEOUT: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Debug)]
pub(super) struct Reservation {
    /// It is 0 for a build that is waiting to start a compile.
    pub bytes: u64,
    /// What the machine had for all compiles. What is available later has their use taken off.
    pub total: u64,
    /// In milliseconds, as [`now`] counts.
    pub since: u64,
}

pub(super) fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis() as u64
}

/// One of our reservations. It ends when it is dropped.
pub(super) struct Held {
    pub reservation: Reservation,
    lease: Option<Lease>,
}

pub(super) struct Reservations {
    /// Without the folder, other builds are not seen.
    dir: Option<PathBuf>,
}

impl Reservations {
    pub fn open() -> Reservations {
        let dir = std::env::temp_dir().join(format!("cuda-link-memory-{}", private::user()));
        Reservations {
            dir: private::ensure_dir(&dir).is_ok().then_some(dir),
        }
    }

    /// Keeps other builds from reserving until the result is dropped.
    pub fn lock(&self) -> Option<File> {
        lock::acquire(&self.dir.as_ref()?.join("turn"), LOCK_TIMEOUT).ok()
    }

    pub fn add(&self, reservation: Reservation) -> Held {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let Reservation {
            bytes,
            total,
            since,
        } = reservation;
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let name = format!("{bytes}-{total}-{since}-{}-{number}", std::process::id());
        let lease = self
            .dir
            .as_ref()
            .and_then(|dir| Lease::take(&dir.join(name)).ok());
        Held { reservation, lease }
    }

    /// All that count, apart from `ours`. This removes those of builds that are gone.
    pub fn others(&self, ours: &[&Held]) -> Vec<Reservation> {
        let is_ours = |path: &Path| {
            ours.iter()
                .flat_map(|held| &held.lease)
                .any(|lease| lease.path() == path)
        };
        let mut others = Vec::new();
        for path in self
            .dir
            .iter()
            .flat_map(|dir| files::list(dir))
            .filter(|path| !is_ours(path))
        {
            let [bytes, total, since, _, _] = text::numbers(&files::name(&path))[..] else {
                continue;
            };
            match Lease::state(&path) {
                LeaseState::Held => others.push(Reservation {
                    bytes,
                    total,
                    since,
                }),
                LeaseState::Expired => {}
                LeaseState::Free => _ = fs::remove_file(path),
            }
        }
        others
    }
}
