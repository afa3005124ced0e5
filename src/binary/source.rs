//! Bounded reads at offsets that come from an untrusted file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use object::pod::{self, Pod};

use crate::files;

/// The largest table that is read. libtorch_cpu's exported names, the largest real one, take a fraction of it.
const MAX_TABLE: u64 = 64 << 20;
/// The longest name or search path.
pub(super) const MAX_STRING: u64 = 64 << 10;
/// The most libraries that one binary may name.
pub(super) const MAX_NEEDED: usize = 4096;

pub(super) fn damaged(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

/// Says what a file is, when it is not what was `expected`.
pub(super) fn unrecognised(start: &[u8], expected: &str) -> io::Error {
    if start.starts_with(b"version https://git-lfs") {
        damaged("it is a git-lfs pointer; `git lfs pull` fetches the real file")
    } else {
        damaged(&format!("it is not {expected}"))
    }
}

pub(super) struct Source {
    file: File,
    pub len: u64,
}

impl Source {
    pub fn open(path: &Path) -> io::Result<Source> {
        let file = files::open(path)?;
        Ok(Source { len: file.metadata()?.len(), file })
    }

    pub fn require(&self, offset: u64, size: u64) -> io::Result<()> {
        match offset.checked_add(size) {
            Some(end) if end <= self.len || size == 0 => Ok(()),
            _ => Err(damaged("it is truncated or corrupt: part of it lies past the end of the file")),
        }
    }

    pub fn bytes(&self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        self.require(offset, size)?;
        if size > MAX_TABLE {
            return Err(damaged(&format!("it has a table larger than the limit of {} MiB", MAX_TABLE >> 20)));
        }
        let mut bytes = vec![0; size as usize];
        (&self.file).seek(SeekFrom::Start(offset))?;
        (&self.file).read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Like [`Source::bytes`], but stops at the end of the file.
    pub fn up_to(&self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        self.bytes(offset, size.min(self.len.saturating_sub(offset)))
    }

    pub fn value<T: Pod>(&self, offset: u64) -> io::Result<T> {
        value_in(&self.bytes(offset, size_of::<T>() as u64)?, 0)
    }

    pub fn array<T: Pod>(&self, offset: u64, count: u64) -> io::Result<Vec<T>> {
        let bytes = self.bytes(offset, count.saturating_mul(size_of::<T>() as u64))?;
        pod::slice_from_all_bytes(&bytes).map(<[T]>::to_vec).map_err(|()| damaged("it has a malformed table"))
    }

    pub fn string(&self, offset: u64) -> io::Result<String> {
        for size in [256, MAX_STRING] {
            if let Ok(text) = string_in(&self.up_to(offset, size)?, 0) {
                return Ok(String::from_utf8_lossy(text).into_owned());
            }
        }
        Err(damaged("it has a name that does not end"))
    }
}

pub(super) fn value_in<T: Pod>(bytes: &[u8], offset: usize) -> io::Result<T> {
    let value = bytes.get(offset..).and_then(|rest| pod::from_bytes::<T>(rest).ok());
    value.map(|(value, _)| *value).ok_or_else(|| damaged("it has a malformed table"))
}

pub(super) fn string_in(bytes: &[u8], offset: usize) -> io::Result<&[u8]> {
    let rest = bytes.get(offset..).map(|rest| &rest[..rest.len().min(MAX_STRING as usize)]);
    let text = rest.and_then(|rest| std::ffi::CStr::from_bytes_until_nul(rest).ok());
    text.map(std::ffi::CStr::to_bytes).ok_or_else(|| damaged("it has a name that does not end"))
}

pub(super) fn text_in(bytes: &[u8], offset: usize) -> io::Result<String> {
    Ok(String::from_utf8_lossy(string_in(bytes, offset)?).into_owned())
}
