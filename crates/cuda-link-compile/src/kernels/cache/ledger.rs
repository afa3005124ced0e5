//! The shared cache's size and counts. Keeping a total means that its files are listed only when it is full.

use std::fs::{self, DirEntry};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use cuda_link_core::base::{files, lock, text};

use super::location::Location;

const NAME: &str = "ledger";
/// How long to wait for another build, which holds the ledger for longer only while it trims.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub bytes: u64,
    pub hits: u64,
    pub misses: u64,
}

/// What a file takes on the disk.
pub(super) fn blocks(size: u64) -> u64 {
    size.max(1).next_multiple_of(4096)
}

/// Whether the store gives its files such a name: the rest of a key, as it stands or as a temporary file has it.
fn is_entry_name(name: &str) -> bool {
    let key = name
        .trim_start_matches('.')
        .split('.')
        .next()
        .unwrap_or_default();
    key.len() == 62 && key.bytes().all(|c| c.is_ascii_hexdigit())
}

/// Every file that we wrote, with its last use and its size. The folders have two hexadecimal digits for a name.
fn entries(dir: &Path) -> impl Iterator<Item = (DirEntry, SystemTime, u64)> {
    let shards = files::matching(dir, "[0-9a-f][0-9a-f]")
        .into_iter()
        .filter(|shard| !shard.is_symlink());
    let listed = shards.flat_map(|shard| fs::read_dir(shard).into_iter().flatten().flatten());
    listed
        .filter(|entry| is_entry_name(&entry.file_name().to_string_lossy()))
        .filter_map(|entry| {
            let file = entry.metadata().ok()?;
            Some((entry, file.modified().ok()?, blocks(file.len())))
        })
}

fn parse(text: &str) -> Option<Totals> {
    let [bytes, hits, misses] = text::numbers(text)
        .try_into()
        .ok()
        .filter(|_| text.ends_with('\n'))?;
    Some(Totals {
        bytes,
        hits,
        misses,
    })
}

/// The counts as recorded, and the size as it really is.
pub fn measure(location: &Location) -> Totals {
    let recorded = files::read_text(&location.files.join(NAME))
        .ok()
        .and_then(|text| parse(&text));
    Totals {
        bytes: entries(&location.files).map(|(.., size)| size).sum(),
        ..recorded.unwrap_or_default()
    }
}

/// A build that is running meanwhile only loses what it has stored so far.
pub fn clear(location: &Location) -> io::Result<()> {
    let is_gone = |error: io::Error| {
        if error.kind() == io::ErrorKind::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    };
    entries(&location.files)
        .try_for_each(|(entry, ..)| fs::remove_file(entry.path()).or_else(is_gone))?;
    fs::remove_file(location.files.join(NAME)).or_else(is_gone)
}

/// Adds to the totals, and makes room. Bytes are added before they are written, so a killed writer errs upward.
pub fn add(location: &Location, added: Totals) -> io::Result<()> {
    let mut file = lock::acquire(&location.files.join(NAME), PATIENCE)?;
    let mut bytes = Vec::new();
    (&file).take(256).read_to_end(&mut bytes)?;
    let mut totals = parse(&String::from_utf8_lossy(&bytes)).unwrap_or_else(|| measure(location));
    if totals.bytes.saturating_add(added.bytes) > location.limit {
        // Some slack, so that not every write lists the files.
        totals.bytes = trim(
            &location.files,
            (location.limit / 10 * 9).saturating_sub(added.bytes),
        );
    }
    let sums = [
        (totals.bytes, added.bytes),
        (totals.hits, added.hits),
        (totals.misses, added.misses),
    ];
    let [bytes, hits, misses] = sums.map(|(total, added)| total.saturating_add(added));
    let line = format!("bytes {bytes} hits {hits} misses {misses}\n");
    file.rewind()?;
    file.write_all(line.as_bytes())?;
    file.set_len(line.len() as u64)
}

/// Drops the least recently used files until `allowed` bytes are left, and returns how many are.
fn trim(dir: &Path, allowed: u64) -> u64 {
    // Two passes, since holding every name would take far more memory.
    let mut ages: Vec<_> = entries(dir).map(|(_, used, size)| (used, size)).collect();
    ages.sort_unstable();
    let mut left: u64 = ages.iter().map(|(_, size)| size).sum();
    let (mut excess, mut last_dropped) = (left.saturating_sub(allowed), None);
    for (used, size) in ages {
        if excess == 0 {
            break;
        }
        (excess, last_dropped) = (excess.saturating_sub(size), Some(used));
    }
    for (entry, used, size) in entries(dir) {
        let is_dropped =
            Some(used) < last_dropped || (Some(used) == last_dropped && left > allowed);
        if is_dropped && fs::remove_file(entry.path()).is_ok() {
            left = left.saturating_sub(size);
        }
    }
    left
}
