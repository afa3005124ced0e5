//! Chooses, from each library's own table, the symbol that makes the linker keep it.

use std::io;
use std::path::Path;

use super::deployment::Deployment;
use super::platform::{Anchor, Library, Role};
use crate::base::{Code, Finding, Os, Result};
use crate::binary::{Symbols, import_library};
use crate::context::Journal;

/// Symbols that have long been exported. They are tried first, so that a program survives an upgrade in place.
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

/// Gives each library its anchor, and warns of one that needs an anchor and has none.
pub(super) fn choose(
    journal: &Journal,
    libraries: &mut [Library],
    os: Os,
    deployment: Deployment,
) -> Result<()> {
    match os {
        Os::Windows => {
            for library in libraries.iter_mut() {
                library.anchor = for_import_library(&library.link, &library.name)
                    .map_err(Finding::reading(&library.link))?;
            }
        }
        Os::Apple => return Ok(()),
        Os::Linux | Os::Other => for_elf(libraries, deployment.needs_carrier())?,
    }
    let needs_anchor = |library: &Library| {
        library.role == Role::Kept && (os == Os::Windows || deployment.needs_carrier())
    };
    for library in libraries
        .iter()
        .filter(|library| needs_anchor(library) && library.anchor.is_none())
    {
        let finding = Finding::warning(
            Code::NoAnchor,
            format!("the linker may drop {}", library.shared.display()),
        )
        .why(format!(
            "{} has no known symbol to keep it by",
            library.link.display()
        ))
        .fix("open the library at the start of main, for example with the libloading crate");
        journal.warn(finding);
    }
    Ok(())
}

/// For a GPU backend only a known symbol will do; for any other DLL, any import.
fn for_import_library(path: &Path, name: &str) -> io::Result<Option<Anchor>> {
    let known = known(Os::Windows, name);
    let accept = |symbol: &str| {
        if known.is_empty() {
            symbol.starts_with("__imp_")
        } else {
            known.contains(&symbol)
        }
    };
    Ok(import_library::find_symbol(path, &accept)?.map(Anchor::Own))
}

/// Whether a program or the C library could have this name too, so that using it would keep nothing.
fn is_common(name: &str) -> bool {
    let is_plain = name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
    let is_library_cxx =
        name.starts_with("_ZN") && !name.starts_with("_ZNSt") && !name.starts_with("_ZNKSt");
    !is_plain
        || (name.starts_with('_') && !is_library_cxx)
        || name.starts_with("Py")
        || name == "main"
}

/// With `may_borrow`, a library that exports nothing gets a spare symbol of one of the core libraries.
fn for_elf(libraries: &mut [Library], may_borrow: bool) -> Result<()> {
    // The driver gets no anchor, and its stub may be one that is yet to be written.
    let mut libraries: Vec<_> = libraries
        .iter_mut()
        .filter(|library| library.role != Role::Driver)
        .collect();
    let tables = libraries
        .iter()
        .map(|library| Symbols::open(&library.link).map_err(Finding::reading(&library.link)));
    let mut pool = Pool {
        tables: tables.collect::<Result<_>>()?,
        taken: Vec::new(),
    };
    let lenders: Vec<_> = (0..libraries.len())
        .rev()
        .filter(|&index| libraries[index].role == Role::Core)
        .collect();
    for (index, library) in libraries.iter_mut().enumerate() {
        let symbol = pool
            .take(index, known(Os::Linux, &library.name))
            .map_err(Finding::reading(&library.link))?;
        library.anchor = symbol.map(Anchor::Own);
    }
    for library in libraries
        .iter_mut()
        .filter(|own| may_borrow && own.anchor.is_none())
    {
        library.anchor = lenders
            .iter()
            .find_map(|&lender| pool.take(lender, &[]).ok()?)
            .map(Anchor::Borrowed);
    }
    Ok(())
}

/// The libraries' symbol tables, and the symbols that are anchors already.
struct Pool {
    tables: Vec<Symbols>,
    taken: Vec<String>,
}

impl Pool {
    /// A symbol of the library at `index` that none of the others defines: a `known` one if possible.
    fn take(&mut self, index: usize, known: &[&str]) -> io::Result<Option<String>> {
        let table = &self.tables[index];
        let chosen = match known
            .iter()
            .find(|name| table.defines(name).unwrap_or(false) && self.is_free(index, name))
        {
            Some(name) => Some((*name).to_owned()),
            None => {
                table.find_function(&mut |name| !is_common(name) && self.is_free(index, name))?
            }
        };
        self.taken.extend(chosen.clone());
        Ok(chosen)
    }

    fn is_free(&self, index: usize, name: &str) -> bool {
        let mut others = self
            .tables
            .iter()
            .enumerate()
            .filter(|(other, _)| *other != index);
        !self.taken.iter().any(|own| own == name)
            && !others.any(|(_, table)| table.defines(name).unwrap_or(true))
    }
}
