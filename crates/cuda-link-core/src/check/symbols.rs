//! Checks that the libraries in a closure define the symbols and symbol versions that the others
//! need.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use semver::Version;

use super::closure::REDISTRIBUTABLE;
use crate::base::{Code, Finding, Os, Result, Severity, text};
use crate::binary::{self, Binary, Symbols};
use crate::loader::{Closure, Provider, Route, provider};

/// Symbols or symbol versions that one binary of a closure needs, and that are not defined.
pub struct Lack {
    /// The index of the library that should define them. `None` for ELF symbols, which may come
    /// from any library.
    pub provider: Option<usize>,
    /// The index of the binary that needs them.
    pub user: usize,
    pub names: Vec<String>,
}

impl Lack {
    pub fn finding(&self, closure: &Closure, severity: Severity) -> Finding {
        let user = closure.binary(self.user).path.display();
        let names = match &self.names[..] {
            [first, _, _, ..] => format!("{first} and {} more", self.names.len() - 1),
            few => few.join(" and "),
        };
        let Some(provider) = self.provider.map(|index| closure.binary(index)) else {
            let what = format!("no loaded library defines {names}");
            let why =
                format!("{user} was built against other versions of its libraries than these");
            return Finding::new(severity, Code::MissingSymbol, what)
                .why(why)
                .fix("rebuild it, or let it load the libraries that it was built against");
        };
        let library = provider.name();
        let lacks = format!("{} lacks {names}", provider.path.display());
        if provider::is_vc_runtime(&library) {
            let what = "the Microsoft Visual C++ Redistributable is too old";
            return Finding::new(severity, Code::VcRuntime, what)
                .why(lacks)
                .fix(REDISTRIBUTABLE);
        }
        let why = format!("{user} was built against a newer or another {library}");
        let fix = format!("let the program load the {library} that was installed with it");
        let finding = Finding::new(severity, Code::MissingSymbol, lacks);
        finding.why(why).fix(fix)
    }
}

/// Returns the binaries whose needs are checked, each with its index. The system's are trusted.
fn users(closure: &Closure) -> impl Iterator<Item = (usize, &Binary)> {
    let loaded = closure.loaded.iter().enumerate();
    let checked = loaded.filter(|(_, library)| {
        library.route != Route::System && library.provider != Provider::Driver
    });
    checked.map(|(index, library)| (index, &library.binary))
}

/// Finds the ELF symbol versions, such as `GLIBCXX_3.4.32`, that the loaded copy of a library does
/// not define. Reports each such library once.
pub fn versions(closure: &Closure) -> Result<Vec<Lack>> {
    let mut lacks = Vec::new();
    let mut defined_by = HashMap::new();
    let mut reported = HashSet::new();
    for (user, binary) in users(closure) {
        let needs = Symbols::open(&binary.path).and_then(|symbols| symbols.versions_needed());
        for need in needs.map_err(Finding::reading(&binary.path))? {
            let Some(index) = closure.position(&need.library) else {
                continue;
            };
            if let Entry::Vacant(unread) = defined_by.entry(index) {
                let path = &closure.binary(index).path;
                let read = Symbols::open(path).and_then(|symbols| symbols.versions_defined());
                unread.insert(read.map_err(Finding::reading(path))?);
            }
            let defined = &defined_by[&index];
            let mut names = need.versions;
            names.retain(|version| !defined.contains(version));
            // The loader accepts a library that has no versions at all.
            if !names.is_empty() && !defined.is_empty() && reported.insert(index) {
                lacks.push(Lack {
                    provider: Some(index),
                    user,
                    names,
                });
            }
        }
    }
    Ok(lacks)
}

/// Maps each imported symbol to the index of the first binary that imports it.
type Imports = HashMap<String, usize>;

/// Where in a closure a symbol has to be defined.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Library(usize),
    /// ELF does not say which library has a symbol.
    Anywhere,
}

/// Finds the imported symbols that nothing defines. Where an import names its library, it is
/// checked only if `concerns` accepts that library.
pub fn imports(closure: &Closure, concerns: fn(&Binary) -> bool) -> Result<Vec<Lack>> {
    let mut lacks = Vec::new();
    for (scope, imports) in imports_by_scope(closure, concerns)? {
        let mut by_user: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        for (name, user) in undefined(closure, scope, imports)? {
            by_user.entry(user).or_default().push(name);
        }
        let provider = match scope {
            Scope::Library(index) => Some(index),
            Scope::Anywhere => None,
        };
        for (user, mut names) in by_user {
            names.sort();
            lacks.push(Lack {
                provider,
                user,
                names,
            });
        }
    }
    Ok(lacks)
}

fn imports_by_scope(
    closure: &Closure,
    concerns: fn(&Binary) -> bool,
) -> Result<BTreeMap<Scope, Imports>> {
    let concerned = |name: &String| {
        let index = closure.position(name)?;
        concerns(closure.binary(index)).then_some(index)
    };
    let mut by_scope: BTreeMap<Scope, Imports> = BTreeMap::new();
    for (user, binary) in users(closure) {
        if binary.os != Os::Linux && binary.needed.iter().all(|name| concerned(name).is_none()) {
            continue;
        }
        for import in binary::imports(binary).map_err(Finding::reading(&binary.path))? {
            let scope = match &import.library {
                Some(library) => concerned(library).map(Scope::Library),
                // An extension gets these from the interpreter that loads it.
                None if import.name.trim_start_matches('_').starts_with("Py") => None,
                None if import.name.starts_with(binary::names::PIN_PREFIX) => None,
                None => Some(Scope::Anywhere),
            };
            if let Some(scope) = scope {
                let imports = by_scope.entry(scope).or_default();
                imports.entry(import.name).or_insert(user);
            }
        }
    }
    Ok(by_scope)
}

/// Returns those of `imports` that no library in `scope` defines.
fn undefined(closure: &Closure, scope: Scope, mut imports: Imports) -> Result<Imports> {
    let providers = match scope {
        Scope::Library(index) => &closure.loaded[index..=index],
        Scope::Anywhere => &closure.loaded,
    };
    for provider in providers.iter().map(|library| &library.binary) {
        let visited = binary::visit_exports(provider, &mut |name| {
            imports.remove(&*String::from_utf8_lossy(name));
        });
        let is_complete = visited.map_err(Finding::reading(&provider.path))?;
        // A library that re-exports another may define anything.
        if !is_complete {
            imports.clear();
        }
    }
    Ok(imports)
}

/// Returns the newest glibc version that an ELF file needs, which is the oldest that can load it.
pub fn newest_glibc(file: &Path) -> Option<Version> {
    let needs = Symbols::open(file).ok()?.versions_needed().ok()?;
    let version = |name: &String| match name.strip_prefix("GLIBC_")? {
        "ABI_DT_RELR" => Some(Version::new(2, 36, 0)),
        number => text::version(number),
    };
    let names = needs.iter().flat_map(|need| &need.versions);
    names.filter_map(version).max()
}

#[cfg(test)]
mod tests;
