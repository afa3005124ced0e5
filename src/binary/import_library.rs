//! The index of a Windows import library, which says what `/INCLUDE` may name.

use std::io;
use std::path::Path;

use object::{BigEndian as BE, U32, archive};

use super::source::{Source, damaged, unrecognised, value_in};

/// The first symbol that `accept` takes.
pub(crate) fn find_symbol(path: &Path, accept: &dyn Fn(&str) -> bool) -> io::Result<Option<String>> {
    let source = Source::open(path)?;
    let start = source.up_to(0, 32)?;
    if !start.starts_with(&archive::MAGIC) {
        return Err(unrecognised(&start, "an import library"));
    }
    let header: archive::Header = source.value(archive::MAGIC.len() as u64)?;
    let size = str::from_utf8(&header.size).ok().and_then(|size| size.trim().parse().ok());
    let size = size.filter(|_| header.name.starts_with(b"/ ")).ok_or_else(|| damaged("it has no symbol index"))?;
    let index = source.bytes((archive::MAGIC.len() + size_of_val(&header)) as u64, size)?;
    // A count, that many member offsets in rising order, then the names.
    let count = value_in::<U32<BE>>(&index, 0)?.get(BE) as usize;
    let last_member = value_in::<U32<BE>>(&index, count.saturating_mul(4))?.get(BE);
    source.require(last_member.into(), size_of_val(&header) as u64)?;
    let names = String::from_utf8_lossy(&index[4 + count * 4..]);
    Ok(names.split('\0').find(|name| !name.is_empty() && accept(name)).map(String::from))
}
