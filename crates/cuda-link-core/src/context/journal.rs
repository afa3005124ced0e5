//! Collects what one call has to report: a trail of the places searched, the paths for cargo to
//! watch, and warnings.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::base::{Faults, Finding};

/// Holds no faults. Those are returned as errors.
#[derive(Default)]
pub struct Journal {
    trail: RefCell<Vec<String>>,
    watched: RefCell<BTreeSet<OsString>>,
    watched_folders: RefCell<BTreeSet<OsString>>,
    rerun_reason: Cell<Option<&'static str>>,
    warnings: RefCell<Vec<Finding>>,
}

impl Journal {
    /// Adds a line to the trail that `CUDA_LINK_DEBUG` and errors show.
    pub fn note(&self, line: String) {
        self.trail.borrow_mut().push(line);
    }

    /// Reruns the script when the file `path` changes, or anything below the folder `path`.
    pub fn watch(&self, path: impl Into<PathBuf>) {
        self.watched.borrow_mut().insert(path.into().into());
    }

    /// Calls [`Journal::watch`] for each of `paths` that exists. Cargo would rerun the script at
    /// every build for one that is missing.
    pub(crate) fn watch_existing(&self, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            if path.exists() {
                self.watch(path);
            }
        }
    }

    /// Reruns the script when an entry of `dir` is added, removed or replaced, even by an older
    /// file.
    pub fn watch_entries(&self, dir: impl Into<PathBuf>) {
        self.watched_folders.borrow_mut().insert(dir.into().into());
    }

    /// Reruns the script at the next build, by watching a missing file called `reason`. `cargo -v`
    /// shows that name.
    pub fn rerun_next_build(&self, reason: &'static str) {
        self.rerun_reason.set(Some(reason));
    }

    pub fn warn(&self, warning: Finding) {
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// Records the warnings among `findings`. Fails with all of the faults, if there are any.
    pub fn fail_on_errors(&self, findings: Vec<Finding>) -> Result<(), Faults> {
        let mut faults = Vec::new();
        for finding in findings {
            if finding.is_fault() {
                faults.push(finding);
            } else {
                self.warn(finding);
            }
        }
        if faults.is_empty() {
            Ok(())
        } else {
            Err(Faults(faults))
        }
    }

    pub fn trail(&self) -> Vec<String> {
        self.trail.borrow().clone()
    }

    pub fn watched(&self) -> Vec<PathBuf> {
        self.watched.borrow().iter().map(PathBuf::from).collect()
    }

    pub fn watched_folders(&self) -> Vec<PathBuf> {
        Vec::from_iter(self.watched_folders.borrow().iter().map(PathBuf::from))
    }

    pub fn rerun_reason(&self) -> Option<&'static str> {
        self.rerun_reason.get()
    }

    pub fn warnings(&self) -> Vec<Finding> {
        self.warnings.borrow().clone()
    }
}
