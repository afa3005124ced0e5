//! Detects files in a bundle that have been changed since `bundle` wrote them.
//!
//! The checksum is CRC-32: it only has to catch accidents, and must be fast on gigabytes.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use cuda_link_core::base::files;

use crate::owner::BUNDLE_LIST;

/// The file in a bundle that has a line `SIZE-CRC NAME` for each other file.
pub(super) const CHECKSUMS: &str = ".cuda-link-checksums";

/// Returns the line for the file at `path`, which is `name` in the bundle. For a symlink, the
/// checksum is of the link's target path.
pub(super) fn line(path: &Path, name: &Path) -> io::Result<String> {
    let mut hasher = crc32fast::Hasher::new();
    let mut size = 0;
    if let Ok(target) = fs::read_link(path) {
        hasher.update(target.as_os_str().as_encoded_bytes());
    } else {
        let mut file = BufReader::with_capacity(1 << 20, files::open(path)?);
        while !file.fill_buf()?.is_empty() {
            let length = file.buffer().len();
            hasher.update(file.buffer());
            size += length;
            file.consume(length);
        }
    }
    let crc = hasher.finalize();
    Ok(format!("{size}-{crc:08x} {}", name.display()))
}

/// The checksums of the bundle in one folder.
pub(super) struct Checksums<'a> {
    dir: &'a Path,
    /// `None` for a bundle from a release that wrote no checksums.
    lines: Option<BTreeSet<String>>,
}

impl<'a> Checksums<'a> {
    pub fn read(dir: &'a Path) -> Checksums<'a> {
        let text = files::read_text(&dir.join(CHECKSUMS)).ok();
        let lines = text.map(|text| text.lines().map(String::from).collect());
        Checksums { dir, lines }
    }

    /// Returns the file's line, or `None` if the file has been changed.
    pub fn verify(&self, name: &Path) -> io::Result<Option<String>> {
        let path = self.dir.join(name);
        let line = line(&path, name)?;
        let is_unchanged = match &self.lines {
            Some(lines) => lines.contains(&line),
            // The list was written last, so a file that is newer has been changed.
            None => is_older_than(&path, &self.dir.join(BUNDLE_LIST))?,
        };
        Ok(is_unchanged.then_some(line))
    }
}

fn is_older_than(path: &Path, list: &Path) -> io::Result<bool> {
    let (file, list) = (path.symlink_metadata()?, list.metadata()?);
    // A file that was moved here keeps its mtime, but gets a new ctime. Allow one second, since
    // removing the staging folder's hard links after the list was written also changes the ctime.
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        if file.ctime() > list.ctime() + 1 {
            return Ok(false);
        }
    }
    Ok(file.modified()? <= list.modified()?)
}
