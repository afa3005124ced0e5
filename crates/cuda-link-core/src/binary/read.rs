//! Hands a file to the reader of its format.

use std::io;
use std::path::Path;

use super::description::{Binary, Import};
use super::source::{Source, damaged};
use super::{elf, elf_symbols, macho, pe};
use crate::base::{Cpu, Os};

/// `preferred` picks the slice of a universal Mach-O file.
pub fn read(path: &Path, preferred: Cpu) -> io::Result<Binary> {
    let source = Source::open(path)?;
    match source.up_to(0, 32)? {
        [] => Err(damaged("it is empty")),
        [0x7f, b'E', b'L', b'F', ..] => elf::describe(path, &source),
        [b'M', b'Z', ..] => pe::Image::parse(&source)?.describe(path),
        [0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => {
            macho::Image::parse(&source, preferred)?.describe(path)
        }
        _ => Err(source.unrecognised("a program or a shared library")),
    }
}

pub fn imports(binary: &Binary) -> io::Result<Vec<Import>> {
    let source = Source::open(&binary.path)?;
    match binary.os {
        Os::Windows => pe::Image::parse(&source)?.imports(),
        Os::Apple => macho::Image::parse(&source, binary.cpu)?.imports(),
        Os::Linux | Os::Other => elf_symbols::imports(&source),
    }
}

/// Calls `visit` with each exported name. Returns false if more names come from other libraries.
pub fn visit_exports(binary: &Binary, visit: &mut dyn FnMut(&[u8])) -> io::Result<bool> {
    let source = Source::open(&binary.path)?;
    match binary.os {
        Os::Windows => pe::Image::parse(&source)?
            .visit_exports(visit)
            .map(|()| true),
        Os::Apple => macho::Image::parse(&source, binary.cpu)?.visit_exports(visit),
        Os::Linux | Os::Other => elf_symbols::visit_exports(&source, visit).map(|()| true),
    }
}
