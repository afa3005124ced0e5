//! What a call gathers on its way: the trail of places looked at, the paths to watch, and warnings.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::base::{Faults, Finding};

/// A fault never goes here. It travels in a return value.
#[derive(Default)]
pub(crate) struct Journal {
    trail: RefCell<Vec<String>>,
    watched: RefCell<BTreeSet<OsString>>,
    warnings: RefCell<Vec<Finding>>,
}

impl Journal {
    /// Adds a line to the trail that `CUDA_LINK_DEBUG` and errors show.
    pub fn note(&self, line: String) {
        self.trail.borrow_mut().push(line);
    }

    /// Reruns the script when `path` changes.
    pub fn watch(&self, path: impl Into<PathBuf>) {
        self.watched.borrow_mut().insert(path.into().into());
    }

    pub fn warn(&self, warning: Finding) {
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// Keeps the warnings among what the checks found, and fails with all of the faults at once.
    pub fn admit(&self, findings: Vec<Finding>) -> Result<(), Faults> {
        let (faults, warnings): (Vec<_>, Vec<_>) = findings.into_iter().partition(Finding::is_fault);
        warnings.into_iter().for_each(|warning| self.warn(warning));
        if faults.is_empty() { Ok(()) } else { Err(Faults(faults)) }
    }

    pub fn trail(&self) -> Vec<String> {
        self.trail.borrow().clone()
    }

    pub fn watched(&self) -> Vec<PathBuf> {
        self.watched.borrow().iter().map(PathBuf::from).collect()
    }

    pub fn warnings(&self) -> Vec<Finding> {
        self.warnings.borrow().clone()
    }
}
