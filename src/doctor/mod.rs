//! Answers "why is CUDA not available?" and "why does it not start?", without running or loading anything.

mod build_script;
mod copies;
mod driver;
mod gpus;
mod program;
mod set_up;

use std::path::{Path, PathBuf};

use crate::binary::loader::Closure;
use crate::check::{Code, Finding, Severity};
use crate::context::Context;
use crate::project::Project;

/// One library of a dependency tree.
pub(crate) struct Node {
    pub name: String,
    pub path: Option<PathBuf>,
    /// The position of the library that first asked for it.
    pub parent: Option<usize>,
}

pub(crate) struct Report {
    /// What was found, each with a label.
    pub facts: Vec<(&'static str, String)>,
    /// Faults first, and causes before their effects.
    pub findings: Vec<Finding>,
    pub libraries: Vec<Node>,
}

impl Report {
    pub fn is_healthy(&self) -> bool {
        !self.findings.iter().any(Finding::is_fault)
    }
}

/// One examination in progress. Findings go to the context, as in a build script.
pub(crate) struct Doctor<'a> {
    context: &'a Context,
    project: Option<&'a Project>,
    require_gpu: bool,
    facts: Vec<(&'static str, String)>,
    libraries: Vec<Node>,
}

impl<'a> Doctor<'a> {
    pub fn new(context: &'a Context, project: Option<&'a Project>, require_gpu: bool) -> Doctor<'a> {
        Doctor { context, project, require_gpu, facts: Vec::new(), libraries: Vec::new() }
    }

    /// Checks the project and the machine, or else one binary.
    pub fn examine(mut self, binary: Option<&Path>) -> Report {
        let outcome = match binary {
            Some(path) => self.program(path),
            None => self.set_up(),
        };
        outcome.unwrap_or_else(|fault| self.context.report(fault));
        let mut findings = self.context.findings();
        // A CPU build that hides a GPU one is the cause of whatever else is said about the GPU.
        findings.sort_by_key(|finding| {
            (finding.severity == Severity::Note, finding.code != Code::CpuBuild, finding.severity, finding.code)
        });
        Report { facts: self.facts, findings, libraries: self.libraries }
    }

    /// How much it matters that no GPU will be used.
    fn without_gpu(&self) -> Severity {
        if self.require_gpu { Severity::Fault } else { Severity::Note }
    }

    fn record_tree(&mut self, closure: &Closure) {
        let loaded = closure.loaded.iter().map(|own| Node {
            name: own.name.clone(),
            path: Some(own.binary.path.clone()),
            parent: own.parent,
        });
        let missing =
            closure.missing.iter().map(|own| Node { name: own.name.clone(), path: None, parent: Some(own.needed_by) });
        self.libraries = loaded.chain(missing).collect();
    }
}
