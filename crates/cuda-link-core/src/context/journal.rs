//! What a call gathers on its way: the trail of places looked at, the paths to watch, and warnings.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::base::{Faults, Finding};

/// A fault never goes here. It travels in a return value.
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

    /// Reruns the script when a file changes, or anything at any depth of a folder.
    pub fn watch(&self, path: impl Into<PathBuf>) {
        self.watched.borrow_mut().insert(path.into().into());
    }

    /// Reruns the script when an entry of `dir` is added, removed or replaced, whatever time the entry has.
    pub fn watch_entries(&self, dir: impl Into<PathBuf>) {
        self.watched_folders.borrow_mut().insert(dir.into().into());
    }

    /// Reruns the script at the next build, whatever changes. Cargo's `-v` shows the `reason` as a file's name.
    pub fn rerun_next_build(&self, reason: &'static str) {
        self.rerun_reason.set(Some(reason));
    }

    pub fn warn(&self, warning: Finding) {
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// Keeps the warnings among what the checks found, and fails with all of the faults at once.
    pub fn admit(&self, findings: Vec<Finding>) -> Result<(), Faults> {
        let (faults, warnings): (Vec<_>, Vec<_>) =
            findings.into_iter().partition(Finding::is_fault);
        warnings.into_iter().for_each(|warning| self.warn(warning));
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
        self.watched_folders
            .borrow()
            .iter()
            .map(PathBuf::from)
            .collect()
    }

    pub fn rerun_reason(&self) -> Option<&'static str> {
        self.rerun_reason.get()
    }

    pub fn warnings(&self) -> Vec<Finding> {
        self.warnings.borrow().clone()
    }
}
