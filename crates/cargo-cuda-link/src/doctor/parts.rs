//! Libraries that are opened on first use. A program starts without them, and fails in the middle of its work.

use std::path::PathBuf;

use cuda_link_core::base::{Code, Finding, Severity, files};
use cuda_link_core::binary;
use cuda_link_core::loader::{Closure, Loaded, first_use};
use glob::Pattern;

use super::repair;
use crate::owner::{BUNDLE_LIST, Owner, Owners};

/// People delete parts that they do not use, so one that is absent gets the severity `in_doubt`.
pub(crate) fn check(
    closure: &Closure,
    owners: &mut Owners<'_>,
    in_doubt: Severity,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for library in &closure.loaded {
        for pattern in first_use::patterns(library) {
            let mut expected = listed_beside(library, owners);
            for part in files::matching(library.folder(), &pattern) {
                match binary::read(&part, library.binary.cpu) {
                    Ok(binary) => expected.extend(binary.needed),
                    // A name without a version may be a script for the linker.
                    Err(_) if files::read_text(&part).is_ok_and(|text| text.contains("INPUT")) => {}
                    Err(error) => findings.push(with_repair(
                        Finding::unreadable(&part, &error),
                        library,
                        owners,
                    )),
                }
            }
            let is_part =
                |name: &String| Pattern::new(&pattern).is_ok_and(|pattern| pattern.matches(name));
            expected.retain(|name| is_part(name) && !library.folder().join(name).exists());
            for name in expected {
                let finding = Finding::new(
                    in_doubt,
                    Code::MissingLibrary,
                    format!("{name} was not found"),
                )
                .why(format!(
                    "{} opens it from its own folder on first use",
                    library.binary.path.display()
                ))
                .fix("install that library again");
                findings.push(with_repair(finding, library, owners));
            }
        }
    }
    files::unique(findings)
}

fn with_repair(finding: Finding, library: &Loaded, owners: &mut Owners<'_>) -> Finding {
    let fix = owners
        .of(&library.binary.path)
        .map(|owner| repair::reinstall(&owner));
    Finding {
        fix: fix.unwrap_or(finding.fix),
        ..finding
    }
}

/// The names that its wheel or its bundle has in the library's folder.
fn listed_beside(library: &Loaded, owners: &mut Owners<'_>) -> Vec<String> {
    let folder = files::real(library.folder());
    let of_bundle = folder
        .ancestors()
        .take(2)
        .map(|dir| (dir.to_owned(), dir.join(BUNDLE_LIST)))
        .find(|own| own.1.exists());
    let of_wheel = || match owners.of(&library.binary.path)? {
        Owner::Wheel(info) => Some((files::real(files::parent(&info)), info.join("RECORD"))),
        _ => None,
    };
    let Some((root, list)): Option<(PathBuf, PathBuf)> = of_bundle.or_else(of_wheel) else {
        return Vec::new();
    };
    let within = folder.strip_prefix(root).ok();
    owners
        .entries(&list)
        .filter(|path| path.parent() == within)
        .map(files::name)
        .collect()
}
