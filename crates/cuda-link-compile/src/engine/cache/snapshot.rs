//! The files as they are at one moment. Each is looked at only once, and gives the fingerprints of
//! a manifest.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use cuda_link_core::base::digest;
use cuda_link_core::base::files::{self, Identity};

use super::digests::Contents;
use super::includes::Scan;
use super::manifest::{Input, Manifest};
use super::scope::Scope;

/// The fingerprint of what is not there.
const ABSENT: &str = "-";
/// How far a file server's clock may be from ours.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

/// A path that has been looked at.
pub(super) struct FileState {
    /// `None` if no file is there.
    pub identity: Option<Identity>,
    /// `None` unless the file has been read.
    pub digest: Option<String>,
    pub is_installed: bool,
}

/// Whether the files stayed as they were while the compiler ran.
pub(super) enum Stability {
    Unchanged,
    /// This says what changed.
    Changed(String),
    /// This file was not looked at beforehand, and is too new for its time to prove anything.
    Unknown(PathBuf),
}

/// The maps are ordered and keyed by text: in an unoptimised build script, hashing a key or
/// comparing a `Path` is several times slower.
pub(super) struct FileSnapshot<'a> {
    pub scope: &'a Scope,
    contents: &'a Contents,
    taken: SystemTime,
    fingerprints: BTreeMap<Input, String>,
    files: BTreeMap<OsString, FileState>,
    listing: Option<Listing>,
    /// The first components of the names that were sought on the include path, in lower case.
    pub sought_entries: BTreeSet<String>,
}

