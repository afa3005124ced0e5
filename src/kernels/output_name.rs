//! Keeps two calls in one build script from writing the same output, also from two threads.

use std::panic::Location;
use std::sync::{Condvar, Mutex, PoisonError};

use cuda_link_core::base::{Code, Finding, Result, digest};

use super::spec::{Output, Spec};

/// Where a call stands in the build script.
pub(crate) type Caller = &'static Location<'static>;

struct Entry {
    folder: String,
    /// A digest of the spec. A second call with the very same one does no harm.
    spec: String,
    summary: String,
    is_running: bool,
}

static ENTRIES: Mutex<Vec<Entry>> = Mutex::new(Vec::new());
static ENDED: Condvar = Condvar::new();

/// The sole right to one output's folder, until it is dropped.
pub(super) struct OutputName {
    /// The name of the folder. A library and files to embed may share a name, but not a folder.
    pub folder: String,
    is_kept: bool,
}

/// Waits for any other thread that is making the same output.
pub(super) fn reserve(name: &str, spec: &Spec, caller: Caller) -> Result<OutputName> {
    let folder = if spec.output == Output::Library {
        name.to_owned()
    } else {
        format!("{name}.embedded")
    };
    let sources = spec
        .files
        .iter()
        .map(|file| file.display().to_string())
        .chain(spec.globs.iter().cloned());
    let summary = format!(
        "{caller} (from {})",
        Vec::from_iter(sources.take(3)).join(", ")
    );
    let spec = digest::of(spec);

    let is_busy = |entries: &mut Vec<Entry>| {
        entries
            .iter()
            .any(|entry| entry.folder == folder && entry.is_running)
    };
    let entries = ENTRIES.lock().unwrap_or_else(PoisonError::into_inner);
    let mut entries = ENDED
        .wait_while(entries, is_busy)
        .unwrap_or_else(PoisonError::into_inner);
    if let Some(first) = entries
        .iter()
        .find(|entry| entry.folder == folder && entry.spec != spec)
    {
        return Err(Finding::fault(
            Code::BadValue,
            format!("two calls of Kernels::compile make \"{name}\""),
        )
        .why(format!(
            "the one at {summary} would replace the one at {}",
            first.summary
        ))
        .fix("give each its own name, or give one builder all the files"));
    }
    entries.push(Entry {
        folder: folder.clone(),
        spec,
        summary,
        is_running: true,
    });
    Ok(OutputName {
        folder,
        is_kept: false,
    })
}

impl OutputName {
    /// Only a call that succeeds keeps its name, so that a fallback can use it.
    pub fn keep(mut self) {
        self.is_kept = true;
    }
}

impl Drop for OutputName {
    fn drop(&mut self) {
        let mut entries = ENTRIES.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(index) = entries
            .iter()
            .position(|entry| entry.folder == self.folder && entry.is_running)
        {
            entries[index].is_running = false;
            if !self.is_kept {
                entries.remove(index);
            }
        }
        ENDED.notify_all();
    }
}
