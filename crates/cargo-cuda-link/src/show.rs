//! Prints results to stdout, and progress, findings and errors to stderr.
//!
//! Write errors are ignored: a closed pipe, as with `| head`, is not a failure.

use std::io::Write;

use clap::builder::styling::{AnsiColor, Style};
use cuda_link_compile::engine::cache::Location;
use cuda_link_compile::engine::cache::stats::Totals;
use cuda_link_core::base::{Finding, Severity};
use cuda_link_core::context::Context;

pub(super) const GREEN: Style = AnsiColor::Green.on_default().bold();

fn style(severity: Severity) -> Style {
    let color = match severity {
        Severity::Fault => AnsiColor::Red,
        Severity::Warning => AnsiColor::Yellow,
        Severity::Note => AnsiColor::Cyan,
    };
    color.on_default().bold()
}

fn to_stderr(text: &str) {
    let _ = write!(anstream::stderr(), "{text}");
}

pub(super) fn result(text: &str) {
    let _ = writeln!(anstream::stdout(), "{}", text.trim_end());
}

/// Prints a status line in cargo's style.
pub(super) fn progress(verb: &str, text: &str) {
    to_stderr(&format!("{GREEN}{verb:>12}{GREEN:#} {text}\n"));
}

/// Prints every place that was searched, if `CUDA_LINK_DEBUG` asks for that.
pub(super) fn trail(context: &Context) {
    if context.env.shows_trail() {
        for line in context.journal.trail() {
            progress("Looked", &line);
        }
    }
}

pub(super) fn findings(findings: &[Finding]) {
    for finding in findings {
        to_stderr(&format_finding(finding));
    }
}

/// Prints an error and its causes.
pub(super) fn error(error: &anyhow::Error) {
    let red = style(Severity::Fault);
    for (depth, cause) in error.chain().enumerate() {
        to_stderr(&match cause.downcast_ref::<Finding>() {
            Some(finding) => format_finding(finding),
            None if depth == 0 => format!("{red}error{red:#}: {cause}\n"),
            None => format!("  why: {cause}\n"),
        });
    }
}

pub(super) fn format_finding(finding: &Finding) -> String {
    let style = style(finding.severity);
    let label = finding.severity.label();
    let code = finding.code.name();
    let details = finding.details();
    format!(
        "{style}{label}[{code}]{style:#}: {}{details}\n",
        finding.what
    )
}

pub(super) fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

/// Formats the result of `cargo cuda-link cache`.
pub(super) fn cache(cache: Option<(Location, Totals)>, was_cleared: bool) -> String {
    let Some((location, totals)) = cache else {
        return "The cache is off: CUDA_LINK_CACHE says so, or there is no home folder.".to_owned();
    };
    let dir = location.dir.display();
    let size = megabytes(totals.bytes);
    if was_cleared {
        return format!("Cleared {size} from {dir}");
    }
    let limit = megabytes(location.limit);
    let Totals { hits, misses, .. } = totals;
    format!("folder  {dir}\nsize    {size} of {limit}\nhits    {hits}\nmisses  {misses}")
}
