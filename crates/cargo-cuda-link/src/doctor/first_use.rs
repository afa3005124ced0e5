//! Checks the libraries that others open on first use, such as cuDNN's engines.
//!
//! A program starts without them, and then fails in the middle of its work.

use std::path::Path;

use cuda_link_core::base::{Code, Finding, Severity, files};
use cuda_link_core::binary;
use cuda_link_core::loader::{Closure, Loaded, first_use};
use glob::Pattern;

use super::examination::Examination;
use super::repair;
use crate::owner::{BUNDLE_LIST, Owner, Owners};

pub(super) fn report(exam: &mut Examination<'_>, closure: &Closure) {
    // People delete the parts that they do not use, so a missing one need not be a fault.
    let severity = exam.warning_or_fault();
    let findings = check(closure, &mut exam.owners, severity);
    exam.report_all(findings);
}

/// `severity` applies to a missing library. A damaged one is always a fault.
pub(crate) fn check(
    closure: &Closure,
    owners: &mut Owners<'_>,
    severity: Severity,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for library in &closure.loaded {
        let path = &library.binary.path;
        for pattern in first_use::patterns(library) {
            for finding in check_parts(library, &pattern, owners, severity) {
                findings.push(repair::advise_reinstall(finding, path, owners));
            }
        }
    }
    files::unique(findings)
}

/// Checks the files that match `pattern` in the library's folder. A file is expected if the
/// library's package lists it, or another such file needs it.
fn check_parts(
    library: &Loaded,
    pattern: &str,
    owners: &mut Owners<'_>,
    severity: Severity,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut expected = listed_beside(library, owners);
    for part in files::matching(library.folder(), pattern) {
        match binary::read(&part, library.binary.cpu) {
            Ok(binary) => expected.extend(binary.needed),
            // A file name without a version may be a linker script.
            Err(_) if files::read_text(&part).is_ok_and(|text| text.contains("INPUT")) => {}
            Err(error) => findings.push(Finding::unreadable(&part, &error)),
        }
    }
    let opener = library.binary.path.display();
    for name in expected {
        let is_part = Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(&name));
        if is_part && !library.folder().join(&name).exists() {
            let what = format!("{name} was not found");
            let finding = Finding::new(severity, Code::MissingLibrary, what)
                .why(format!(
                    "{opener} opens it from its own folder on first use"
                ))
                .fix("install that library again");
            findings.push(finding);
        }
    }
    findings
}

/// Returns the names of the files that the library's bundle or wheel lists in the same folder.
fn listed_beside(library: &Loaded, owners: &mut Owners<'_>) -> Vec<String> {
    let dir = files::real(library.folder());
    let is_bundle = |root: &&Path| root.join(BUNDLE_LIST).exists();
    let (root, list) = if let Some(bundle) = dir.ancestors().take(2).find(is_bundle) {
        (bundle.to_owned(), bundle.join(BUNDLE_LIST))
    } else if let Some(Owner::Wheel(info)) = owners.of(&library.binary.path) {
        (files::real(files::parent(&info)), info.join("RECORD"))
    } else {
        return Vec::new();
    };
    let relative_dir = dir.strip_prefix(root).ok();
    owners
        .entries(&list)
        .filter(|path| path.parent() == relative_dir)
        .map(files::name)
        .collect()
}
