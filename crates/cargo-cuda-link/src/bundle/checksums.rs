//! Tells the files that are as `bundle` wrote them from those that have been changed since.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use cuda_link_core::base::files;

use crate::owner::BUNDLE_LIST;

/// Has a line for each file: its checksum, a space and its name.
pub(super) const CHECKSUMS: &str = ".cuda-link-checksums";

/// The line for the file at `path`, which the bundle calls `name`. It guards against accidents, and is quick on gigabytes.
pub(super) fn line(path: &Path, name: &Path) -> io::Result<String> {
    let (mut hasher, mut size) = (crc32fast::Hasher::new(), 0);
    if let Ok(target) = fs::read_link(path) {
        hasher.update(target.as_os_str().as_encoded_bytes());
    } else {
        let mut file = BufReader::with_capacity(1 << 20, files::open(path)?);
        while let piece @ [_, ..] = file.fill_buf()? {
            hasher.update(piece);
            let length = piece.len();
            size += length;
            file.consume(length);
        }
    }
    Ok(format!(
        "{size}-{:08x} {}",
        hasher.finalize(),
        name.display()
    ))
}

/// Those of the earlier bundle in one folder.
pub(super) struct Checksums<'a> {
    dir: &'a Path,
    lines: Option<BTreeSet<String>>,
}

impl<'a> Checksums<'a> {
    pub fn read(dir: &'a Path) -> Checksums<'a> {
        let text = files::read_text(&dir.join(CHECKSUMS)).ok();
        Checksums {
            dir,
            lines: text.map(|text| text.lines().map(String::from).collect()),
        }
    }

    /// The file's line, unless the file has been changed.
    pub fn verify(&self, name: &Path) -> io::Result<Option<String>> {
        let path = self.dir.join(name);
        let line = line(&path, name)?;
        let is_unchanged = match &self.lines {
            Some(lines) => lines.contains(&line),
            None => is_older_than(&path, &self.dir.join(BUNDLE_LIST))?,
        };
        Ok(is_unchanged.then_some(line))
    }
}

/// A bundle without checksums has only its list, which was written last.
fn is_older_than(path: &Path, list: &Path) -> io::Result<bool> {
    let (file, list) = (path.symlink_metadata()?, list.metadata()?);
    // A file that was moved here keeps its modification time, but not its change time. The clean-up after the list
    // changes that time too.
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        if file.ctime() > list.ctime() + 1 {
            return Ok(false);
        }
    }
    Ok(file.modified()? <= list.modified()?)
}
