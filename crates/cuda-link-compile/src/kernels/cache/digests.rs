//! Remembers the digests of files, since a compiler has hundreds of megabytes and a build script hashes slowly.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use cuda_link_core::base::digest;
use cuda_link_core::base::files::{self, Identity};

/// A file that changed this recently could change again within the same tick of its file system's clock.
const SETTLED: Duration = Duration::from_secs(2);
/// Past this many, only those in use are kept.
const MAX_KEPT: usize = 4000;

struct Entry {
    digest: String,
    is_used: bool,
}

/// Digests by a file's identity and path.
#[derive(Default)]
pub(super) struct Digests {
    entries: BTreeMap<String, Entry>,
    has_grown: bool,
}

impl Digests {
    pub fn parse(text: &str) -> Digests {
        let pairs = text
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(digest, _)| digest.len() == 64);
        let entry = |(digest, file): (&str, &str)| {
            (
                file.to_owned(),
                Entry {
                    digest: digest.to_owned(),
                    is_used: false,
                },
            )
        };
        Digests {
            entries: pairs.map(entry).collect(),
            has_grown: false,
        }
    }

    /// The text to keep, if there is anything new.
    pub fn updated(&self) -> Option<String> {
        let kept = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.is_used || self.entries.len() <= MAX_KEPT);
        self.has_grown.then(|| {
            kept.map(|(file, entry)| format!("{} {file}\n", entry.digest))
                .collect()
        })
    }

    /// Nothing if the file cannot be read, or no longer has that identity.
    pub fn of(&mut self, path: &Path, identity: Identity) -> Option<String> {
        let file = format!("{identity} {}", path.display());
        if let Some(entry) = self.entries.get_mut(&file) {
            entry.is_used = true;
            return Some(entry.digest.clone());
        }
        let digest = digest::of_file(path)
            .ok()
            .filter(|_| files::identity(path) == Some(identity))?;
        if SystemTime::now()
            .duration_since(identity.changed)
            .is_ok_and(|age| age > SETTLED)
        {
            self.entries.insert(
                file,
                Entry {
                    digest: digest.clone(),
                    is_used: true,
                },
            );
            self.has_grown = true;
        }
        Some(digest)
    }
}
