//! Reads glibc's `ld.so.cache`.
//!
//! The file has a 48-byte header, with the number of entries at byte 20. Each entry has 24 bytes:
//! flags, the offset of a name, the offset of a path, an unused word, and the CPU features that the
//! library needs.

use std::ffi::CStr;
use std::path::Path;

use super::bounded_file::{BoundedFile, text};

/// For each library name, the files that the loader tries, in order.
pub type LdCache = std::collections::HashMap<String, Vec<String>>;

/// Returns `None` if the file is missing or corrupt. Leaves out the libraries that need special CPU
/// features.
pub fn read(path: &Path) -> Option<LdCache> {
    let file = BoundedFile::open(path).ok()?;
    let mut table = file.up_to(0, file.size).ok()?;
    // Before glibc 2.32, a table in an older format comes first.
    if table.starts_with(b"ld.so-1.7.0") {
        let old_size = 16 + 12 * word(table, 12)?;
        table = table.get(old_size.next_multiple_of(8)..)?;
    }
    if !table.starts_with(b"glibc-ld.so.cache1.1") {
        return None;
    }
    let string = |at| {
        let string = CStr::from_bytes_until_nul(table.get(at..)?).ok()?;
        Some(text(string.to_bytes()))
    };
    let mut cache = LdCache::new();
    for entry in table.get(48..)?.chunks_exact(24).take(word(table, 20)?) {
        if entry[16..] == [0; 8] {
            let (name, path) = (string(word(entry, 4)?)?, string(word(entry, 8)?)?);
            cache.entry(name).or_default().push(path);
        }
    }
    Some(cache)
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

#[cfg(test)]
mod tests {
    use super::LdCache;
    use crate::testing::ld_cache::{both_formats, new_format};
    use crate::testing::{Root, for_seeds};

    #[test]
    fn both_formats_are_read_without_the_entries_that_need_cpu_features() {
        let root = Root::new();
        let read = |bytes: &[u8]| super::read(&root.write("ld.so.cache", bytes));
        let expected = LdCache::from([
            (
                "libcudart.so.13".into(),
                vec!["/opt/cuda/lib/libcudart.so.13".into()],
            ),
            (
                "libblas.so.3".into(),
                vec![
                    "/opt/first/libblas.so.3".into(),
                    "/opt/second/libblas.so.3".into(),
                ],
            ),
        ]);
        for bytes in [new_format(), both_formats(3), both_formats(4)] {
            assert_eq!(read(&bytes).as_ref(), Some(&expected));
        }
        for unusable in [
            &[][..],
            &both_formats(4)[..64],
            &new_format()[..100],
            &[0; 200],
        ] {
            assert_eq!(read(unusable), None);
        }
    }

    #[test]
    fn a_mutated_cache_never_panics_or_gives_more_paths_than_it_has_room_for() {
        for_seeds(|rng| {
            let mut bytes = if rng.bool() {
                new_format()
            } else {
                both_formats(3)
            };
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..bytes.len());
                bytes[at] = rng.u8(..);
            }
            bytes.truncate(rng.usize(..2 * bytes.len()));
            let cache = super::read(&Root::new().write("ld.so.cache", &bytes)).unwrap_or_default();
            assert!(cache.values().flatten().count() <= bytes.len() / 24);
        });
    }
}
