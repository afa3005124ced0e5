//! A folder of files that are named by keys. A failure only costs a compile, so none is reported.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cuda_link_core::base::lock::{Lease, LeaseState};
use cuda_link_core::base::{digest, files, private};

use super::key::Key;
use super::location::Location;
use super::report::{Report, read_line};
use super::stats::{self, Totals};

pub(super) struct Store(pub Location);

/// Another process is compiling the same thing.
pub struct Busy;

/// Ties an entry's report and output to each other and to its key.
fn checksum(key: &str, report: &Report, output: &Path) -> io::Result<String> {
    Ok(Key::default()
        .field(key)
        .field(report.to_bytes())
        .field(digest::of_file(output)?)
        .finish())
}

impl Store {
    fn path(&self, key: &str, extension: &str) -> PathBuf {
        self.0
            .files
            .join(&key[..2])
            .join(format!("{}.{extension}", &key[2..]))
    }

    /// Opens a file, and marks it as recently used.
    fn open(&self, key: &str, extension: &str) -> io::Result<File> {
        let path = self.path(key, extension);
        let file = files::open(&path)?;
        if let Ok(writable) = File::options().write(true).open(path) {
            let _ = writable.set_modified(SystemTime::now());
        }
        Ok(file)
    }

    /// Writes a file whole or not at all. Skips one that is larger than 90% of the size limit.
    fn write(&self, path: &Path, size: u64, contents: &mut dyn Read) -> io::Result<()> {
        let bytes = stats::size_on_disk(size);
        if bytes > self.0.limit / 10 * 9 {
            return Ok(());
        }
        private::create(files::parent(path))?;
        stats::add(
            &self.0,
            Totals {
                bytes,
                ..Totals::default()
            },
        )?;
        // The name starts with the key, so that trimming finds what a killed writer has left.
        let mut partial = tempfile::NamedTempFile::with_prefix_in(
            format!(".{}.", files::name(path)),
            files::parent(path),
        )?;
        io::copy(contents, &mut partial)?;
        files::rename(&partial.into_temp_path(), path)
    }

    /// Returns an empty text if there is none.
    pub fn read_text(&self, key: &str, extension: &str) -> String {
        self.open(key, extension)
            .and_then(io::read_to_string)
            .unwrap_or_default()
    }

    pub fn write_text(&self, key: &str, extension: &str, text: &str) {
        let _ = self.write(
            &self.path(key, extension),
            text.len() as u64,
            &mut text.as_bytes(),
        );
    }

    /// Copies a result's output into the file `copy`. Fails if it is missing or damaged.
    pub fn read_result(&self, key: &str, copy: &Path) -> io::Result<Report> {
        let mut entry = BufReader::new(self.open(key, "result")?);
        let stored_checksum = read_line(&mut entry)?;
        let report = Report::read(&mut entry)?;
        io::copy(&mut entry, &mut File::create(copy)?)?;
        if checksum(key, &report, copy)? != stored_checksum {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(report)
    }

    pub fn write_result(&self, key: &str, report: &Report, output: &Path) -> io::Result<()> {
        let header = [
            checksum(key, report, output)?.as_bytes(),
            b"\n",
            &report.to_bytes(),
        ]
        .concat();
        let file = files::open(output)?;
        let size = header.len() as u64 + file.metadata()?.len();
        self.write(&self.path(key, "result"), size, &mut header.chain(file))
    }

    /// Takes the sole right to compile what has this key. Returns `None` if its holder is suspended
    /// or the lock cannot be made, and both processes then compile.
    pub fn lease(&self, key: &str) -> Result<Option<Lease>, Busy> {
        let path = self.path(key, "lock");
        match private::create(files::parent(&path)).and_then(|()| Lease::take(&path)) {
            Ok(lease) => Ok(Some(lease)),
            Err(error) if error.kind() != io::ErrorKind::TimedOut => Ok(None),
            Err(_) if Lease::state(&path) == LeaseState::Expired => Ok(None),
            Err(_) => Err(Busy),
        }
    }
}
