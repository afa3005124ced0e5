//! Tracks the libraries that all calls of this build script link, to drop the repeats that rustc
//! rejects and to warn of a library that one call needs and none links.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::console;
use crate::base::{Finding, exit};

struct Libraries {
    /// The values of the `rustc-link-lib` lines so far.
    linked: Vec<String>,
    /// A library's name, and the lines to print if no call links it.
    expected: Vec<(String, Vec<String>)>,
}

fn libraries() -> MutexGuard<'static, Libraries> {
    static LIBRARIES: Mutex<Libraries> = Mutex::new(Libraries {
        linked: Vec::new(),
        expected: Vec::new(),
    });
    LIBRARIES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Records a `rustc-link-lib` value, and returns whether to print it. rustc rejects a second
/// mention of a library that has modifiers.
pub(super) fn add(spec: &str) -> bool {
    let linked = &mut libraries().linked;
    let is_refused = spec.contains(':') && linked.iter().any(|earlier| earlier == spec);
    linked.push(spec.to_owned());
    !is_refused
}

/// Prints `warning` when the script ends, unless some call has linked `library` by then.
pub(super) fn expect(library: String, warning: &Finding) {
    let lines = console::labelled(&warning.to_string())
        .map(|line| format!("cargo:warning={line}"))
        .collect();
    libraries().expected.push((library, lines));
    exit::on_success(warn_of_unlinked);
}

fn warn_of_unlinked() {
    let Libraries { linked, expected } = &mut *libraries();
    for (library, lines) in expected.drain(..) {
        let suffix = format!("={library}");
        let links_it = |spec: &String| spec.trim_end_matches("_static").ends_with(&suffix);
        if !linked.iter().any(links_it) {
            console::write(lines);
        }
    }
}
