//! Chooses, from each library's own table, the symbol that makes the linker keep it.

use std::io;
use std::path::Path;

use crate::binary::elf::Symbols;
use crate::binary::import_library;
use crate::lean::Gather;
use crate::link::{Anchor, Library, Role};
use crate::target::Os;

/// Symbols that have long been exported. They are tried first, so that a program survives an upgrade in place.
pub(super) fn known(os: Os, library: &str) -> &'static [&'static str] {
    match (os, library) {
        (Os::Windows, "torch_cuda" | "torch_cuda_cpp" | "torch_hip") => &["?warp_size@cuda@at@@YAHXZ"],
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

/// For a GPU backend only a known symbol will do; for any other DLL, any import.
pub(super) fn for_import_library(path: &Path, name: &str) -> io::Result<Option<Anchor>> {
    let known = known(Os::Windows, name);
    let accept = |symbol: &str| if known.is_empty() { symbol.starts_with("__imp_") } else { known.contains(&symbol) };
    Ok(import_library::find_symbol(path, &accept)?.map(Anchor::Own))
}

/// Whether a program or the C library could have this name too, so that using it would keep nothing.
fn is_common(name: &str) -> bool {
    let is_plain = name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
    let is_library_cxx = name.starts_with("_ZN") && !name.starts_with("_ZNSt") && !name.starts_with("_ZNKSt");
    !is_plain || (name.starts_with('_') && !is_library_cxx) || name.starts_with("Py") || name == "main"
}

/// Gives each library a symbol that none of the others defines. A failure names the library's position.
pub(super) fn for_elf(libraries: &mut [Library], may_borrow: bool) -> Result<(), (usize, io::Error)> {
    let tables = libraries
        .iter()
        .enumerate()
        .map(|(index, library)| Symbols::open(&library.link).map_err(|error| (index, error)));
    let tables = tables.collect::<Result<Vec<_>, _>>()?;
    let mut taken: Vec<String> = Vec::new();
    let mut choose = |index: usize, known: &[&str]| -> io::Result<Option<String>> {
        let is_free = |name: &str| {
            let elsewhere = |(other, table): (usize, &Symbols)| other != index && table.defines(name).unwrap_or(true);
            !taken.iter().any(|own| own == name) && !tables.iter().enumerate().any(elsewhere)
        };
        let preferred = known.iter().find(|name| tables[index].defines(name).unwrap_or(false) && is_free(name));
        let chosen = match preferred {
            Some(name) => Some((*name).to_owned()),
            None => tables[index].find_function(&mut |name| !is_common(name) && is_free(name))?,
        };
        taken.extend(chosen.clone());
        Ok(chosen)
    };
    for (index, library) in libraries.iter_mut().enumerate().filter(|(_, library)| library.role != Role::Driver) {
        library.anchor =
            choose(index, known(Os::Linux, &library.name)).map_err(|error| (index, error))?.map(Anchor::Own);
    }
    let lenders = (0..libraries.len()).rev().filter(|&index| libraries[index].role == Role::Core).gather();
    for library in
        libraries.iter_mut().filter(|library| may_borrow && library.role != Role::Driver && library.anchor.is_none())
    {
        library.anchor = lenders.iter().find_map(|&lender| choose(lender, &[]).ok().flatten()).map(Anchor::Borrowed);
    }
    Ok(())
}
