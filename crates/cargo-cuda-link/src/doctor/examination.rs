//! One examination in progress, and the report that it ends in.

use std::collections::HashSet;
use std::fmt::Debug;
use std::path::PathBuf;

use cuda_link_core::base::{Code, Finding, Result, Severity, digest, files};
use cuda_link_core::context::Context;
use cuda_link_core::loader::{Closure, Loaded, Missing};

use crate::owner::Owners;

/// One library of a dependency tree.
pub(crate) struct Node {
    pub name: String,
    pub path: Option<PathBuf>,
    /// The position of the library that first asked for it.
    pub parent: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Report {
    /// What was found, each with a label.
    pub facts: Vec<(&'static str, String)>,
    /// Faults first, and causes before their effects.
    pub findings: Vec<Finding>,
    pub libraries: Vec<Node>,
    /// The places that were looked at, if the user asked for them.
    pub trail: Vec<String>,
}

impl Report {
    pub fn is_healthy(&self) -> bool {
        !self.findings.iter().any(Finding::is_fault)
    }
}

pub(super) struct Examination<'a> {
    pub context: &'a Context,
    pub require_gpu: bool,
    pub so_far: Report,
    pub owners: Owners<'a>,
    /// Digests of the subjects of slow checks.
    checked: HashSet<String>,
}

impl<'a> Examination<'a> {
    pub fn new(context: &'a Context, require_gpu: bool) -> Examination<'a> {
        Examination {
            context,
            require_gpu,
            so_far: Report::default(),
            owners: Owners::new(&context.tools),
            checked: HashSet::new(),
        }
    }

    /// Goes on in the surroundings of another package.
    pub fn turn_to(&mut self, context: &'a Context) {
        if !std::ptr::eq(self.context, context) {
            self.take_journal();
            self.context = context;
        }
    }

    fn take_journal(&mut self) {
        let Context {
            env,
            journal,
            tools,
            ..
        } = self.context;
        if let Err(fault) = tools.require_answers() {
            self.report(Finding {
                severity: self.in_doubt(),
                ..fault
            });
        }
        self.so_far.findings.extend(journal.warnings());
        self.so_far
            .trail
            .extend(journal.trail().into_iter().filter(|_| env.shows_trail()));
    }

    /// Whether this is the first call for this subject.
    pub fn is_first_check(&mut self, subject: &dyn Debug) -> bool {
        self.checked.insert(digest::of(subject))
    }

    pub fn has_examined_program(&self) -> bool {
        self.so_far
            .facts
            .iter()
            .any(|(label, _)| *label == "program")
    }

    pub fn fault_count(&self) -> usize {
        self.so_far
            .findings
            .iter()
            .filter(|finding| finding.is_fault())
            .count()
    }

    /// Says that a check could not be made.
    pub fn unchecked(&mut self, what: impl Into<String>, fix: impl Into<String>) {
        self.report(Finding::new(self.without_gpu(), Code::Unchecked, what).fix(fix));
    }

    pub fn report(&mut self, finding: Finding) {
        self.so_far.findings.push(finding);
    }

    pub fn report_all(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.so_far.findings.extend(findings);
    }

    /// Reports a fault that would stop a build. Doctor goes on.
    pub fn keep_fault<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|fault| self.report(fault)).ok()
    }

    pub fn fact(&mut self, label: &'static str, value: String) {
        self.so_far.facts.push((label, value));
    }

    /// How much it matters that no GPU will be used.
    pub fn without_gpu(&self) -> Severity {
        if self.require_gpu {
            Severity::Fault
        } else {
            Severity::Note
        }
    }

    /// For what may keep a program from using its GPU, and may not.
    pub fn in_doubt(&self) -> Severity {
        self.without_gpu().min(Severity::Warning)
    }

    pub fn record_tree(&mut self, closure: &Closure) {
        let start = self.so_far.libraries.len();
        let found = |own: &Loaded| Node {
            name: own.name.clone(),
            path: Some(own.binary.path.clone()),
            parent: own.parent.map(|index| start + index),
        };
        let missing = |own: &Missing| Node {
            name: own.name.clone(),
            path: None,
            parent: Some(start + own.needed_by),
        };
        self.so_far.libraries.extend(
            closure
                .loaded
                .iter()
                .map(found)
                .chain(closure.missing.iter().map(missing)),
        );
    }

    pub fn into_report(mut self, outcome: Result<()>) -> Report {
        self.keep_fault(outcome);
        self.take_journal();
        let mut findings = files::unique(self.so_far.findings);
        // A CPU build that hides a GPU one is the cause of whatever else is said about the GPU.
        findings.sort_by_key(|own| {
            (
                own.severity == Severity::Note,
                own.code != Code::CpuBuild,
                own.severity,
                own.code,
            )
        });
        Report {
            findings,
            facts: files::unique(self.so_far.facts),
            ..self.so_far
        }
    }
}
