//! Doctor's report, and its two forms: text and JSON.

use std::path::PathBuf;

use cuda_link_core::base::{Code, Finding};
use itertools::Itertools;
use serde_json::json;

use crate::show::{self, GREEN};

/// Raised only for a change that could break a reader. Adding a field is not such a change.
const JSON_VERSION: u32 = 1;

/// Something that was found, such as the libtorch or a GPU.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Fact {
    pub label: &'static str,
    pub value: String,
}

/// One library of a dependency tree.
pub(super) struct Library {
    pub name: String,
    /// `None` if the library was not found.
    pub path: Option<PathBuf>,
    /// The index of the library that first asked for this one.
    pub parent: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Report {
    pub(super) facts: Vec<Fact>,
    pub(super) findings: Vec<Finding>,
    pub(super) libraries: Vec<Library>,
    /// The places that were searched, if `CUDA_LINK_DEBUG` asks for them.
    pub(super) trail: Vec<String>,
}

impl Report {
    pub(super) fn fault_count(&self) -> usize {
        self.findings.iter().filter(|item| item.is_fault()).count()
    }

    pub fn is_healthy(&self) -> bool {
        self.fault_count() == 0
    }

    pub(super) fn to_text(&self, with_tree: bool) -> String {
        let mut sections = self.findings.iter().map(show::format_finding).collect_vec();
        let widths = self.facts.iter().map(|fact| fact.label.len());
        let width = widths.max().unwrap_or(0);
        let line = |Fact { label, value }: &Fact| format!("{label:width$}  {value}\n");
        sections.push(self.facts.iter().map(line).collect());
        if with_tree {
            sections.push(self.tree(None, 0));
        }
        let is_partial = self
            .findings
            .iter()
            .any(|item| item.code == Code::Unchecked);
        sections.push(match self.fault_count() {
            0 if is_partial => "No faults in what could be checked.".to_owned(),
            0 => format!("{GREEN}No faults found.{GREEN:#}"),
            1 => "1 fault found.".to_owned(),
            count => format!("{count} faults found."),
        });
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }

    /// Formats the libraries below `parent`, one on each line.
    fn tree(&self, parent: Option<usize>, depth: usize) -> String {
        let mut text = String::new();
        for (index, library) in self.libraries.iter().enumerate() {
            if library.parent == parent {
                let path = library.path.as_deref().unwrap_or("not found".as_ref());
                let indent = "  ".repeat(depth);
                text += &format!("{indent}{} => {}\n", library.name, path.display());
                text += &self.tree(Some(index), depth + 1);
            }
        }
        text
    }

    pub(super) fn to_json(&self) -> String {
        let finding = |finding: &Finding| {
            json!({
                "severity": finding.severity.label(),
                "code": finding.code.name(),
                "what": finding.what,
                "why": finding.why,
                "fix": finding.fix,
            })
        };
        let fact = |fact: &Fact| json!({ "label": fact.label, "value": fact.value });
        let library = |library: &Library| {
            json!({
                "name": library.name,
                "path": library.path.as_ref().map(|path| path.to_string_lossy()),
                "needed_by": library.parent.map(|parent| &self.libraries[parent].name),
            })
        };
        let document = json!({
            "version": JSON_VERSION,
            "ok": self.is_healthy(),
            "findings": self.findings.iter().map(finding).collect_vec(),
            "facts": self.facts.iter().map(fact).collect_vec(),
            "libraries": self.libraries.iter().map(library).collect_vec(),
        });
        format!("{document:#}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_shows_each_library_under_its_parent() {
        let library = |name: &str, path: Option<&str>, parent| Library {
            name: name.to_owned(),
            path: path.map(PathBuf::from),
            parent,
        };
        let libraries = vec![
            library("app", Some("/app"), None),
            library("a", Some("/a"), Some(0)),
            library("b", Some("/b"), Some(0)),
            library("c", None, Some(1)),
        ];
        let report = Report {
            libraries,
            ..Report::default()
        };
        let expected = "app => /app\n  a => /a\n    c => not found\n  b => /b\n";
        assert_eq!(report.tree(None, 0), expected);
    }
}
