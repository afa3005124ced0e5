//! How an ELF link travels through a library. Cargo passes a dependent no link argument, but it does pass
//! libraries, and a linker script can pose as one. docs/linking.md says what an anchor and a pin are.

use std::path::{Path, PathBuf};

use super::inputs::{Anchor, Inputs, Library, Role};
use super::program_pins::ProgramPins;
use crate::base::{Result, files};
use crate::binary::elf_objects;
use crate::package::Linker;
use crate::plan::{path_text, refuse};

/// The files that keep the libraries in any program that links them.
#[derive(Default)]
pub(super) struct Carrier {
    /// The files that are ours to write.
    pub made: Vec<(PathBuf, Vec<u8>)>,
    /// In the order that the linker has to read them: the first file to define an anchor is the one recorded.
    members: Vec<PathBuf>,
}

impl Carrier {
    pub fn new(inputs: &Inputs, dir: &Path) -> Result<Carrier> {
        let mut carrier = Carrier::default();
        let is_wheel = inputs.deployment.is_wheel();
        // The loader takes a name for a library that it has by its path only if that is the library's SONAME.
        let has_program_pin = |library: &Library| {
            inputs.deployment.pins_only_programs(inputs.has_libtorch())
                && (is_wheel || (!library.in_system && is_kept_by_itself(library)))
        };
        let mut pinned = Vec::new();
        for library in inputs
            .kept_libraries()
            .filter(|library| has_program_pin(library))
        {
            pinned.push((library.name.as_str(), loader_text(&library.shared)?));
        }
        if !pinned.is_empty() {
            let pins = ProgramPins::new(inputs, dir, &pinned);
            (carrier.made, carrier.members) = (pins.made, pins.members);
        }
        // An extension needs only what it calls, and `import torch` loads whichever backend that torch has.
        if !is_wheel {
            carrier.add_anchors(inputs, dir, |library| {
                inputs.deployment.is_pinned() && !has_program_pin(library)
            })?;
        }
        // One without a SONAME would be recorded by this path. bfd wants all others, to check the rest against them.
        let mut real = Vec::from_iter(inputs.kept_libraries().filter(|own| own.own_name.is_some()));
        // A symbol that the backend has as well must not be the reason for an extension to need it.
        real.sort_by_key(|library| is_wheel && library.role == Role::Kept);
        carrier
            .members
            .extend(real.iter().map(|library| library.link.clone()));
        // zig reads a script from its end.
        if inputs.linker == Linker::Zig {
            let stubs = carrier
                .made
                .iter()
                .map(|(path, _)| path)
                .filter(|path| path.extension() == Some("so".as_ref()));
            carrier.members.extend(stubs.cloned());
        }
        Ok(carrier)
    }

    /// An object that uses each anchor, then the stubs that say under which name a library is recorded.
    fn add_anchors(
        &mut self,
        inputs: &Inputs,
        dir: &Path,
        is_pinned: impl Fn(&Library) -> bool,
    ) -> Result<()> {
        let (cpu, flags) = (inputs.target.cpu, inputs.elf_flags);
        let anchors: Vec<_> = inputs
            .kept_libraries()
            .filter_map(Library::anchor_symbol)
            .collect();
        self.add(
            dir.join("anchors.o"),
            elf_objects::anchors(cpu, flags, &anchors),
        );
        for (index, library) in inputs.kept_libraries().enumerate() {
            if let Some((name, symbol)) =
                stub_name(library, is_pinned(library))?.zip(library.anchor_symbol())
            {
                self.add(
                    dir.join(format!("stub-{index}.so")),
                    elf_objects::stub(cpu, flags, &name, &[symbol]),
                );
            }
        }
        Ok(())
    }

    fn add(&mut self, path: PathBuf, contents: Vec<u8>) {
        self.members.push(path.clone());
        self.made.push((path, contents));
    }

    pub fn members(&self) -> Vec<&Path> {
        self.members.iter().map(PathBuf::as_path).collect()
    }
}

fn is_kept_by_itself(library: &Library) -> bool {
    library.own_name.is_some() && matches!(library.anchor, Some(Anchor::Own(_)))
}

/// The name that a stub makes the program record, or nothing where the real file does that by itself.
fn stub_name(library: &Library, is_pinned: bool) -> Result<Option<String>> {
    if is_pinned && !library.in_system {
        return Ok(Some(loader_text(&library.shared)?.to_owned()));
    }
    Ok(match (&library.own_name, &library.anchor) {
        (Some(_), Some(Anchor::Own(_))) => None,
        (Some(name), _) => Some(name.clone()),
        (None, _) => Some(files::name(&library.shared)),
    })
}

/// A path that the loader will read as it stands.
pub(super) fn loader_text(path: &Path) -> Result<&str> {
    let text = path_text(path)?;
    let is_token = |rest: &str| {
        let name = rest
            .trim_start_matches('{')
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .next();
        matches!(name, Some("ORIGIN" | "LIB" | "PLATFORM"))
    };
    if text.split('$').skip(1).any(is_token) {
        return Err(refuse(
            text,
            "the loader would replace $ORIGIN, $LIB or $PLATFORM in it",
        ));
    }
    Ok(text)
}
