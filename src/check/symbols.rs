//! Whether the copies that the loader picks have what the others ask of them.

use std::collections::HashMap;
use std::io;

use super::closure::REDISTRIBUTABLE;
use super::{Code, Finding, Result, Severity};
use crate::binary::elf::Symbols;
use crate::binary::loader::{Closure, Route};
use crate::binary::{Binary, system};
use crate::lean;
use crate::target::Os;

/// Names the file that a read failed on.
fn reading<T>(binary: &Binary, outcome: io::Result<T>) -> Result<T> {
    outcome.map_err(|error| Finding::unreadable(&binary.path, &error))
}

fn some_of(names: &[String]) -> String {
    match names {
        [first, _, _, ..] => format!("{first} and {} more", names.len() - 1),
        _ => names.join(" and "),
    }
}

fn lacking(provider: &Binary, user: &Binary, names: &[String], severity: Severity) -> Finding {
    let lacks = format!("{} lacks {}", provider.path.display(), some_of(names));
    if system::is_vc_runtime(&provider.name()) {
        return Finding::new(severity, Code::VcRuntime, "the Microsoft Visual C++ Redistributable is too old")
            .why(lacks)
            .fix(REDISTRIBUTABLE);
    }
    Finding::new(severity, Code::MissingSymbol, lacks)
        .why(format!("{} was built against a newer or another {}", user.path.display(), provider.name()))
        .fix(format!("let the program load the {} that was installed with it", provider.name()))
}

/// ELF symbol versions, such as `GLIBCXX_3.4.32`, that the chosen copy of a library does not define.
pub(crate) fn versions(closure: &Closure, severity: Severity) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    // For each provider: the versions that it defines, and whether it has been reported.
    let mut defined: Vec<Option<(Vec<String>, bool)>> = vec![None; closure.loaded.len()];
    for library in closure.loaded.iter().filter(|library| library.route != Route::System) {
        let needed = Symbols::open(&library.binary.path).and_then(|symbols| symbols.versions_needed());
        for (name, mut versions) in reading(&library.binary, needed)? {
            let Some(index) = closure.position(&name) else { continue };
            let provider = &closure.loaded[index].binary;
            let (has, is_reported) = match &mut defined[index] {
                Some(known) => known,
                unknown => {
                    let versions = Symbols::open(&provider.path).and_then(|symbols| symbols.versions_defined());
                    unknown.insert((reading(provider, versions)?, false))
                }
            };
            // The loader accepts a library that has no versions at all.
            versions.retain(|version| !has.is_empty() && !has.contains(version));
            if !versions.is_empty() && !std::mem::replace(is_reported, true) {
                findings.push(lacking(provider, &library.binary, &versions, severity));
            }
        }
    }
    Ok(findings)
}

/// Imported names that nothing defines, among those asked of the libraries that `concerns` picks.
/// ELF does not say which library has a name, so there any may.
pub(crate) fn imports(
    closure: &Closure,
    severity: Severity,
    concerns: &dyn Fn(&Binary) -> bool,
) -> Result<Vec<Finding>> {
    // For each provider, and last for any of them: each wanted name and its first user.
    let any = closure.loaded.len();
    let mut wanted: Vec<HashMap<String, usize>> = vec![HashMap::new(); any + 1];
    for (user, library) in closure.loaded.iter().enumerate().filter(|(_, library)| library.route != Route::System) {
        let is_concerned = |name: &String| closure.get(name).is_some_and(|provider| concerns(&provider.binary));
        if library.binary.os != Os::Linux && !library.binary.needed.iter().any(is_concerned) {
            continue;
        }
        for import in reading(&library.binary, library.binary.imports())? {
            if import.library.as_ref().is_none_or(is_concerned) {
                let provider = import.library.and_then(|name| closure.position(&name));
                wanted[provider.unwrap_or(any)].entry(import.name).or_insert(user);
            }
        }
    }
    let mut findings = Vec::new();
    for (index, mut names) in wanted.into_iter().enumerate().filter(|(_, names)| !names.is_empty()) {
        let provider = (index != any).then_some(index);
        for library in provider.map_or(&closure.loaded[..], |index| &closure.loaded[index..=index]) {
            if !reading(
                &library.binary,
                library.binary.visit_exports(&mut |name| _ = names.remove(&*String::from_utf8_lossy(name))),
            )? {
                names.clear();
            }
        }
        let mut by_user = vec![Vec::new(); any];
        names.into_iter().for_each(|(name, user)| by_user[user].push(name));
        for (user, names) in closure.loaded.iter().zip(by_user) {
            let (user, mut names) = (&user.binary, lean::sorted(names));
            // An extension gets these from the interpreter that loads it.
            names.retain(|name| user.os != Os::Linux || !name.trim_start_matches('_').starts_with("Py"));
            findings.extend(match provider {
                _ if names.is_empty() => None,
                Some(provider) => Some(lacking(&closure.loaded[provider].binary, user, &names, severity)),
                None => Some(
                    Finding::new(
                        severity,
                        Code::MissingSymbol,
                        format!("no loaded library defines {}", some_of(&names)),
                    )
                    .why(format!(
                        "{} was built against other versions of its libraries than these",
                        user.path.display()
                    ))
                    .fix("rebuild it, or let it load the libraries that it was built against"),
                ),
            });
        }
    }
    Ok(findings)
}
