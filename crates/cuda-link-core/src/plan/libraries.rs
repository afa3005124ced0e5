//! The libraries that the calls of this build script have named, and those that they expect of each other.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::console;
use crate::base::{Finding, exit};

struct Libraries {
    /// As they follow `rustc-link-lib=`.
    named: Vec<String>,
    /// A library's name, and the lines to print if nobody names it.
    expected: Vec<(String, Vec<String>)>,
}

fn libraries() -> MutexGuard<'static, Libraries> {
    static LIBRARIES: Mutex<Libraries> = Mutex::new(Libraries {
        named: Vec::new(),
        expected: Vec::new(),
    });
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
pub(super) fn expect(library: String, warning: &Finding, prefix: &str) {
    let lines = console::labelled(&warning.to_string())
        .map(|line| format!("{prefix}warning={line}"))
        .collect();
    libraries().expected.push((library, lines));
    exit::on_success(warn_of_unnamed);
}

fn warn_of_unnamed() {
    let Libraries { named, expected } = &mut *libraries();
    for (library, lines) in expected.drain(..) {
        if !named.iter().any(|spec| {
            spec.trim_end_matches("_static")
                .ends_with(&format!("={library}"))
        }) {
            console::write(lines.into_iter());
        }
    }
}
