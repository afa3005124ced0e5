//! glibc's `ld.so.cache`: a 48-byte header, then 24-byte entries of flags, name, path and CPU features.

use std::path::Path;

use object::{LittleEndian as LE, ReadRef, U32};

use super::source::{Source, text};

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";

pub(crate) struct LdCache(Vec<u8>);

fn word(bytes: &[u8], at: u64) -> usize {
    bytes.read_at::<U32<LE>>(at).map_or(0, |word| word.get(LE) as usize)
}

impl LdCache {
    pub fn read(path: &Path) -> Option<LdCache> {
        let source = Source::open(path).ok()?;
        let bytes = source.up_to(0, source.size).ok()?;
        // Before glibc 2.32 a table in an older format comes first.
        let skipped = if bytes.starts_with(OLD_MAGIC) { (16 + 12 * word(bytes, 12)).next_multiple_of(8) } else { 0 };
        bytes.get(skipped..).filter(|cache| cache.starts_with(MAGIC)).map(|cache| LdCache(cache.to_vec()))
    }

    /// The files listed for `name`, without those that need special CPU features.
    pub fn paths(&self, name: &str) -> Vec<String> {
        let (cache, wanted) = (self.0.as_slice(), format!("{name}\0"));
        let mut paths = Vec::new();
        for entry in cache.get(48..).unwrap_or_default().chunks_exact(24).take(word(cache, 20)) {
            // This runs for every entry, unoptimised, where `word` would take most of the time.
            let key = u32::from_le_bytes([entry[4], entry[5], entry[6], entry[7]]) as usize;
            if cache.get(key..key + wanted.len()) == Some(wanted.as_bytes()) && entry[16..] == [0; 8] {
                paths.extend(cache.read_bytes_at_until(word(entry, 8) as u64..cache.len() as u64, 0).map(text));
            }
        }
        paths
    }
}
