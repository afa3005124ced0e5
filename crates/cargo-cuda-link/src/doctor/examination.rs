//! Collects the findings and facts of doctor's checks into a report.

use std::collections::HashSet;
use std::fmt::Debug;

use cuda_link_core::base::{Code, Finding, Result, Severity, files};
use cuda_link_core::context::Context;
use cuda_link_core::loader::Closure;

use super::report::{Fact, Library, Report};
use crate::owner::Owners;

pub(super) struct Examination<'a> {
    /// The context of the package that is being examined.
    pub context: &'a Context,
    pub require_gpu: bool,
    pub owners: Owners<'a>,
    report: Report,
    /// The keys that were passed to `is_first_check`.
    checked: HashSet<String>,
}

impl<'a> Examination<'a> {
    pub fn new(context: &'a Context, require_gpu: bool) -> Examination<'a> {
        Examination {
            context,
            require_gpu,
            owners: Owners::new(&context.tools),
            report: Report::default(),
            checked: HashSet::new(),
        }
    }

    /// Continues with the context of another package.
    pub fn switch_context(&mut self, context: &'a Context) {
        if !std::ptr::eq(self.context, context) {
            self.collect_journal();
            self.context = context;
        }
    }

    /// Adds what the current context has recorded: failed probes, warnings and places searched.
    fn collect_journal(&mut self) {
        let context = self.context;
        if let Err(mut finding) = context.tools.require_answers() {
            finding.severity = self.warning_or_fault();
            self.report(finding);
        }
        self.report_all(context.journal.warnings());
        if context.env.shows_trail() {
            self.report.trail.extend(context.journal.trail());
        }
    }

    /// Returns true only the first time that it gets `key`, so that a slow check runs once.
    pub fn is_first_check(&mut self, key: &dyn Debug) -> bool {
        self.checked.insert(format!("{key:?}"))
    }

    /// Returns `Note`, or `Fault` under `--require-gpu`. For anything that means no GPU is used.
    pub fn note_or_fault(&self) -> Severity {
        if self.require_gpu {
            Severity::Fault
        } else {
            Severity::Note
        }
    }

    /// Returns `Warning`, or `Fault` under `--require-gpu`. For anything that may break GPU use.
    pub fn warning_or_fault(&self) -> Severity {
        if self.require_gpu {
            Severity::Fault
        } else {
            Severity::Warning
        }
    }

    pub fn report(&mut self, finding: Finding) {
        self.report.findings.push(finding);
    }

    pub fn report_all(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.report.findings.extend(findings);
    }

    /// Returns the value, or reports the error and returns `None` so that other checks can run.
    pub fn ok_or_report<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|fault| self.report(fault)).ok()
    }

    /// Reports that a check could not be made.
    pub fn unchecked(&mut self, what: impl Into<String>, fix: impl Into<String>) {
        self.report(Finding::new(self.note_or_fault(), Code::Unchecked, what).fix(fix));
    }

    pub fn fact(&mut self, label: &'static str, value: impl ToString) {
        let value = value.to_string();
        self.report.facts.push(Fact { label, value });
    }

    pub fn add_tree(&mut self, closure: &Closure) {
        let libraries = &mut self.report.libraries;
        let offset = libraries.len();
        libraries.extend(closure.loaded.iter().map(|library| Library {
            name: library.name.clone(),
            path: Some(library.binary.path.clone()),
            parent: library.parent.map(|index| offset + index),
        }));
        libraries.extend(closure.missing.iter().map(|library| Library {
            name: library.name.clone(),
            path: None,
            parent: Some(offset + library.needed_by),
        }));
    }

    pub fn has_examined_program(&self) -> bool {
        self.report.facts.iter().any(|fact| fact.label == "program")
    }

    pub fn has_reported(&self, predicate: impl Fn(&Finding) -> bool) -> bool {
        self.report.findings.iter().any(predicate)
    }

    pub fn fault_count(&self) -> usize {
        self.report.fault_count()
    }

    /// Returns the report without repeats: faults first, and causes before their effects.
    pub fn finish(mut self) -> Report {
        self.collect_journal();
        let mut report = self.report;
        report.facts = files::unique(report.facts);
        report.findings = files::unique(report.findings);
        report.findings.sort_by_key(|finding| {
            let is_note = finding.severity == Severity::Note;
            // A CPU build that hides a GPU build causes every other finding about the GPU.
            let is_cpu_build = finding.code == Code::CpuBuild;
            (is_note, !is_cpu_build, finding.severity, finding.code)
        });
        report
    }
}
