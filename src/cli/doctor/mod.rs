//! Answers "why is CUDA not available?" and "why does it not start?", without running or loading anything.

mod build_script;
mod copies;
mod driver;
mod examination;
mod extension;
mod gpus;
mod needs;
mod program;
mod set_up;
mod stale_kernels;
mod wheel;

use std::path::Path;

use super::project::Project;
use crate::base::{Code, Finding};
use crate::context::Context;
pub(crate) use examination::{Examination, Node, Report};

/// Checks one binary against this machine, or else the project and the machine.
pub(crate) fn examine(mut exam: Examination<'_>, binary: Option<&Path>) -> Report {
    let outcome = match binary {
        Some(path) if wheel::is_wheel(path) => wheel::examine(&mut exam, path),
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

/// What would stop a build of the project.
pub(crate) fn build_faults(context: &Context, project: &Project) -> Vec<Finding> {
    let mut exam = Examination::new(context, Some(project), false);
    let outcome = set_up::for_building(&mut exam);
    let mut findings = exam.into_report(outcome.map(drop)).findings;
    findings.retain(|own| own.is_fault() && ![Code::BuildScript, Code::StaleKernel].contains(&own.code));
    findings
}
