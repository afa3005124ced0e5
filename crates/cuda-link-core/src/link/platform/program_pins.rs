//! Pins that a program records and a shared library does not, although the linker gets the same files for both.
//!
//! Each stub is needed for a made-up symbol, which an object mentions and no code uses. An archive defines those
//! symbols too, together with `_start`. A program has its own `_start`, so the archive is left alone and the stubs are
//! needed. In a shared library the mention of `_start` brings the archive's definitions in, and no stub is.

use std::path::{Path, PathBuf};

use super::inputs::Inputs;
use crate::base::files;
use crate::binary::{elf_objects, names};
use crate::package::Linker;
use crate::plan::{Directive, Plan};

const ONLY_IN_PROGRAMS: &str = "_start";

fn symbol(library: &str) -> String {
    let name = library.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{}{name}", names::PIN_PREFIX)
}

/// mold counts a stub as needed before it looks at the archive, so the package's own cdylib is given the definitions.
pub(super) fn spare_own_cdylib(inputs: &Inputs, plan: &mut Plan) {
    let is_meant = inputs.has_cdylib
        && inputs
            .deployment
            .spares_shared_libraries(inputs.has_libtorch());
    for library in inputs
        .kept_libraries()
        .filter(|_| is_meant && inputs.linker != Linker::Zig)
    {
        let prefix = if inputs.linker == Linker::Bare {
            ""
        } else {
            "-Wl,"
        };
        plan.directives.push(Directive::CdylibArg(format!(
            "{prefix}--defsym={}=0",
            symbol(&library.name)
        )));
    }
}

pub(super) struct ProgramPins {
    pub made: Vec<(PathBuf, Vec<u8>)>,
    /// In the order that the linker has to read them.
    pub members: Vec<PathBuf>,
}

impl ProgramPins {
    /// `pinned` has each library's name, and the path to record.
    pub fn new(inputs: &Inputs, dir: &Path, pinned: &[(&str, &str)]) -> ProgramPins {
        let (cpu, flags) = (inputs.target.cpu, inputs.elf_flags);
        let symbols = Vec::from_iter(pinned.iter().map(|(name, _)| symbol(name)));
        let mut stubs = Vec::new();
        for (index, ((_, path), symbol)) in pinned.iter().zip(&symbols).enumerate() {
            stubs.push((
                dir.join(format!("pin-{index}.so")),
                elf_objects::stub_for_mention(cpu, flags, path, symbol),
            ));
        }
        // Only the first such archive of a link is taken, so it also answers for what other calls may pin.
        let others = inputs.neighbours.iter().map(|name| symbol(name));
        let defined = files::unique(
            symbols
                .iter()
                .cloned()
                .chain(others)
                .chain([ONLY_IN_PROGRAMS.to_owned()])
                .collect(),
        );
        let switch = [
            (
                dir.join("start.o"),
                elf_objects::mentions(cpu, flags, &[ONLY_IN_PROGRAMS]),
            ),
            (
                dir.join("unpinned.a"),
                elf_objects::archive_defining(cpu, flags, &defined),
            ),
            (
                dir.join("pins.o"),
                elf_objects::mentions(
                    cpu,
                    flags,
                    &Vec::from_iter(symbols.iter().map(String::as_str)),
                ),
            ),
        ];
        // lld and gold keep a symbol's first offer, so the stubs come before the archive. bfd forgets a stub that
        // nothing needs yet, so they come again.
        let members = stubs
            .iter()
            .chain(&switch)
            .chain(&stubs)
            .map(|(path, _)| path.clone())
            .collect();
        ProgramPins {
            members,
            made: stubs.into_iter().chain(switch).collect(),
        }
    }
}
