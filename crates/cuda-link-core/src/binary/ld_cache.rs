//! glibc's `ld.so.cache`: a 48-byte header, then 24-byte entries of flags, name, path and CPU features.

use std::ffi::CStr;
use std::path::Path;

use super::source::{Source, text};

/// The loader tries these files for these names, in order. Those that need special CPU features are left out.
pub type LdCache = std::collections::HashMap<String, Vec<String>>;

pub fn read(path: &Path) -> Option<LdCache> {
    let source = Source::open(path).ok()?;
    let bytes = source.up_to(0, source.size).ok()?;
    // Before glibc 2.32 a table in an older format comes first.
    let skipped = if bytes.starts_with(b"ld.so-1.7.0") {
        (16 + 12 * word(bytes, 12)?).next_multiple_of(8)
    } else {
        0
    };
    let table = bytes
        .get(skipped..)
        .filter(|table| table.starts_with(b"glibc-ld.so.cache1.1"))?;
    let string = |at| {
        Some(text(
            CStr::from_bytes_until_nul(table.get(at..)?)
                .ok()?
                .to_bytes(),
        ))
    };
    let mut cache = LdCache::new();
    for entry in table
        .get(48..)?
        .chunks_exact(24)
        .take(word(table, 20)?)
        .filter(|entry| entry[16..] == [0; 8])
    {
        cache
            .entry(string(word(entry, 4)?)?)
            .or_default()
            .push(string(word(entry, 8)?)?);
    }
    Some(cache)
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}
