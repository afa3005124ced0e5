//! What the user's builds on this machine tell each other about memory.
//!
//! Each claim is a locked file in one folder, with its figures in the name. A lock ends with its process, so a build
//! that is killed holds nothing back. One that is suspended stops renewing its claims, which then do not count.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cuda_link_core::base::lock::{self, Lease, LeaseState};
use cuda_link_core::base::{files, private, text};

#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// What a compile has reserved. It is 0 for a build that is waiting to start one.
    pub bytes: u64,
    /// What the machine had for all compiles. What is available later has their own use taken off.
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

/// One of our own. It is withdrawn when it is dropped.
pub(super) struct Posted {
    pub claim: Claim,
    lease: Option<Lease>,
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
        lock::acquire(&self.0.as_ref()?.join("turn"), Duration::from_millis(400)).ok()
    }

    /// `id` keeps apart the claims of one process.
    pub fn post(&self, claim: Claim, id: usize) -> Posted {
        let Claim {
            bytes,
            total,
            since,
        } = claim;
        let path = self.0.as_ref().map(|dir| {
            dir.join(format!(
                "{bytes}-{total}-{since}-{}-{id}",
                std::process::id()
            ))
        });
        Posted {
            claim,
            lease: path.and_then(|path| Lease::take(&path).ok()),
        }
    }

    /// All claims that count, but for `ours`. Those of builds that are gone are removed.
    pub fn others(&self, ours: &[&Posted]) -> Vec<Claim> {
        let is_ours = |path: &PathBuf| {
            ours.iter()
                .flat_map(|posted| &posted.lease)
                .any(|lease| lease.path() == path)
        };
        let mut others = Vec::new();
        for path in self
            .0
            .iter()
            .flat_map(|dir| files::list(dir))
            .filter(|path| !is_ours(path))
        {
            let [bytes, total, since, _, _] = text::numbers(&files::name(&path))[..] else {
                continue;
            };
            match Lease::state(&path) {
                LeaseState::Held => others.push(Claim {
                    bytes,
                    total,
                    since,
                }),
                LeaseState::Expired => {}
                LeaseState::Free => drop(fs::remove_file(path)),
            }
        }
        others
    }
}
