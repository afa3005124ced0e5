//! What the headers of a program or shared library say, in a form common to ELF, PE and Mach-O.

use std::path::{Path, PathBuf};

use crate::base::{Cpu, Os, files};

/// What a loader needs to know about a program or shared library.
#[derive(Clone, Debug, Default)]
pub struct Binary {
    pub path: PathBuf,
    pub os: Os,
    pub cpu: Cpu,
    /// The SONAME, or on macOS the install name. A DLL has none.
    pub soname: Option<String>,
    /// The libraries that the binary cannot start without.
    pub needed: Vec<String>,
    /// Delay-loaded and weak libraries, which a program starts without.
    pub optional: Vec<String>,
    /// `DT_RPATH` or `LC_RPATH`.
    pub rpath: Vec<String>,
    /// `DT_RUNPATH`.
    pub runpath: Option<Vec<String>>,
    /// The ELF header's `e_flags`, which name the ABI on RISC-V and PowerPC.
    pub elf_flags: u32,
    pub executable_stack: bool,
    /// A Mach-O bundle, which can be opened at run time and never linked.
    pub is_plugin: bool,
}

/// A symbol that a binary cannot start without.
pub struct Import {
    /// The library that must define the symbol. Always `None` for ELF.
    pub library: Option<String>,
    pub name: String,
}

impl Binary {
    pub(super) fn new(path: &Path, os: Os, cpu: Cpu) -> Binary {
        Binary {
            path: path.to_owned(),
            os,
            cpu,
            ..Binary::default()
        }
    }

    /// Returns the name by which other binaries refer to this one.
    pub fn name(&self) -> String {
        let soname = self.soname.clone();
        soname.unwrap_or_else(|| files::name(&self.path))
    }
}
