//! The index of a Windows import library, which says what `/INCLUDE` may name.

use std::io;
use std::path::Path;

use object::archive;
use object::read::archive::ArchiveFile;

use super::source::{Source, damaged, malformed};

/// The first symbol that `accept` takes.
pub fn find_symbol(path: &Path, accept: &dyn Fn(&str) -> bool) -> io::Result<Option<String>> {
    let source = Source::open(path)?;
    if !source.up_to(0, 32)?.starts_with(&archive::MAGIC) {
        return Err(source.unrecognised("an import library"));
    }
    let symbols = ArchiveFile::parse(&source)
        .and_then(|archive| archive.symbols())
        .map_err(malformed)?;
    let mut found = None;
    for symbol in symbols.ok_or_else(|| damaged("it has no symbol index"))? {
        let symbol = symbol.map_err(malformed)?;
        source.require((symbol.offset().0, size_of::<archive::Header>() as u64))?;
        if found.is_none() {
            found = str::from_utf8(symbol.name())
                .ok()
                .filter(|name| accept(name));
        }
    }
    Ok(found.map(String::from))
}
