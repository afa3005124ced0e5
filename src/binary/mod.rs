//! Reads the headers and tables of ELF, PE and Mach-O files. Nothing is loaded, run or read whole.

pub(crate) mod elf;
#[cfg(feature = "cli")]
pub(crate) mod fatbin;
pub(crate) mod import_library;
pub(crate) mod loader;
mod macho;
mod pe;
mod source;
pub(crate) mod system;

use std::io;
use std::path::{Path, PathBuf};

use source::{Source, damaged};

use crate::files;
use crate::target::{Cpu, Os};

/// What a loader needs to know about a program or shared library.
#[derive(Clone, Debug)]
pub(crate) struct Binary {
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
}

/// A symbol that a binary cannot start without.
pub(crate) struct Import {
    /// The library that must have it. ELF names none.
    pub library: Option<String>,
    pub name: String,
}

impl Binary {
    fn new(path: &Path, os: Os, cpu: Cpu) -> Binary {
        let (needed, optional, rpath) = Default::default();
        let path = path.to_owned();
        Binary {
            path,
            os,
            cpu,
            own_name: None,
            needed,
            optional,
            rpath,
            runpath: None,
            elf_flags: 0,
            executable_stack: false,
        }
    }

    /// Reads a binary of any format. `preferred` picks the slice of a universal Mach-O file.
    pub fn read(path: &Path, preferred: Cpu) -> io::Result<Binary> {
        let source = Source::open(path)?;
        match source.up_to(0, 32)?.as_slice() {
            [] => Err(damaged("it is empty")),
            [0x7f, b'E', b'L', b'F', ..] => elf::read(path, source),
            [b'M', b'Z', ..] => pe::Image::open(source)?.describe(path),
            [0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => {
                macho::Image::open(source, preferred)?.describe(path)
            }
            start => Err(source::unrecognised(start, "a program or a shared library")),
        }
    }

    /// The name that other binaries ask for this one by.
    pub fn name(&self) -> String {
        self.own_name.clone().unwrap_or_else(|| files::name(&self.path))
    }

    pub fn imports(&self) -> io::Result<Vec<Import>> {
        let source = Source::open(&self.path)?;
        match self.os {
            Os::Windows => pe::Image::open(source)?.imports(),
            Os::Apple => macho::Image::open(source, self.cpu)?.imports(),
            Os::Linux | Os::Other => elf::Symbols::open(&self.path)?.imports(),
        }
    }

    /// Calls `visit` with each exported name. Returns false if more names come from other libraries.
    pub fn visit_exports(&self, visit: &mut dyn FnMut(&[u8])) -> io::Result<bool> {
        let source = Source::open(&self.path)?;
        match self.os {
            Os::Windows => pe::Image::open(source)?.visit_exports(visit).map(|()| true),
            Os::Apple => macho::Image::open(source, self.cpu)?.visit_exports(visit),
            Os::Linux | Os::Other => elf::Symbols::open(&self.path)?.visit_exports(visit).map(|()| true),
        }
    }
}

/// A library's name without folder, prefix, version or extension, in lower case: `cudart` for both
/// `libcudart.so.13` and `cudart64_13.dll`.
pub(crate) fn short_name(file: &str) -> String {
    let file = file.rsplit(['/', '\\']).next().unwrap_or(file).to_ascii_lowercase();
    let stem = file.split('.').next().unwrap_or_default();
    if !file.ends_with(".dll") {
        return stem.strip_prefix("lib").unwrap_or(stem).to_owned();
    }
    let version = |at: &usize| stem[*at..].bytes().all(|c| c == b'_' || c.is_ascii_digit());
    let start = stem.match_indices("64_").chain(stem.match_indices('_')).map(|(at, _)| at).find(version);
    stem[..start.unwrap_or(stem.len())].to_owned()
}
