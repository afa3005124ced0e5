//! The cache's size and counts, and its trimming. With a running total, its files need to be listed
//! only when it is full.

use std::fs;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cuda_link_core::base::{files, lock, text};

use super::location::Location;

const TOTALS_FILE: &str = "stats";
/// Another build holds the totals for longer only while it trims.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub bytes: u64,
    pub hits: u64,
    pub misses: u64,
}

impl Totals {
    /// Returns `None` if the line is damaged or unfinished.
    fn parse(line: &str) -> Option<Totals> {
        let [bytes, hits, misses] = text::numbers(line.strip_suffix('\n')?).try_into().ok()?;
        Some(Totals {
            bytes,
            hits,
            misses,
        })
    }
}

pub(super) fn size_on_disk(size: u64) -> u64 {
    size.max(1).next_multiple_of(4096)
}

/// One of the files that we wrote.
struct Entry {
    path: PathBuf,
    last_used: SystemTime,
    size: u64,
}

/// Whether the store gives its files such a name: the end of a key, or a temporary form of that.
fn is_entry_name(name: &str) -> bool {
    let key = name
        .trim_start_matches('.')
        .split('.')
        .next()
        .unwrap_or_default();
    key.len() == 62 && key.bytes().all(|c| c.is_ascii_hexdigit())
}

/// The entries lie in folders that are named after the first two digits of their keys.
fn entries(dir: &Path) -> impl Iterator<Item = Entry> {
    let shards = files::matching(dir, "[0-9a-f][0-9a-f]")
        .into_iter()
        .filter(|shard| !shard.is_symlink());
    let listed = shards.flat_map(|shard| fs::read_dir(shard).into_iter().flatten().flatten());
    listed
        .filter(|file| is_entry_name(&file.file_name().to_string_lossy()))
        .filter_map(|file| {
            let metadata = file.metadata().ok()?;
            Some(Entry {
                path: file.path(),
                last_used: metadata.modified().ok()?,
                size: size_on_disk(metadata.len()),
            })
        })
}

/// The counts as recorded, and the size as it really is.
pub fn measure(location: &Location) -> Totals {
    let recorded = files::read_text(&location.files.join(TOTALS_FILE)).unwrap_or_default();
    let bytes = entries(&location.files).map(|entry| entry.size).sum();
    Totals {
        bytes,
        ..Totals::parse(&recorded).unwrap_or_default()
    }
}

/// A build that is running meanwhile only loses what it has stored so far.
pub fn clear(location: &Location) -> io::Result<()> {
    for path in entries(&location.files)
        .map(|entry| entry.path)
        .chain([location.files.join(TOTALS_FILE)])
    {
        match fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// Adds to the totals, and makes room. Bytes are added before they are written, so a writer that is
/// killed leaves the total too high, never too low.
pub(super) fn add(location: &Location, added: Totals) -> io::Result<()> {
    let mut file = lock::acquire(&location.files.join(TOTALS_FILE), LOCK_TIMEOUT)?;
    let recorded = io::read_to_string((&file).take(256)).unwrap_or_default();
    let mut totals = Totals::parse(&recorded).unwrap_or_else(|| measure(location));
    if totals.bytes.saturating_add(added.bytes) > location.limit {
        // Trimming to 90% keeps the next writes from listing the files again.
        let allowed = (location.limit / 10 * 9).saturating_sub(added.bytes);
        totals.bytes = trim(&location.files, allowed);
    }
    let line = format!(
        "bytes {} hits {} misses {}\n",
        totals.bytes.saturating_add(added.bytes),
        totals.hits.saturating_add(added.hits),
        totals.misses.saturating_add(added.misses)
    );
    file.rewind()?;
    file.write_all(line.as_bytes())?;
    file.set_len(line.len() as u64)
}

/// Removes the least recently used files until `allowed` bytes are left, and returns how many are.
fn trim(dir: &Path, allowed: u64) -> u64 {
    // The first pass finds the cut-off. Holding every name would take far more memory.
    let mut by_age = Vec::from_iter(entries(dir).map(|entry| (entry.last_used, entry.size)));
    by_age.sort_unstable();
    let mut total: u64 = by_age.iter().map(|(_, size)| size).sum();
    let (mut excess, mut cut_off) = (total.saturating_sub(allowed), None);
    for (last_used, size) in by_age {
        if excess == 0 {
            break;
        }
        excess = excess.saturating_sub(size);
        cut_off = Some(last_used);
    }
    let Some(cut_off) = cut_off else { return total };
    for entry in entries(dir) {
        let is_too_old =
            entry.last_used < cut_off || (entry.last_used == cut_off && total > allowed);
        if is_too_old && fs::remove_file(entry.path).is_ok() {
            total = total.saturating_sub(entry.size);
        }
    }
    total
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use cuda_link_core::testing::Root;

    use super::*;

    const BLOCK: u64 = 4096;

    /// A cache of ten blocks. It has one entry of a block for each of these times of last use.
    fn filled(root: &Root, used: &[u64]) -> Location {
        for (index, &seconds) in used.iter().enumerate() {
            let entry = std::fs::File::options()
                .write(true)
                .open(root.write(&format!("00/{index:062x}.result"), b"x"));
            entry
                .unwrap()
                .set_modified(UNIX_EPOCH + Duration::from_secs(seconds))
                .unwrap();
        }
        Location {
            dir: root.path(""),
            files: root.path(""),
            limit: 10 * BLOCK,
            is_default: false,
        }
    }

    fn blocks_after_adding(location: &Location, blocks: u64) -> u64 {
        add(
            location,
            Totals {
                bytes: blocks * BLOCK,
                hits: 1,
                misses: 2,
            },
        )
        .unwrap();
        measure(location).bytes / BLOCK
    }

    #[test]
    fn a_cache_is_trimmed_only_when_full_and_no_further_than_needed() {
        let root = Root::new();
        let location = filled(&root, &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
        assert_eq!(
            (
                blocks_after_adding(&location, 0),
                blocks_after_adding(&location, 1)
            ),
            (10, 8)
        );
        assert!(
            !root.path(&format!("00/{:062x}.result", 1)).exists()
                && root.path(&format!("00/{:062x}.result", 2)).exists()
        );
        let Totals { hits, misses, .. } = measure(&location);
        assert_eq!((hits, misses), (2, 4));

        let root = Root::new();
        let location = filled(&root, &[5; 10]);
        assert_eq!(
            blocks_after_adding(&location, 1),
            8,
            "entries of one age are not all dropped"
        );
        for _ in 0..2 {
            clear(&location).unwrap();
        }
        assert_eq!(measure(&location).bytes, 0);
    }
}
