//! What is known of a binary, whatever its format.

use std::path::{Path, PathBuf};

use crate::base::{Cpu, Os, files};

/// What a loader needs to know about a program or shared library.
#[derive(Clone, Debug, Default)]
pub struct Binary {
    pub path: PathBuf,
    pub os: Os,
    pub cpu: Cpu,
    /// The SONAME or install name.
    pub own_name: Option<String>,
    pub needed: Vec<String>,
    /// Delay-loaded and weak libraries, which a program starts without.
    pub optional: Vec<String>,
    /// `DT_RPATH` or `LC_RPATH`.
    pub rpath: Vec<String>,
    pub runpath: Option<Vec<String>>,
    pub elf_flags: u32,
    pub executable_stack: bool,
    /// A Mach-O bundle, which can be opened at run time and never linked.
    pub is_plugin: bool,
}

/// A symbol that a binary cannot start without.
pub struct Import {
    /// The library that must have it. ELF names none.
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

    /// The name that other binaries ask for this one by.
    pub fn name(&self) -> String {
        self.own_name
            .clone()
            .unwrap_or_else(|| files::name(&self.path))
    }
}
