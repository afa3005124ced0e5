//! Lists the global symbols of an ELF object file.

use std::io;
use std::path::Path;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_SYMTAB, STB_GLOBAL, Sym64};
use object::read::elf::{FileHeader, Sym};

use super::bounded_file::{BoundedFile, malformed, text};

/// Returns the symbols that the object needs from others, without the weak ones.
pub fn undefined(path: &Path) -> io::Result<Vec<String>> {
    names(path, |symbol| {
        symbol.is_undefined(LE) && symbol.st_bind() == STB_GLOBAL
    })
}

/// Returns the symbols that the object offers to others.
pub fn defined(path: &Path) -> io::Result<Vec<String>> {
    names(path, |symbol| {
        !symbol.is_undefined(LE) && !symbol.is_local()
    })
}

fn names(path: &Path, is_wanted: fn(&Sym64<LE>) -> bool) -> io::Result<Vec<String>> {
    let file = BoundedFile::open(path)?;
    let read = || {
        let table = FileHeader64::<LE>::parse(&file)?
            .sections(LE, &file)?
            .symbols(LE, &file, SHT_SYMTAB)?;
        let wanted = table.iter().filter(|symbol| is_wanted(symbol));
        wanted
            .map(|symbol| table.symbol_name(LE, symbol).map(text))
            .collect::<Result<_, _>>()
    };
    read().map_err(malformed)
}
