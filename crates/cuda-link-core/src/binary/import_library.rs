//! Reads the symbol index of a Windows import library, to find a symbol for `/INCLUDE`.

use std::io;
use std::path::Path;

use object::archive;
use object::read::archive::ArchiveFile;

use super::bounded_file::{BoundedFile, damaged, malformed};

/// Returns the first symbol that `accept` takes. Checks the rest of the index too, so that a
/// truncated file is an error.
pub fn find_symbol(path: &Path, accept: &dyn Fn(&str) -> bool) -> io::Result<Option<String>> {
    let file = BoundedFile::open(path)?;
    if !file.up_to(0, 32)?.starts_with(&archive::MAGIC) {
        return Err(file.unrecognised("an import library"));
    }
    let symbols = ArchiveFile::parse(&file)
        .and_then(|archive| archive.symbols())
        .map_err(malformed)?;
    let mut found = None;
    for symbol in symbols.ok_or_else(|| damaged("it has no symbol index"))? {
        let symbol = symbol.map_err(malformed)?;
        file.require((symbol.offset().0, size_of::<archive::Header>() as u64))?;
        if found.is_none()
            && let Ok(name) = str::from_utf8(symbol.name())
            && accept(name)
        {
            found = Some(name);
        }
    }
    Ok(found.map(String::from))
}
