//! A file for `object`'s readers, with limits: its offsets and sizes come from the untrusted file itself.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use object::{Pod, ReadCache, ReadRef};

use crate::base::files;

/// The largest table that is read. libtorch_cpu's exported names, the largest real one, take a fraction of it.
const MAX_TABLE: u64 = 64 << 20;
/// The longest name or search path.
const MAX_STRING: u64 = 64 << 10;
/// Names are read in aligned pieces of this size.
const BLOCK: u64 = 512;
/// The most libraries that one binary may name.
pub(super) const MAX_NEEDED: usize = 4096;

pub(super) fn damaged(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

/// `object` does not say whether a table was cut short or was over our limit.
pub(super) fn malformed(error: object::Error) -> io::Error {
    damaged(&format!(
        "it is truncated or corrupt, or has a table over {} MiB: {error}",
        MAX_TABLE >> 20
    ))
}

fn truncated((): ()) -> io::Error {
    damaged("it is truncated or corrupt: part of it lies past the end of the file")
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub(super) struct Source {
    cache: ReadCache<File>,
    pub size: u64,
    /// The cache keeps all that it reads, so the reads together have a limit too.
    budget: Cell<u64>,
}

impl<'a> ReadRef<'a> for &'a Source {
    fn len(self) -> Result<u64, ()> {
        Ok(self.size)
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        self.budget
            .set(self.budget.get().checked_sub(size).ok_or(())?);
        if size > MAX_TABLE {
            Err(())
        } else {
            self.cache.read_bytes_at(offset, size)
        }
    }

    /// The cache's own search gives up at 4 KiB, and Nix and Bazel write longer rpaths. Most names are short.
    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        // Names that lie side by side then come from one read.
        let (start, end) = (range.start / BLOCK * BLOCK, range.end.min(self.size));
        let within = |size: u64| {
            let block = self
                .read_bytes_at(start, size.min(end.saturating_sub(start)))
                .ok()?;
            let bytes = block.get((range.start - start) as usize..)?;
            Some(&bytes[..bytes.iter().position(|&byte| byte == delimiter)?])
        };
        [BLOCK, 4096, range.start - start + MAX_STRING]
            .into_iter()
            .find_map(within)
            .ok_or(())
    }
}

impl Source {
    pub fn open(path: &Path) -> io::Result<Source> {
        let file = files::open(path)?;
        Ok(Source {
            size: file.metadata()?.len(),
            cache: ReadCache::new(file),
            budget: Cell::new(16 * MAX_TABLE),
        })
    }

    /// Says what the file is, when it is not what was `expected`.
    pub fn unrecognised(&self, expected: &str) -> io::Error {
        if self
            .up_to(0, 32)
            .is_ok_and(|start| start.starts_with(b"version https://git-lfs"))
        {
            damaged("it is a git-lfs pointer; `git lfs pull` fetches the real file")
        } else {
            damaged(&format!("it is not {expected}"))
        }
    }

    /// Checks that a part of the file is there, without reading it.
    pub fn require(&self, (offset, size): (u64, u64)) -> io::Result<()> {
        if size == 0 || offset.saturating_add(size) <= self.size {
            Ok(())
        } else {
            Err(truncated(()))
        }
    }

    /// `size` bytes, or as many as there are.
    pub fn up_to(&self, offset: u64, size: u64) -> io::Result<&[u8]> {
        self.read_bytes_at(offset, size.min(self.size.saturating_sub(offset)))
            .map_err(truncated)
    }

    pub fn value<T: Pod>(&self, offset: u64) -> io::Result<&T> {
        self.read_at(offset).map_err(truncated)
    }

    /// One item of the array at `start`.
    pub fn item<T: Pod>(&self, start: u64, index: u64) -> io::Result<&T> {
        self.value(start.saturating_add(index.saturating_mul(size_of::<T>() as u64)))
    }

    pub fn array<T: Pod>(&self, offset: u64, count: usize) -> io::Result<&[T]> {
        self.read_slice_at(offset, count).map_err(truncated)
    }

    pub fn string(&self, offset: u64) -> io::Result<&[u8]> {
        self.read_bytes_at_until(offset..self.size, 0)
            .map_err(|()| damaged("it has a name that does not end"))
    }
}
