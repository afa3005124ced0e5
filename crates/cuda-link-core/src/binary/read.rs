//! Reads a program or shared library in any format, by passing it to that format's reader.

use std::io;
use std::path::Path;

use super::bounded_file::{BoundedFile, damaged};
use super::info::{Binary, Import};
use super::{elf, elf_symbols, macho, pe};
use crate::base::{Cpu, Os};

/// Reads a binary's headers. `preferred` picks the slice of a universal Mach-O file.
pub fn read(path: &Path, preferred: Cpu) -> io::Result<Binary> {
    let file = BoundedFile::open(path)?;
    match file.up_to(0, 32)? {
        [] => Err(damaged("it is empty")),
        [0x7f, b'E', b'L', b'F', ..] => elf::describe(path, &file),
        [b'M', b'Z', ..] => pe::Image::parse(&file)?.describe(path),
        [0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => {
            macho::Image::parse(&file, preferred)?.describe(path)
        }
        _ => Err(file.unrecognised("a program or a shared library")),
    }
}

/// Returns the symbols that a binary cannot start without.
pub fn imports(binary: &Binary) -> io::Result<Vec<Import>> {
    let file = BoundedFile::open(&binary.path)?;
    match binary.os {
        Os::Windows => pe::Image::parse(&file)?.imports(),
        Os::Apple => macho::Image::parse(&file, binary.cpu)?.imports(),
        Os::Linux | Os::Other => elf_symbols::imports(&file),
    }
}

/// Calls `visit` with each exported name. Returns `false` if that list is incomplete, because the
/// binary re-exports another library.
pub fn visit_exports(binary: &Binary, visit: &mut dyn FnMut(&[u8])) -> io::Result<bool> {
    let file = BoundedFile::open(&binary.path)?;
    match binary.os {
        Os::Windows => pe::Image::parse(&file)?.visit_exports(visit)?,
        Os::Linux | Os::Other => elf_symbols::visit_exports(&file, visit)?,
        Os::Apple => {
            let image = macho::Image::parse(&file, binary.cpu)?;
            image.visit_exports(visit)?;
            return Ok(!image.reexports());
        }
    }
    Ok(true)
}
