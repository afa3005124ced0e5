//! The files that reproduce an ELF link in the programs of dependent packages.
//!
//! Cargo passes a dependent no link arguments, but it does pass libraries, and a linker script can
//! pose as one. The script lists these files: objects that refer to a symbol of each library, so
//! that the linker keeps it, stubs that set the name or path that gets recorded, and the real
//! libraries.

use std::path::{Path, PathBuf};

use super::inputs::{Inputs, KeepSymbol, Library, Role};
use super::pins::{self, Pin, loader_text};
use super::program_pins::ProgramPins;
use crate::base::{Result, files};
use crate::binary::elf_objects;
use crate::package::Linker;

pub(super) struct DependentLinkFiles {
    /// The files to write, each with its contents.
    pub generated: Vec<(PathBuf, Vec<u8>)>,
    /// What the linker script lists. The order matters: the first library that defines a symbol is
    /// the one that the linker records.
    pub link_order: Vec<PathBuf>,
}

impl DependentLinkFiles {
    /// The generated files go in `dir`.
    pub fn new(inputs: &Inputs, dir: &Path) -> Result<DependentLinkFiles> {
        let program_pins = ProgramPins::new(inputs, dir)?;
        let mut files = DependentLinkFiles {
            generated: program_pins.generated,
            link_order: program_pins.link_order,
        };
        // An extension needs only what it calls, since `import torch` loads the backend.
        if !inputs.deployment.is_wheel() {
            files.add_keep_symbols(inputs, dir);
            files.add_stubs(inputs, dir)?;
        }
        files.add_real_libraries(inputs);
        // zig reads a script from its end, so the stubs also have to come last.
        if inputs.linker == Linker::Zig {
            for (path, _) in &files.generated {
                if path.extension() == Some("so".as_ref()) {
                    files.link_order.push(path.clone());
                }
            }
        }
        Ok(files)
    }

    /// Adds an object that refers to each library's keep symbol.
    fn add_keep_symbols(&mut self, inputs: &Inputs, dir: &Path) {
        let symbols = inputs.without_driver().flat_map(|lib| &lib.keep_symbol);
        let names = Vec::from_iter(symbols.map(KeepSymbol::name));
        let object = elf_objects::pointers_to(inputs.target.cpu, inputs.elf_flags, &names);
        self.add(dir.join("anchors.o"), object);
    }

    /// Adds a stub for each library whose real file would be recorded wrongly, or not at all.
    fn add_stubs(&mut self, inputs: &Inputs, dir: &Path) -> Result<()> {
        let (cpu, flags) = (inputs.target.cpu, inputs.elf_flags);
        for (index, library) in inputs.without_driver().enumerate() {
            if let Some(soname) = stub_soname(inputs, library)?
                && let Some(symbol) = &library.keep_symbol
            {
                let stub = elf_objects::stub(cpu, flags, &soname, &[symbol.name()]);
                self.add(dir.join(format!("stub-{index}.so")), stub);
            }
        }
        Ok(())
    }

    /// bfd needs the real libraries to resolve the other libraries' symbols. One without a SONAME
    /// is left out, since the linker would record its path.
    fn add_real_libraries(&mut self, inputs: &Inputs) {
        let mut libraries = Vec::from_iter(inputs.without_driver());
        libraries.retain(|library| library.soname.is_some());
        if inputs.deployment.is_wheel() {
            // The backend comes last, so that a symbol which it also defines is taken from
            // elsewhere.
            libraries.sort_by_key(|library| library.role == Role::ForceLinked);
        }
        for library in libraries {
            self.link_order.push(library.link.clone());
        }
    }

    fn add(&mut self, path: PathBuf, contents: Vec<u8>) {
        self.link_order.push(path.clone());
        self.generated.push((path, contents));
    }
}

/// Returns the SONAME for a stub of `library`, which becomes the `DT_NEEDED` entry. Returns `None`
/// if the real file gives the right entry.
fn stub_soname(inputs: &Inputs, library: &Library) -> Result<Option<String>> {
    Ok(if pins::choose(inputs, library) == Pin::Everywhere {
        Some(loader_text(&library.shared)?.to_owned())
    } else if library.needs_no_stub() {
        None
    } else {
        let file_name = files::name(&library.shared);
        Some(library.soname.clone().unwrap_or(file_name))
    })
}
