//! Text for people, and JSON for programs.

use std::io::Write;

use clap::builder::styling::{AnsiColor, Style};
use cuda_link_compile::engine::cache::Location;
use cuda_link_compile::engine::cache::stats::Totals;
use cuda_link_core::base::{Code, Finding, Severity};
use cuda_link_core::context::Context;
use serde_json::json;

use super::bundle::{self, Bundle};
use super::doctor::{Node, Report};
use super::init::Outcome;

/// Raised only for a change that could break a reader. Adding a field is not one.
const JSON_VERSION: u32 = 1;
const GOOD: Style = AnsiColor::Green.on_default().bold();

fn style(severity: Severity) -> Style {
    let color = match severity {
        Severity::Fault => AnsiColor::Red,
        Severity::Warning => AnsiColor::Yellow,
        Severity::Note => AnsiColor::Cyan,
    };
    color.on_default().bold()
}

/// A closed pipe, as with `| head`, is not worth an error.
pub(super) fn result(text: &str) {
    let _ = writeln!(anstream::stdout(), "{}", text.trim_end());
}

pub(super) fn progress(verb: &str, text: &str) {
    let _ = writeln!(anstream::stderr(), "{GOOD}{verb:>12}{GOOD:#} {text}");
}

pub(super) fn trail(context: &Context) {
    if context.env.shows_trail() {
        context
            .journal
            .trail()
            .iter()
            .for_each(|line| progress("Looked", line));
    }
}

pub(super) fn findings(findings: &[Finding]) {
    let _ = write!(
        anstream::stderr(),
        "{}",
        findings.iter().map(finding).collect::<String>()
    );
}

pub(super) fn error(error: &anyhow::Error) {
    let red = style(Severity::Fault);
    let describe = |(depth, cause): (usize, &(dyn std::error::Error + 'static))| match cause
        .downcast_ref::<Finding>()
    {
        Some(own) => finding(own),
        None if depth == 0 => format!("{red}error{red:#}: {cause}\n"),
        None => format!("  why: {cause}\n"),
    };
    let _ = write!(
        anstream::stderr(),
        "{}",
        error.chain().enumerate().map(describe).collect::<String>()
    );
}

fn finding(finding: &Finding) -> String {
    let style = style(finding.severity);
    let Finding {
        severity,
        code,
        what,
        ..
    } = finding;
    format!(
        "{style}{}[{}]{style:#}: {what}{}\n",
        severity.label(),
        code.name(),
        finding.details()
    )
}

fn tree(libraries: &[Node]) -> String {
    let children = |parent: Option<usize>| {
        (0..libraries.len())
            .rev()
            .filter(move |&index| libraries[index].parent == parent)
    };
    let mut pending: Vec<_> = children(None).map(|index| (index, 0)).collect();
    let mut text = String::new();
    while let Some((index, depth)) = pending.pop() {
        let Node { name, path, .. } = &libraries[index];
        let path = path
            .as_ref()
            .map_or("not found".into(), |path| path.to_string_lossy());
        text += &format!("{}{name} => {path}\n", "  ".repeat(depth));
        pending.extend(children(Some(index)).map(|child| (child, depth + 1)));
    }
    text
}

pub(super) fn report(report: &Report, with_tree: bool) -> String {
    let mut sections: Vec<_> = report.findings.iter().map(finding).collect();
    let width = report
        .facts
        .iter()
        .map(|(label, _)| label.len())
        .max()
        .unwrap_or(0);
    sections.push(
        report
            .facts
            .iter()
            .map(|(label, value)| format!("{label:width$}  {value}\n"))
            .collect(),
    );
    sections.extend(with_tree.then(|| tree(&report.libraries)));
    sections.push(
        match report
            .findings
            .iter()
            .filter(|finding| finding.is_fault())
            .count()
        {
            0 if report
                .findings
                .iter()
                .any(|finding| finding.code == Code::Unchecked) =>
            {
                "No faults in what could be checked.".to_owned()
            }
            0 => format!("{GOOD}No faults found.{GOOD:#}"),
            1 => "1 fault found.".to_owned(),
            count => format!("{count} faults found."),
        },
    );
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

pub(super) fn json(report: &Report) -> String {
    let finding = |own: &Finding| json!({ "severity": own.severity.label(), "code": own.code.name(), "what": own.what, "why": own.why, "fix": own.fix });
    let library = |node: &Node| {
        let needed_by = node.parent.map(|parent| &report.libraries[parent].name);
        json!({ "name": node.name, "path": node.path.as_ref().map(|path| path.to_string_lossy()), "needed_by": needed_by })
    };
    let document = json!({
        "version": JSON_VERSION,
        "ok": report.is_healthy(),
        "findings": report.findings.iter().map(finding).collect::<Vec<_>>(),
        "facts": report.facts.iter().map(|(label, value)| json!({ "label": label, "value": value })).collect::<Vec<_>>(),
        "libraries": report.libraries.iter().map(library).collect::<Vec<_>>(),
    });
    format!("{document:#}")
}

pub(super) fn changes(outcome: &Outcome, dry_run: bool) -> String {
    let lead = if dry_run { "would" } else { "done:" };
    let mut lines: Vec<_> = outcome
        .changes
        .iter()
        .map(|change| format!("{lead} {change}"))
        .collect();
    if lines.is_empty() {
        lines.push("Nothing to change.".to_owned());
    }
    lines.extend(outcome.advice.iter().map(|advice| format!("\n{advice}")));
    lines.join("\n")
}

pub(super) fn bundle(made: &Bundle) -> String {
    let mut text: String = made.findings.iter().map(finding).collect();
    if !made.floors.is_empty() {
        text += &format!("The other machine needs:\n  {}\n", made.floors.join("\n  "));
    }
    let programs = Vec::from_iter(made.programs.iter().map(|path| path.to_string_lossy()));
    format!(
        "{text}{} ({} in all)",
        programs.join("\n"),
        bundle::megabytes(made.size)
    )
}

pub(super) fn cache(found: Option<(Location, Totals)>, was_cleared: bool) -> String {
    let Some((
        location,
        Totals {
            bytes,
            hits,
            misses,
        },
    )) = found
    else {
        return "The cache is off: CUDA_LINK_CACHE says so, or there is no home folder.".to_owned();
    };
    let (dir, size, limit) = (
        location.dir.display(),
        bundle::megabytes(bytes),
        bundle::megabytes(location.limit),
    );
    if was_cleared {
        return format!("Cleared {size} from {dir}");
    }
    format!("folder  {dir}\nsize    {size} of {limit}\nhits    {hits}\nmisses  {misses}")
}
