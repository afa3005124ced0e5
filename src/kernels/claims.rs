//! Keeps two calls in one build script from writing the same output.

use std::panic::Location;
use std::sync::{Mutex, PoisonError};

use super::spec::{Output, Spec};
use crate::base::{Code, Finding, Result, digest};

/// Where a call stands in the build script.
pub(crate) type Caller = &'static Location<'static>;

static KEPT: Mutex<Vec<Claim>> = Mutex::new(Vec::new());

pub(super) struct Claim {
    name: String,
    /// A library and files to embed may share a name.
    is_library: bool,
    /// Asking for the very same thing again does no harm.
    spec: String,
    summary: String,
}

pub(super) fn claim(name: &str, spec: &Spec, caller: Caller) -> Result<Claim> {
    let sources = spec.files.iter().map(|file| file.display().to_string()).chain(spec.globs.iter().cloned());
    let summary = format!("{caller} (from {})", Vec::from_iter(sources.take(3)).join(", "));
    let new =
        Claim { name: name.to_owned(), is_library: spec.output == Output::Library, spec: digest::of(spec), summary };
    let kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    match kept.iter().find(|own| own.name == name && own.is_library == new.is_library && own.spec != new.spec) {
        Some(first) => Err(Finding::fault(Code::BadValue, format!("two calls of Kernels::compile make \"{name}\""))
            .why(format!("the one at {} would replace the one at {}", new.summary, first.summary))
            .fix("give each its own name, or give one builder all the files")),
        None => Ok(new),
    }
}

impl Claim {
    /// Only a call that succeeds keeps its name, so that a fallback can use it.
    pub fn keep(self) {
        KEPT.lock().unwrap_or_else(PoisonError::into_inner).push(self);
    }
}