impl<'a> FileSnapshot<'a> {
    pub fn new(scope: &'a Scope, contents: &'a Contents) -> FileSnapshot<'a> {
        FileSnapshot {
            scope,
            contents,
            taken: SystemTime::now(),
            fingerprints: BTreeMap::new(),
            files: BTreeMap::new(),
            listing: None,
            sought_entries: BTreeSet::new(),
        }
    }

    /// Every path that has been looked at.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &FileState)> {
        self.files
            .iter()
            .map(|(path, state)| (Path::new(path), state))
    }

    fn state(&mut self, path: PathBuf) -> &mut FileState {
        let scope = self.scope;
        self.files
            .entry(path.into())
            .or_insert_with_key(|path| FileState {
                identity: files::identity(path.as_ref()),
                digest: None,
                is_installed: scope.is_installed(path.as_ref()),
            })
    }

    fn exists(&mut self, path: PathBuf) -> bool {
        self.state(path).identity.is_some()
    }

    fn digest(&mut self, path: &Path) -> Option<String> {
        let contents = self.contents;
        let state = self.state(path.to_owned());
        if state.digest.is_none() {
            state.digest = contents.digest(path, state.identity?, state.is_installed);
        }
        state.digest.clone()
    }

    /// The headers that a file asks for. Returns `None` if it cannot be read.
    pub fn scan(&mut self, file: &Path) -> Option<Arc<Scan>> {
        let path = self.scope.full_path(file);
        let digest = self.digest(&path)?;
        Some(
            self.contents
                .scan(&path, digest, self.scope.is_installed(&path)),
        )
    }

    /// The positions of the folders on the include path that have the header `name`.
    pub fn dirs_with(&mut self, name: &str) -> Vec<usize> {
        let scope = self.scope;
        let entry = name
            .split(std::path::is_separator)
            .next()
            .unwrap_or(name)
            .to_lowercase();
        let mut positions = if entry == "." || entry == ".." {
            (0..scope.include_dirs.len()).collect()
        } else {
            self.listing
                .get_or_insert_with(|| Listing::read(scope))
                .candidates(&entry)
        };
        self.sought_entries.insert(entry);
        positions.retain(|&position| {
            self.exists(scope.full_path(&scope.include_dirs[position]).join(name))
        });
        positions
    }

    pub fn fingerprint(&mut self, input: &Input) -> String {
        if let Some(known) = self.fingerprints.get(input) {
            return known.clone();
        }
        let paths = &self.scope.paths;
        let mut fingerprint = match input {
            Input::File(path) => self.digest(&paths.to_local(path)).unwrap_or_default(),
            Input::Header(name) => self
                .dirs_with(name)
                .iter()
                .map(|position| format!("+{position}"))
                .collect(),
            Input::Beside(path) if self.exists(paths.to_local(path)) => "+".to_owned(),
            Input::Beside(_) => String::new(),
            Input::Folder(dir) => {
                digest::of_bytes(paths.to_local(dir).as_os_str().as_encoded_bytes())
            }
        };
        if fingerprint.is_empty() {
            fingerprint = ABSENT.to_owned();
        }
        self.fingerprints.insert(input.clone(), fingerprint.clone());
        fingerprint
    }

    /// The digest of a file that the compiler gets or reports. Returns `None` if it cannot be read.
    pub fn file_digest(&mut self, file: &Path) -> Option<String> {
        let fingerprint = self.fingerprint(&Input::File(self.scope.paths.to_portable(file)));
        (fingerprint != ABSENT).then_some(fingerprint)
    }

    /// A manifest of these inputs as they are now.
    pub fn manifest<'i>(&mut self, inputs: impl Iterator<Item = &'i Input>) -> Manifest {
        Manifest(
            inputs
                .map(|input| (input.clone(), self.fingerprint(input)))
                .collect(),
        )
    }

    /// The first input whose fingerprint is no longer the manifest's. All of them are looked at.
    pub fn first_change<'m>(&mut self, manifest: &'m Manifest) -> Option<&'m Input> {
        let mut first = None;
        for (input, fingerprint) in &manifest.0 {
            if self.fingerprint(input) != *fingerprint {
                first.get_or_insert(input);
            }
        }
        first
    }

    /// Compares this snapshot, from after a compile, with the one from before it.
    pub fn stability_since(&self, before: &FileSnapshot<'_>) -> Stability {
        for (input, now) in &self.fingerprints {
            if before
                .fingerprints
                .get(input)
                .is_some_and(|then| then != now)
            {
                return Stability::Changed(input.explain_change());
            }
        }
        let changed = |path: &Path| Stability::Changed(format!("{} changed", path.display()));
        let earlier_identities =
            Vec::from_iter(before.files.values().filter_map(|state| state.identity));
        let mut stability = Stability::Unchanged;
        for (path, now) in self.files() {
            let was_read = now.digest.is_some();
            if let Some(then) = before.files.get(path.as_os_str()) {
                if was_read && then.identity != now.identity {
                    return changed(path);
                }
                continue;
            }
            // One file can have several spellings. Only a file that is really new needs a clock.
            let Some(identity) = now
                .identity
                .filter(|identity| !earlier_identities.contains(identity))
            else {
                continue;
            };
            if (before.taken..=SystemTime::now()).contains(&identity.changed) {
                return changed(path);
            }
            if was_read && !now.is_installed && identity.changed + CLOCK_SKEW > before.taken {
                stability = Stability::Unknown(path.to_owned());
            }
        }
        stability
    }
}

/// The entries of the folders on the include path. It rules out most folders for a header without
/// a look at the disk.
#[derive(Default)]
struct Listing {
    /// The positions of the folders that have an entry of this name, in lower case.
    by_entry: BTreeMap<String, Vec<usize>>,
    /// The folders that cannot be listed, and so may have anything.
    unlisted: Vec<usize>,
}

impl Listing {
    fn read(scope: &Scope) -> Listing {
        let mut listing = Listing::default();
        for (position, dir) in scope.include_dirs.iter().enumerate() {
            match fs::read_dir(scope.full_path(dir)) {
                Ok(entries) => {
                    for entry in entries.flatten() {
                        let name = entry.file_name().to_string_lossy().to_lowercase();
                        listing.by_entry.entry(name).or_default().push(position);
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(_) => listing.unlisted.push(position),
            }
        }
        listing
    }

    fn candidates(&self, entry: &str) -> Vec<usize> {
        let mut positions = self.by_entry.get(entry).cloned().unwrap_or_default();
        positions.extend(&self.unlisted);
        positions.sort_unstable();
        positions.dedup();
        positions
    }
}
