//! Gets cargo to rerun the script when a kernel's inputs change, and lets doctor see what cargo cannot.
//!
//! Cargo compares only modification times. It sees a new file, a renamed one or a retargeted link by the time of the
//! folder that has it, so the user's folders are watched as well as the files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::scope::Scope;
use super::view::View;
use crate::base::{digest, files};
use crate::context::{Journal, Machine};

/// The list for doctor, in each output's folder: a line for each path, with a digest or one of these words.
pub(crate) const LIST: &str = "inputs-v1";
const FOLDER: &str = "folder";
const ABSENT: &str = "absent";

#[derive(Default)]
pub(super) struct Watchlist {
    /// The files that were read, with their digests.
    files: BTreeMap<String, String>,
    /// The user's folders of sources and headers.
    folders: BTreeSet<PathBuf>,
    /// Places among the user's files where a header was sought in vain.
    absent: Vec<PathBuf>,
    /// What a failed compile says that it lacks may turn up in these, or be one of them.
    hoped_for: Vec<PathBuf>,
}

impl Watchlist {
    /// Views are to be absorbed in the order that they were taken in.
    pub fn absorb(&mut self, view: &View) {
        for (path, seen) in view.seen() {
            if let Some(digest) = &seen.digest {
                self.files.insert(path.to_string_lossy().into_owned(), digest.clone());
                self.folders.extend((!seen.is_installed).then(|| files::tidy(files::parent(path))));
            } else if seen.is_absent() && !seen.is_installed {
                self.absent.push(path.to_owned());
            }
        }
    }

    /// A header is missing. `view` has foreseen the compile that said so in its `diagnostics`.
    pub fn await_header(&mut self, scope: &Scope, view: &View, diagnostics: &str) {
        self.hoped_for.extend(scope.search.iter().filter(|dir| scope.is_installed(dir) && dir.is_dir()).cloned());
        let is_named = |path: &Path| diagnostics.contains(&files::name(path));
        let exists_elsewhere =
            |path: &Path| view.seen().any(|(own, seen)| !seen.is_absent() && own.file_name() == path.file_name());
        let absent = view.seen().filter(|(_, seen)| seen.is_absent() && !seen.is_installed).map(|(path, _)| path);
        self.hoped_for.extend(absent.filter(|path| is_named(path) && !exists_elsewhere(path)).map(PathBuf::from));
    }

    /// Tells cargo, and writes the list for doctor into `dir`. `cache` is the shared cache's folder.
    pub fn close(mut self, scope: &Scope, machine: &Machine, journal: &Journal, dir: &Path, cache: Option<&Path>) {
        let package = &machine.package_dir;
        self.folders.extend(
            scope.search.iter().map(|own| files::tidy(&package.join(own))).filter(|own| !scope.is_installed(own)),
        );
        let busy = [Some(package.as_path()), Some(dir), cache, machine.home.as_deref()];
        let busy: Vec<_> = busy.into_iter().flatten().map(files::real).collect();
        self.folders.retain(|own| own.is_dir() && !machine.is_generated(own) && !is_busy(own, &busy));
        let is_covered =
            |path: &Path| machine.is_generated(path) || self.folders.iter().any(|own| path.starts_with(own));

        let mut list = String::new();
        for folder in &self.folders {
            journal.watch(folder);
            list += &format!("{FOLDER} {}\n", folder.display());
        }
        let out_dir = files::real(machine.out_dir().unwrap_or(dir));
        for (path, digest) in &self.files {
            // A link in `OUT_DIR` may lead back to the user's files.
            let behind_link = || Some(files::real(path.as_ref())).filter(|real| !real.starts_with(&out_dir));
            if let Some(path) = if machine.is_generated(path.as_ref()) { behind_link() } else { Some(path.into()) } {
                list += &format!("{digest} {}\n", path.display());
                journal.watch(path);
            }
        }
        for path in files::unique(self.absent).iter().map(|path| files::tidy(path)).filter(|path| !is_covered(path)) {
            list += &format!("{ABSENT} {}\n", path.display());
        }
        // Cargo reruns the script on every build while a watched file is absent, which is the only way to see it come.
        self.hoped_for.iter().filter(|path| !is_covered(path)).for_each(|path| journal.watch(path));
        // Without the list doctor only loses this check.
        let _ = fs::write(dir.join(LIST), list);
    }
}

/// Cargo looks at everything below a folder, and follows links. So it would rerun the script on every build for one that
/// leads to a `busy` folder, and for Rust code, which the script itself may write.
fn is_busy(folder: &Path, busy: &[PathBuf]) -> bool {
    let leads_to_busy = |own: &Path| {
        let real = files::real(own);
        busy.iter().any(|inner| inner.starts_with(&real)) || real.join("target/CACHEDIR.TAG").exists()
    };
    let is_rust = |entry: &Path| entry.extension().is_some_and(|extension| extension == "rs");
    leads_to_busy(folder)
        || files::list(folder).iter().any(|own| is_rust(own) || (own.is_symlink() && leads_to_busy(own)))
}

/// A change since a build that cargo will not rerun the script for.
pub(crate) struct Unseen {
    pub changed: PathBuf,
    /// A watched file of the package, which reruns the script if it is touched.
    pub watched: PathBuf,
}

pub(crate) fn unseen_change(list: &Path, package: &Path) -> Option<Unseen> {
    let (built, text) = (files::modified(list)?, files::read_text(list).ok()?);
    // Cargo marks the start of a script's last run. A list from an earlier run is of an output that is no longer made.
    let started = list.ancestors().take(6).find_map(|dir| files::modified(&dir.join("invoked.timestamp")));
    let started = Some(started.unwrap_or(built)).filter(|&started| started <= built)?;
    let (mut changed, mut watched) = (None, None);
    for (state, path) in
        text.lines().filter_map(|line| line.split_once(' ')).map(|(state, path)| (state, Path::new(path)))
    {
        let is_changed = match state {
            ABSENT => path.is_file(),
            _ if files::modified(path).is_none_or(|time| time > started) => return None,
            FOLDER => false,
            digest => {
                watched = watched.or(path.starts_with(package).then_some(path));
                digest::of_file(path).is_ok_and(|now| now != digest)
            }
        };
        changed = changed.or(is_changed.then_some(path));
    }
    Some(Unseen { changed: changed?.to_owned(), watched: watched?.to_owned() })
}
