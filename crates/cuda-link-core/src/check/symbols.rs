//! Whether the copies that the loader picks have what the others ask of them.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use semver::Version;

use super::closure::REDISTRIBUTABLE;
use crate::base::{Code, Finding, Os, Result, Severity, text};
use crate::binary::{self, Binary, NeededVersions, Symbols};
use crate::loader::{Closure, Route, provider};

fn some_of(names: &[String]) -> String {
    match names {
        [first, _, _, ..] => format!("{first} and {} more", names.len() - 1),
        _ => names.join(" and "),
    }
}

/// Names that one binary of a closure asks for in vain. Both are given by their positions.
pub struct Lack {
    /// An ELF binary does not say which library has a symbol.
    pub provider: Option<usize>,
    pub user: usize,
    pub names: Vec<String>,
}

impl Lack {
    pub fn finding(&self, closure: &Closure, severity: Severity) -> Finding {
        let (user, names) = (
            closure.loaded[self.user].binary.path.display(),
            some_of(&self.names),
        );
        let Some(provider) = self.provider.map(|index| &closure.loaded[index].binary) else {
            return Finding::new(
                severity,
                Code::MissingSymbol,
                format!("no loaded library defines {names}"),
            )
            .why(format!(
                "{user} was built against other versions of its libraries than these"
            ))
            .fix("rebuild it, or let it load the libraries that it was built against");
        };
        let lacks = format!("{} lacks {names}", provider.path.display());
        if provider::is_vc_runtime(&provider.name()) {
            return Finding::new(
                severity,
                Code::VcRuntime,
                "the Microsoft Visual C++ Redistributable is too old",
            )
            .why(lacks)
            .fix(REDISTRIBUTABLE);
        }
        Finding::new(severity, Code::MissingSymbol, lacks)
            .why(format!(
                "{user} was built against a newer or another {}",
                provider.name()
            ))
            .fix(format!(
                "let the program load the {} that was installed with it",
                provider.name()
            ))
    }
}

/// ELF symbol versions, such as `GLIBCXX_3.4.32`, that the chosen copy of a library does not define.
pub fn versions(closure: &Closure) -> Result<Vec<Lack>> {
    let (mut lacks, mut defined, mut reported) = (Vec::new(), HashMap::new(), HashSet::new());
    for (position, library) in closure
        .loaded
        .iter()
        .enumerate()
        .filter(|(_, own)| own.route != Route::System)
    {
        let user = &library.binary;
        let needed = Symbols::open(&user.path).and_then(|symbols| symbols.versions_needed());
        for NeededVersions {
            library,
            mut versions,
        } in needed.map_err(Finding::reading(&user.path))?
        {
            let Some(index) = closure.position(&library) else {
                continue;
            };
            let provider = &closure.loaded[index].binary;
            if let Entry::Vacant(unread) = defined.entry(index) {
                let read = Symbols::open(&provider.path).and_then(|own| own.versions_defined());
                unread.insert(read.map_err(Finding::reading(&provider.path))?);
            }
            // The loader accepts a library that has no versions at all.
            versions.retain(|version| {
                !defined[&index].is_empty() && !defined[&index].contains(version)
            });
            if !versions.is_empty() && reported.insert(index) {
                lacks.push(Lack {
                    provider: Some(index),
                    user: position,
                    names: versions,
                });
            }
        }
    }
    Ok(lacks)
}

/// Where in a closure a name has to be defined.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Library(usize),
    /// ELF does not say which library has a name.
    Anywhere,
}

/// Each name that is asked for, and the position of its first user.
type Demand = HashMap<String, usize>;

/// Imported names that nothing defines, among those asked of the libraries that `concerns` picks.
pub fn imports(closure: &Closure, concerns: fn(&Binary) -> bool) -> Result<Vec<Lack>> {
    let mut lacks = Vec::new();
    for (scope, demand) in demands(closure, concerns)? {
        let mut by_user: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        for (name, user) in unmet(closure, scope, demand)? {
            by_user.entry(user).or_default().push(name);
        }
        for (user, mut names) in by_user {
            names.sort();
            let provider = if let Scope::Library(index) = scope {
                Some(index)
            } else {
                None
            };
            lacks.push(Lack {
                provider,
                user,
                names,
            });
        }
    }
    Ok(lacks)
}

fn demands(closure: &Closure, concerns: fn(&Binary) -> bool) -> Result<BTreeMap<Scope, Demand>> {
    let concerned = |name: &String| {
        closure
            .position(name)
            .filter(|&index| concerns(&closure.loaded[index].binary))
    };
    let mut demands: BTreeMap<Scope, Demand> = BTreeMap::new();
    for (position, library) in closure
        .loaded
        .iter()
        .enumerate()
        .filter(|(_, own)| own.route != Route::System)
    {
        let user = &library.binary;
        if user.os != Os::Linux && user.needed.iter().all(|name| concerned(name).is_none()) {
            continue;
        }
        for import in binary::imports(user).map_err(Finding::reading(&user.path))? {
            let scope = match &import.library {
                Some(library) => concerned(library).map(Scope::Library),
                // An extension gets these from the interpreter that loads it.
                None if import.name.trim_start_matches('_').starts_with("Py") => None,
                None if import.name.starts_with(binary::names::PIN_PREFIX) => None,
                None => Some(Scope::Anywhere),
            };
            if let Some(scope) = scope {
                demands
                    .entry(scope)
                    .or_default()
                    .entry(import.name)
                    .or_insert(position);
            }
        }
    }
    Ok(demands)
}

fn unmet(closure: &Closure, scope: Scope, mut demand: Demand) -> Result<Demand> {
    let providers = match scope {
        Scope::Library(index) => &closure.loaded[index..=index],
        Scope::Anywhere => &closure.loaded,
    };
    for provider in providers.iter().map(|library| &library.binary) {
        let mut meet = |name: &[u8]| _ = demand.remove(&*String::from_utf8_lossy(name));
        let has_listed_all =
            binary::visit_exports(provider, &mut meet).map_err(Finding::reading(&provider.path))?;
        if !has_listed_all {
            demand.clear();
        }
    }
    Ok(demand)
}

/// The glibc that an ELF file needs at least.
pub fn newest_glibc(file: &Path) -> Option<Version> {
    let needed = Symbols::open(file)
        .and_then(|symbols| symbols.versions_needed())
        .ok()?;
    let version = |name: &String| match name.strip_prefix("GLIBC_")? {
        "ABI_DT_RELR" => Some(Version::new(2, 36, 0)),
        number => text::version(number),
    };
    needed
        .iter()
        .flat_map(|library| &library.versions)
        .filter_map(version)
        .max()
}
