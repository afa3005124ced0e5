//! The shared cache's files. Whatever goes wrong with them only costs a compile, so no error leaves this file.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cuda_link_core::base::lock::{Lease, LeaseState};
use cuda_link_core::base::{Code, Finding, Result, digest, files, private};
use cuda_link_core::context::{Journal, Machine, Variables};

use super::ledger::{self, Totals};
use super::location::Location;
use super::receipt::Notes;

/// The longest line of an entry's header, which holds a compiler's warnings.
const MAX_LINE: u64 = 64 << 20;

pub(super) struct Store(Location);

/// Another build is compiling the same command.
pub(super) struct Busy;

/// Ties an entry's parts to each other and to its key.
fn seal(key: &str, notes: &str, object: &Path) -> io::Result<String> {
    Ok(digest::of(&(key, notes, digest::of_file(object)?)))
}

impl Store {
    pub fn open(env: &Variables, machine: &Machine, journal: &Journal) -> Result<Option<Store>> {
        let Some(location) = Location::find(env, machine)? else {
            journal.note("cache: off".to_owned());
            return Ok(None);
        };
        let dir = location.dir.display();
        let Err(error) = location.prepare() else {
            journal.note(format!("cache: {dir}"));
            return Ok(Some(Store(location)));
        };
        journal.note(format!("cache: {dir} is not used: {error}"));
        if !location.is_default {
            let finding = Finding::warning(Code::Io, format!("the cache in {dir} is not used"))
                .why(error.to_string());
            journal.warn(finding.fix("set CUDA_LINK_CACHE to a folder of your own, or to off"));
        }
        Ok(None)
    }

    fn path(&self, key: &str, extension: &str) -> PathBuf {
        self.0
            .files
            .join(&key[..2])
            .join(format!("{}.{extension}", &key[2..]))
    }

    /// Opens a file, and marks it as used.
    fn used(&self, path: &Path) -> io::Result<File> {
        let file = files::open(path)?;
        let _ = File::options()
            .write(true)
            .open(path)
            .and_then(|own| own.set_modified(SystemTime::now()));
        Ok(file)
    }

    /// Writes a file whole or not at all. One that would crowd out all others is not kept.
    fn publish(&self, path: &Path, size: u64, contents: &mut dyn Read) -> io::Result<()> {
        if ledger::blocks(size) > self.0.limit / 10 * 9 {
            return Ok(());
        }
        private::create(files::parent(path))?;
        ledger::add(
            &self.0,
            Totals {
                bytes: ledger::blocks(size),
                ..Totals::default()
            },
        )?;
        let partial = files::temporary(path);
        let written = File::create(&partial)
            .and_then(|mut file| io::copy(contents, &mut file).and(file.flush()));
        written
            .and_then(|()| files::rename(&partial, path))
            .inspect_err(|_| drop(fs::remove_file(&partial)))
    }

    pub fn read_text(&self, key: &str, extension: &str) -> String {
        let path = self.path(key, extension);
        self.used(&path)
            .and_then(|_| files::read_text(&path))
            .unwrap_or_default()
    }

    pub fn write_text(&self, key: &str, extension: &str, text: &str) {
        let _ = self.publish(
            &self.path(key, extension),
            text.len() as u64,
            &mut text.as_bytes(),
        );
    }

    /// Copies a result to `copy`, if it is there and whole.
    pub fn fetch(&self, key: &str, copy: &Path) -> Option<Notes> {
        let mut entry = BufReader::new(self.used(&self.path(key, "result")).ok()?);
        let mut line = || (&mut entry).take(MAX_LINE).lines().next()?.ok();
        let (sealed, notes) = (line()?, line()?);
        let copied = File::create(copy).and_then(|mut file| io::copy(&mut entry, &mut file));
        let is_whole = copied
            .and_then(|_| seal(key, &notes, copy))
            .is_ok_and(|own| own == sealed);
        if !is_whole {
            let _ = fs::remove_file(copy);
        }
        Notes::parse(&notes).filter(|_| is_whole)
    }

    pub fn put(&self, key: &str, object: &Path, notes: &Notes) {
        let put = || {
            let (notes, file) = (notes.line(), files::open(object)?);
            let header = format!("{}\n{notes}\n", seal(key, &notes, object)?);
            let size = header.len() as u64 + file.metadata()?.len();
            self.publish(
                &self.path(key, "result"),
                size,
                &mut header.as_bytes().chain(file),
            )
        };
        let _ = put();
    }

    /// Takes the lease on compiling one command. There is none to take if its holder is suspended, or if the file
    /// cannot be made. Both builds then compile.
    pub fn lease(&self, key: &str) -> Result<Option<Lease>, Busy> {
        let path = self.path(key, "lock");
        match private::create(files::parent(&path)).and_then(|()| Lease::take(&path)) {
            Ok(lease) => Ok(Some(lease)),
            Err(error)
                if error.kind() == io::ErrorKind::TimedOut
                    && Lease::state(&path) != LeaseState::Expired =>
            {
                Err(Busy)
            }
            Err(_) => Ok(None),
        }
    }

    /// Also applies a limit that has been lowered.
    pub fn count(&self, hits: u64, misses: u64) {
        let _ = ledger::add(
            &self.0,
            Totals {
                bytes: 0,
                hits,
                misses,
            },
        );
    }
}
