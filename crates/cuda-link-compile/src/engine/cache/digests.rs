//! Remembers the digests of files, since a compiler has hundreds of megabytes and a build script
//! hashes slowly.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cuda_link_core::base::digest;
use cuda_link_core::base::files::{self, Identity};

use super::includes::{self, Scan};
use super::store::Store;
use crate::sync::lock;

/// A file that changed this recently could change again within one tick of its file system's clock.
const MIN_AGE: Duration = Duration::from_secs(2);
/// Past this many digests, only those in use are saved.
const MAX_SAVED: usize = 4000;

/// What is known about the contents of files. All compiles of one engine share it.
pub(super) struct Contents {
    /// The toolkit's and the system's files, which serve every project.
    installed: Mutex<Memo>,
    user: Mutex<Memo>,
    /// By a file's digest, and by whether it is installed.
    scans: Mutex<HashMap<(String, bool), Arc<Scan>>>,
}

impl Contents {
    /// The keys name the two lists of digests in the store.
    pub fn load(store: &Store, installed_key: String, user_key: String) -> Contents {
        Contents {
            installed: Mutex::new(Memo::load(store, installed_key)),
            user: Mutex::new(Memo::load(store, user_key)),
            scans: Mutex::default(),
        }
    }

    pub fn save(&self, store: &Store) {
        lock(&self.installed).save(store);
        lock(&self.user).save(store);
    }

    /// Returns `None` if the file cannot be read, or no longer has that identity.
    pub fn digest(&self, path: &Path, identity: Identity, is_installed: bool) -> Option<String> {
        if is_installed {
            lock(&self.installed).digest(path, identity)
        } else if cfg!(unix) {
            lock(&self.user).digest(path, identity)
        } else {
            // On Windows an edit can leave a file's whole identity as it was.
            hash(path, identity)
        }
    }

    /// The headers that the file with this digest asks for.
    pub fn scan(&self, path: &Path, digest: String, is_installed: bool) -> Arc<Scan> {
        let read = || match files::read_text(path) {
            Ok(text) => includes::scan(&text, is_installed),
            Err(_) => Scan {
                uncacheable: Some("more text than can be read"),
                ..Scan::default()
            },
        };
        lock(&self.scans)
            .entry((digest, is_installed))
            .or_insert_with(|| Arc::new(read()))
            .clone()
    }
}

fn hash(path: &Path, identity: Identity) -> Option<String> {
    let digest = digest::of_file(path).ok()?;
    (files::identity(path) == Some(identity)).then_some(digest)
}

struct Entry {
    digest: String,
    is_used: bool,
}

/// Digests by a file's identity and path.
struct Memo {
    key: String,
    entries: BTreeMap<String, Entry>,
    has_grown: bool,
}

impl Memo {
    fn load(store: &Store, key: String) -> Memo {
        let mut entries = BTreeMap::new();
        for line in store.read_text(&key, "digests").lines() {
            if let Some((digest, file)) = line.split_once(' ')
                && digest.len() == 64
            {
                entries.insert(
                    file.to_owned(),
                    Entry {
                        digest: digest.to_owned(),
                        is_used: false,
                    },
                );
            }
        }
        Memo {
            key,
            entries,
            has_grown: false,
        }
    }

    fn save(&self, store: &Store) {
        if !self.has_grown {
            return;
        }
        let has_room = self.entries.len() <= MAX_SAVED;
        let kept = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.is_used || has_room);
        let lines = kept.map(|(file, entry)| format!("{} {file}\n", entry.digest));
        store.write_text(&self.key, "digests", &String::from_iter(lines));
    }

    fn digest(&mut self, path: &Path, identity: Identity) -> Option<String> {
        let file = format!("{identity} {}", path.display());
        if let Some(entry) = self.entries.get_mut(&file) {
            entry.is_used = true;
            return Some(entry.digest.clone());
        }
        let digest = hash(path, identity)?;
        if identity.changed.elapsed().is_ok_and(|age| age > MIN_AGE) {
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
