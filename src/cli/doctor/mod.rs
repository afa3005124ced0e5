//! Answers "why is CUDA not available?" and "why does it not start?", without running or loading anything.

mod build_script;
mod copies;
mod driver;
mod examination;
mod gpus;
mod needs;
mod program;
mod set_up;
mod stale_kernels;

use std::path::Path;

pub(crate) use examination::{Examination, Node, Report};

/// Checks one binary against this machine, or else the project and the machine.
pub(crate) fn examine(mut exam: Examination<'_>, binary: Option<&Path>) -> Report {
    let outcome = match binary {
        Some(path) => program::examine(&mut exam, path).map(|loaded| program::on_this_machine(&mut exam, &loaded)),
        None => set_up::examine(&mut exam),
    };
    exam.into_report(outcome)
}

/// Checks one binary, and leaves this machine's driver and GPUs out of it.
pub(crate) fn examine_for_any_machine(mut exam: Examination<'_>, binary: &Path) -> Report {
    let outcome = program::examine(&mut exam, binary);
    exam.into_report(outcome.map(drop))
}
