//! How an ELF link travels through a library. Cargo passes a dependent no link argument, but it does pass
//! libraries, and a linker script can pose as one. docs/linking.md says what an anchor and a pin are.

use std::path::{Path, PathBuf};

use super::inputs::{Anchor, Inputs, Library};
use crate::base::{Result, files};
use crate::binary::elf_objects;
use crate::loader::provider;
use crate::plan::{Plan, path_text, refuse};

/// The files that keep the libraries in any program that links them.
pub(super) struct Carrier {
    /// An object that uses each anchor, then the stubs that say under which name a library is recorded.
    pub made: Vec<(PathBuf, Vec<u8>)>,
    /// The libraries themselves, which give the program their other symbols.
    real: Vec<PathBuf>,
}

impl Carrier {
    pub fn new(inputs: &Inputs, dir: &Path) -> Result<Carrier> {
        let (cpu, flags) = (inputs.target.cpu, inputs.elf_flags);
        let anchors: Vec<_> = inputs.kept_libraries().filter_map(Library::anchor_symbol).collect();
        let mut made = vec![(dir.join("anchors.o"), elf_objects::anchors(cpu, flags, &anchors))];
        let mut real = Vec::new();
        for (index, library) in inputs.kept_libraries().enumerate() {
            let recorded = stub_name(library, inputs.deployment.is_pinned())?;
            if let Some((name, symbol)) = recorded.zip(library.anchor_symbol()) {
                made.push((dir.join(format!("stub-{index}.so")), elf_objects::stub(cpu, flags, &name, &[symbol])));
            }
            // One without a SONAME would be recorded by this path, and one that borrows has nothing to give.
            if library.own_name.is_some() && !matches!(library.anchor, Some(Anchor::Borrowed(_))) {
                real.push(library.link.clone());
            }
        }
        Ok(Carrier { made, real })
    }

    /// In the order that the linker has to read them: the first file to define an anchor is the one recorded.
    pub fn members(&self) -> Vec<&Path> {
        self.made.iter().map(|(path, _)| path).chain(&self.real).map(PathBuf::as_path).collect()
    }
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

/// A folder of linker scripts, each of which answers to `-l` and a library's plain name.
pub(crate) struct Scripts {
    pub dir: PathBuf,
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Scripts {
    pub fn new(dir: PathBuf) -> Scripts {
        Scripts { dir, files: Vec::new() }
    }

    /// Makes the linker read `members` in place of the library `name`. The first script for a name stays.
    pub fn add(&mut self, name: &str, members: &[&Path]) -> Result<()> {
        // Cargo puts this folder on LD_LIBRARY_PATH, where the loader must not meet a script under a library's name.
        // A compiler's runtime is only ever loaded by a versioned name, and its archive may really be wanted.
        let extension = if provider::is_compiler_runtime(name) { "so" } else { "a" };
        let path = self.dir.join(format!("lib{name}.{extension}"));
        if self.files.iter().all(|(known, _)| *known != path) {
            self.files.push((path, linker_script(members)?.into_bytes()));
        }
        Ok(())
    }

    pub fn into_plan(self) -> Plan {
        let mut plan = Plan { files: self.files, ..Plan::default() };
        if !plan.files.is_empty() {
            plan.search(self.dir);
        }
        plan
    }
}

fn linker_script(members: &[&Path]) -> Result<String> {
    let mut script = String::from("/* Written by cuda-link. */\n");
    for member in members {
        let path = path_text(member)?;
        if path.contains('"') {
            return Err(refuse(path, "it has a double quote in it, which a linker script cannot spell"));
        }
        script += &format!("INPUT(\"{path}\")\n");
    }
    // gold and mold reject a script that has no command.
    Ok(if members.is_empty() { script + "INPUT(-lc)\n" } else { script })
}

/// A path that the loader will read as it stands.
pub(super) fn loader_text(path: &Path) -> Result<&str> {
    let text = path_text(path)?;
    let is_token = |rest: &str| {
        let name = rest.trim_start_matches('{').split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next();
        matches!(name, Some("ORIGIN" | "LIB" | "PLATFORM"))
    };
    if text.split('$').skip(1).any(is_token) {
        return Err(refuse(text, "the loader would replace $ORIGIN, $LIB or $PLATFORM in it"));
    }
    Ok(text)
}
