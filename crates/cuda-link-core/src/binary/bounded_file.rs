//! Reads parts of a binary on demand. Every read has a size limit, because the offsets and sizes
//! come from the file, which may be corrupt.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use object::{Pod, ReadCache, ReadRef};

use crate::base::files;

/// The largest table that is read. The largest real one, libtorch_cpu's exported names, is far
/// smaller.
const MAX_TABLE: u64 = 64 << 20;
/// The longest name or search path.
const MAX_STRING: u64 = 64 << 10;
/// Names are read in aligned pieces of this size.
const BLOCK: u64 = 512;
/// The most libraries that one binary may name.
pub(super) const MAX_NEEDED: usize = 4096;

/// A part of a file: its offset and its size.
pub(super) type Extent = (u64, u64);

pub(super) fn damaged(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

/// Converts an error of `object`, which does not say whether a table was cut short or too large.
pub(super) fn malformed(error: object::Error) -> io::Error {
    let limit = MAX_TABLE >> 20;
    damaged(&format!(
        "it is truncated or corrupt, or has a table over {limit} MiB: {error}"
    ))
}

fn truncated((): ()) -> io::Error {
    damaged("it is truncated or corrupt: part of it lies past the end of the file")
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub(super) struct BoundedFile {
    cache: ReadCache<File>,
    pub size: u64,
    /// How many more bytes may be read. This limits memory, since the cache keeps every read.
    budget: Cell<u64>,
}

impl<'a> ReadRef<'a> for &'a BoundedFile {
    fn len(self) -> Result<u64, ()> {
        Ok(self.size)
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        let left = self.budget.get().checked_sub(size).ok_or(())?;
        self.budget.set(left);
        if size > MAX_TABLE {
            return Err(());
        }
        self.cache.read_bytes_at(offset, size)
    }

    /// Replaces `ReadCache`'s search, which gives up at 4 KiB. Nix and Bazel write longer rpaths.
    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        // With aligned reads, neighbouring names come from one cached block.
        let start = range.start / BLOCK * BLOCK;
        let skipped = range.start - start;
        let available = range.end.min(self.size).saturating_sub(start);
        let search = |size: u64| {
            let block = self.read_bytes_at(start, size.min(available)).ok()?;
            let bytes = block.get(skipped as usize..)?;
            Some(&bytes[..bytes.iter().position(|&byte| byte == delimiter)?])
        };
        // Most names are short, so try small reads first.
        let sizes = [BLOCK, 4096, skipped + MAX_STRING];
        sizes.into_iter().find_map(search).ok_or(())
    }
}

impl BoundedFile {
    pub fn open(path: &Path) -> io::Result<BoundedFile> {
        let file = files::open(path)?;
        Ok(BoundedFile {
            size: file.metadata()?.len(),
            cache: ReadCache::new(file),
            budget: Cell::new(16 * MAX_TABLE),
        })
    }

    /// Returns the error for a file that is not in the `expected` format.
    pub fn unrecognised(&self, expected: &str) -> io::Error {
        let start = self.up_to(0, 32).unwrap_or_default();
        if start.starts_with(b"version https://git-lfs") {
            damaged("it is a git-lfs pointer; `git lfs pull` fetches the real file")
        } else {
            damaged(&format!("it is not {expected}"))
        }
    }

    /// Fails if the extent reaches past the end of the file. Reads nothing.
    pub fn require(&self, (offset, size): Extent) -> io::Result<()> {
        if size == 0 || offset.saturating_add(size) <= self.size {
            Ok(())
        } else {
            Err(truncated(()))
        }
    }

    /// Reads `size` bytes, or fewer at the end of the file.
    pub fn up_to(&self, offset: u64, size: u64) -> io::Result<&[u8]> {
        self.read_bytes_at(offset, size.min(self.size.saturating_sub(offset)))
            .map_err(truncated)
    }

    pub fn value<T: Pod>(&self, offset: u64) -> io::Result<&T> {
        self.read_at(offset).map_err(truncated)
    }

    /// Reads one item of the array at `start`.
    pub fn item<T: Pod>(&self, start: u64, index: u64) -> io::Result<&T> {
        self.value(start.saturating_add(index.saturating_mul(size_of::<T>() as u64)))
    }

    pub fn array<T: Pod>(&self, offset: u64, count: usize) -> io::Result<&[T]> {
        self.read_slice_at(offset, count).map_err(truncated)
    }

    /// Reads a NUL-terminated string.
    pub fn string(&self, offset: u64) -> io::Result<&[u8]> {
        self.read_bytes_at_until(offset..self.size, 0)
            .map_err(|()| damaged("it has a name that does not end"))
    }
}
