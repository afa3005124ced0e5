//! Makes programs record a library's full path (a pin) while shared libraries do not, although the
//! linker gets the same files for both.
//!
//! Each pin is a stub library whose SONAME is the path. The stub defines a made-up symbol, and
//! `pins.o` refers to that symbol. The archive `unpinned.a` defines the same symbols, and also
//! `_start`, which `start.o` refers to.
//!
//! - A program has its own `_start`. The linker ignores the archive, takes the symbols from the
//!   stubs, and records the stubs.
//! - A shared library has no `_start`. The linker pulls in the archive's definitions, and drops the
//!   stubs as unused.

use std::path::{Path, PathBuf};

use super::inputs::Inputs;
use super::pins::{self, Pin, loader_text};
use crate::base::{Result, files};
use crate::binary::{elf_objects, names};
use crate::package::Linker;
use crate::plan::{Directive, Plan};

const ONLY_IN_PROGRAMS: &str = "_start";

/// Returns the made-up symbol for a library's pin.
fn symbol(library: &str) -> String {
    let name = library.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{}{name}", names::PIN_PREFIX)
}

#[derive(Default)]
pub(super) struct ProgramPins {
    /// The files to write, each with its contents.
    pub generated: Vec<(PathBuf, Vec<u8>)>,
    /// The order in which the linker has to read them.
    pub link_order: Vec<PathBuf>,
}

impl ProgramPins {
    /// Makes the files, in `dir`, for the libraries that have [`Pin::Programs`].
    pub fn new(inputs: &Inputs, dir: &Path) -> Result<ProgramPins> {
        let (cpu, flags) = (inputs.target.cpu, inputs.elf_flags);
        let (mut symbols, mut stubs) = (Vec::new(), Vec::new());
        for library in inputs.without_driver() {
            if pins::choose(inputs, library) == Pin::Programs {
                let symbol = symbol(&library.name);
                let path = loader_text(&library.shared)?;
                let stub = elf_objects::absolute_stub(cpu, flags, path, &symbol);
                stubs.push((dir.join(format!("pin-{}.so", stubs.len())), stub));
                symbols.push(symbol);
            }
        }
        if stubs.is_empty() {
            return Ok(ProgramPins::default());
        }

        // The linker pulls in only the first such archive of a link, so this one also defines the
        // symbols of the libraries that other calls may pin.
        let mut defined = symbols.clone();
        defined.extend(inputs.neighbours.iter().map(|name| symbol(name)));
        defined.push(ONLY_IN_PROGRAMS.to_owned());
        let archive = elf_objects::archive_defining(cpu, flags, &files::unique(defined));
        let references_to = |symbols: &[&str]| elf_objects::references_to(cpu, flags, symbols);
        let symbols = Vec::from_iter(symbols.iter().map(String::as_str));
        let objects = [
            (dir.join("start.o"), references_to(&[ONLY_IN_PROGRAMS])),
            (dir.join("unpinned.a"), archive),
            (dir.join("pins.o"), references_to(&symbols)),
        ];
        // lld and gold keep the first definition that they see, so the stubs come before the
        // archive. bfd forgets a stub that nothing needs yet, so they come again after it.
        let in_order = stubs.iter().chain(&objects).chain(&stubs);
        Ok(ProgramPins {
            link_order: in_order.map(|(path, _)| path.clone()).collect(),
            generated: stubs.into_iter().chain(objects).collect(),
        })
    }
}

/// Defines the made-up symbols on the command line of the package's cdylib. mold would otherwise
/// record the stubs there, since it counts them as needed before it looks at the archive.
pub(super) fn exempt_cdylib(inputs: &Inputs, plan: &mut Plan) {
    if !inputs.has_cdylib || !pins::spares_shared_libraries(inputs) {
        return;
    }
    let prefix = match inputs.linker {
        Linker::Driver => "-Wl,",
        Linker::Bare => "",
        Linker::Zig => return,
    };
    for library in inputs.without_driver() {
        let arg = format!("{prefix}--defsym={}=0", symbol(&library.name));
        plan.directives.push(Directive::CdylibArg(arg));
    }
}
