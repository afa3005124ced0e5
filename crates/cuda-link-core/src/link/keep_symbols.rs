//! Chooses a keep symbol for each library: a symbol that the program is made to refer to, so that
//! the linker does not drop the library as unused. The user docs call it an anchor.

use std::io;
use std::path::Path;

use super::deployment::Deployment;
use super::platform::{KeepSymbol, Library, Role};
use crate::base::{Code, Finding, Os, Result};
use crate::binary::{Symbols, import_library};
use crate::context::Journal;

/// Returns symbols that `library` has exported for many releases. They are tried first, so that a
/// program still starts after the library is upgraded in place.
pub(super) fn known(os: Os, library: &str) -> &'static [&'static str] {
    match (os, library) {
        (Os::Windows, "torch_cuda" | "torch_cuda_cpp" | "torch_hip") => {
            &["?warp_size@cuda@at@@YAHXZ"]
        }
        (Os::Windows, "torch_cuda_cu") => &[
            "?_torch_cuda_cu_linker_symbol_op_cuda@native@at@@YA?AVTensor@2@AEBV32@@Z",
            "?searchsorted_cuda@native@at@@YA?AVTensor@2@AEBV32@0_N1@Z",
        ],
        (Os::Windows, _) => &[],
        (_, "torch_cuda" | "torch_cuda_cpp" | "torch_hip") => &["_ZN2at4cuda9warp_sizeEv"],
        (_, "torch_cpu") => &["_ZN2at15get_num_threadsEv"],
        (_, "c10") => &["_ZN3c1015GetCPUAllocatorEv"],
        (_, "stdc++") => &["_ZNSt8ios_base15sync_with_stdioEb"],
        (_, "gcc_s") => &["_Unwind_FindEnclosingFunction"],
        (_, "gomp") => &["omp_get_wtick"],
        _ => &[],
    }
}

/// Sets each library's `keep_symbol`. Warns of a library that needs one and has none.
pub(super) fn choose(
    journal: &Journal,
    libraries: &mut [Library],
    os: Os,
    deployment: Deployment,
) -> Result<()> {
    let has_dependent_files = deployment.needs_dependent_files();
    match os {
        Os::Windows => {
            for library in libraries.iter_mut() {
                let symbol = for_import_library(&library.link, &library.name);
                library.keep_symbol = symbol.map_err(Finding::reading(&library.link))?;
            }
        }
        // Apple's linker has `-needed_library`.
        Os::Apple => return Ok(()),
        Os::Linux | Os::Other => for_elf(libraries, has_dependent_files)?,
    }
    // In the package's own ELF targets, `--no-as-needed` keeps a library that has no symbol.
    if os != Os::Windows && !has_dependent_files {
        return Ok(());
    }
    for library in libraries {
        if library.role == Role::ForceLinked && library.keep_symbol.is_none() {
            let (shared, link) = (library.shared.display(), library.link.display());
            let finding = Finding::warning(Code::NoAnchor, format!("the linker may drop {shared}"))
                .why(format!("{link} has no known symbol to keep it by"))
                .fix(
                    "open the library at the start of main, for example with the libloading crate",
                );
            journal.warn(finding);
        }
    }
    Ok(())
}

/// Takes only a [`known`] symbol for a GPU backend, and any import for another DLL.
fn for_import_library(path: &Path, name: &str) -> io::Result<Option<KeepSymbol>> {
    let known = known(Os::Windows, name);
    let accept = |symbol: &str| {
        if known.is_empty() {
            symbol.starts_with("__imp_")
        } else {
            known.contains(&symbol)
        }
    };
    Ok(import_library::find_symbol(path, &accept)?.map(KeepSymbol::Exported))
}

/// Whether the program or the C library might define `name` too. A reference to such a symbol would
/// not keep the library.
fn is_common(name: &str) -> bool {
    let is_plain = name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
    let is_library_cxx =
        name.starts_with("_ZN") && !name.starts_with("_ZNSt") && !name.starts_with("_ZNKSt");
    !is_plain
        || (name.starts_with('_') && !is_library_cxx)
        || name.starts_with("Py")
        || name == "main"
}

/// With `may_borrow`, a library that exports nothing gets a spare symbol of a core library.
fn for_elf(libraries: &mut [Library], may_borrow: bool) -> Result<()> {
    // The driver needs no symbol, and its stub may not have been written yet.
    let mut libraries = Vec::from_iter(libraries);
    libraries.retain(|library| library.role != Role::Driver);
    let mut pool = Pool::default();
    for library in &libraries {
        let table = Symbols::open(&library.link).map_err(Finding::reading(&library.link))?;
        pool.tables.push(table);
    }
    let mut lenders = Vec::new();
    for (index, library) in libraries.iter_mut().enumerate() {
        let symbol = pool.take(index, known(Os::Linux, &library.name));
        let symbol = symbol.map_err(Finding::reading(&library.link))?;
        library.keep_symbol = symbol.map(KeepSymbol::Exported);
        if library.role == Role::Core {
            lenders.insert(0, index);
        }
    }
    for library in libraries {
        if may_borrow && library.keep_symbol.is_none() {
            let spare = lenders.iter().find_map(|&core| pool.take(core, &[]).ok()?);
            library.keep_symbol = spare.map(KeepSymbol::Borrowed);
        }
    }
    Ok(())
}

/// The libraries' symbol tables, and the symbols that have been handed out.
#[derive(Default)]
struct Pool {
    tables: Vec<Symbols>,
    taken: Vec<String>,
}

impl Pool {
    /// Hands out a symbol that only the library at `index` defines, preferably a `known` one.
    fn take(&mut self, index: usize, known: &[&str]) -> io::Result<Option<String>> {
        let table = &self.tables[index];
        let is_free = |name: &str| self.is_free(index, name);
        let is_usable = |name: &&&str| table.defines(name).unwrap_or(false) && is_free(name);
        let chosen = match known.iter().find(is_usable) {
            Some(&name) => Some(name.to_owned()),
            None => table.find_function(&mut |name| !is_common(name) && is_free(name))?,
        };
        self.taken.extend(chosen.clone());
        Ok(chosen)
    }

    /// Whether `name` has not been handed out, and no library but the one at `index` defines it.
    fn is_free(&self, index: usize, name: &str) -> bool {
        let mut tables = self.tables.iter().enumerate();
        !self.taken.iter().any(|taken| taken == name)
            && tables.all(|(other, table)| other == index || !table.defines(name).unwrap_or(true))
    }
}
