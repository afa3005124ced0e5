//! The libraries that the calls of this build script have named, and those that they expect of each other.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::console;
use crate::base::Finding;

struct Libraries {
    /// As they follow `rustc-link-lib=`.
    named: Vec<String>,
    /// A library's name, and the lines to print if nobody names it.
    expected: Vec<(String, Vec<String>)>,
}

fn libraries() -> MutexGuard<'static, Libraries> {
    static LIBRARIES: Mutex<Libraries> = Mutex::new(Libraries { named: Vec::new(), expected: Vec::new() });
    LIBRARIES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns whether it may be printed. rustc rejects a second mention of a library that has modifiers.
pub(super) fn name(spec: &str) -> bool {
    let named = &mut libraries().named;
    let is_refused = spec.contains(':') && named.iter().any(|own| own == spec);
    named.push(spec.to_owned());
    !is_refused
}

/// A later call may yet name the library, so the `warning` waits for the script's end.
#[allow(unsafe_code)]
pub(super) fn expect(library: String, warning: &Finding, prefix: &str) {
    let lines = console::labelled(&warning.to_string()).map(|line| format!("{prefix}warning={line}")).collect();
    libraries().expected.push((library, lines));
    #[cfg(unix)]
    // SAFETY: the function takes nothing, does not unwind, and lives as long as the process.
    unsafe {
        libc::atexit(warn_of_unnamed)
    };
}

#[cfg_attr(not(unix), allow(dead_code))]
extern "C" fn warn_of_unnamed() {
    let Libraries { named, expected } = &mut *libraries();
    for (library, lines) in expected.drain(..) {
        if !named.iter().any(|spec| spec.trim_end_matches("_static").ends_with(&format!("={library}"))) {
            console::write(lines.into_iter());
        }
    }
}
