//! Whether the copies that the loader picks have what the others ask of them.

use std::collections::{BTreeMap, HashMap};
use std::io;

use super::closure::REDISTRIBUTABLE;
use super::{Code, Finding, Result, Severity};
use crate::binary::elf::Symbols;
use crate::binary::loader::{Closure, Route};
use crate::binary::{Binary, system};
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
    let mut defined: HashMap<usize, Vec<String>> = HashMap::new();
    let mut lacks: BTreeMap<usize, (usize, Vec<String>)> = BTreeMap::new();
    for (user, library) in closure.loaded.iter().enumerate().filter(|(_, library)| library.route != Route::System) {
        let needed = Symbols::open(&library.binary.path).and_then(|symbols| symbols.versions_needed());
        for (name, version) in reading(&library.binary, needed)? {
            let Some(provider) = closure.position(&name) else { continue };
            let has = match defined.get(&provider) {
                Some(has) => has,
                None => {
                    let binary = &closure.loaded[provider].binary;
                    let versions = Symbols::open(&binary.path).and_then(|symbols| symbols.versions_defined());
                    defined.entry(provider).or_insert(reading(binary, versions)?)
                }
            };
            // The loader accepts a library that has no versions at all.
            if !has.is_empty() && !has.contains(&version) {
                let (first_user, versions) = lacks.entry(provider).or_insert((user, Vec::new()));
                versions.extend((*first_user == user).then_some(version));
            }
        }
    }
    let binary = |index: usize| &closure.loaded[index].binary;
    Ok(lacks
        .into_iter()
        .map(|(provider, (user, names))| lacking(binary(provider), binary(user), &names, severity))
        .collect())
}

/// Imported names that nothing defines, among those asked of the libraries that `concerns` picks.
/// ELF does not say which library has a name, so there any may.
pub(crate) fn imports(
    closure: &Closure,
    severity: Severity,
    concerns: &dyn Fn(&Binary) -> bool,
) -> Result<Vec<Finding>> {
    /// For one provider, or for any: each wanted name and its first user.
    type Wanted = HashMap<Vec<u8>, usize>;
    let mut wanted: BTreeMap<Option<usize>, Wanted> = BTreeMap::new();
    for (user, library) in closure.loaded.iter().enumerate().filter(|(_, library)| library.route != Route::System) {
        let is_concerned = |name: &String| closure.get(name).is_some_and(|provider| concerns(&provider.binary));
        if library.binary.os != Os::Linux && !library.binary.needed.iter().any(is_concerned) {
            continue;
        }
        for import in reading(&library.binary, library.binary.imports())? {
            if import.library.as_ref().is_none_or(is_concerned) {
                let provider = import.library.and_then(|name| closure.position(&name));
                wanted.entry(provider).or_default().entry(import.name.into_bytes()).or_insert(user);
            }
        }
    }
    let mut findings = Vec::new();
    for (provider, mut names) in wanted {
        for library in provider.map_or(&closure.loaded[..], |index| &closure.loaded[index..=index]) {
            if !reading(&library.binary, library.binary.visit_exports(&mut |name| _ = names.remove(name)))? {
                names.clear();
            }
        }
        let mut by_user: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        names.into_iter().for_each(|(name, user)| {
            by_user.entry(user).or_default().push(String::from_utf8_lossy(&name).into_owned())
        });
        for (user, mut names) in by_user {
            names.sort();
            let user = &closure.loaded[user].binary;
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
