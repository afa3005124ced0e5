//! The progress of a build script that starts a process for each compile.
//!
//! Those processes share a folder. Whichever of them finds that a line is due shows it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use cuda_link_core::base::{files, lock};
use cuda_link_core::context::Variables;

use super::report::{FIRST, duration_text, is_off};
use super::unix::Terminal;

const INTERVAL: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_secs(1);

/// Its time is that of the first compile's start.
const STARTED: &str = "started";
/// Its time is that of the last line. Only the holder of its lock shows one.
const SHOWN: &str = "shown";
/// It has one byte for each finished compile.
const DONE: &str = "done";

/// One compile, which counts as done when this is dropped.
pub struct SharedProgress {
    dir: PathBuf,
}

impl SharedProgress {
    /// Shows lines until this process exits. Returns `None` if there is no terminal for them.
    pub fn start(
        env: &Variables,
        label: &'static str,
        dir: &Path,
        source: &Path,
        is_waiting: impl Fn() -> bool + Send + 'static,
    ) -> Option<SharedProgress> {
        if is_off(env) {
            return None;
        }
        let terminal = Terminal::of_cargo_above()?;
        let _ = File::create_new(dir.join(STARTED));
        let mut reporter = Reporter {
            terminal,
            label,
            dir: dir.to_owned(),
            package: env.cargo("CARGO_PKG_NAME").to_owned(),
            source: files::name(source),
        };
        let report = move || {
            loop {
                reporter.show_if_due(is_waiting());
                thread::sleep(POLL);
            }
        };
        thread::Builder::new().spawn(report).ok()?;
        Some(SharedProgress {
            dir: dir.to_owned(),
        })
    }
}

impl Drop for SharedProgress {
    fn drop(&mut self) {
        let path = self.dir.join(DONE);
        if let Ok(mut file) = File::options().append(true).create(true).open(path) {
            let _ = file.write_all(b".");
        }
    }
}

struct Reporter {
    terminal: Terminal,
    label: &'static str,
    dir: PathBuf,
    package: String,
    source: String,
}

impl Reporter {
    fn age(&self, name: &str) -> Option<Duration> {
        files::modified(&self.dir.join(name))?.elapsed().ok()
    }

    fn show_if_due(&mut self, is_waiting: bool) {
        let spent = self.age(STARTED).unwrap_or_default();
        if spent < FIRST || self.age(SHOWN).is_some_and(|age| age < INTERVAL) {
            return;
        }
        let Ok(shown) = lock::acquire(&self.dir.join(SHOWN), Duration::ZERO) else {
            return;
        };
        let _ = shown.set_modified(SystemTime::now());
        let done = self.dir.join(DONE).metadata().map_or(0, |file| file.len());
        let state = if is_waiting {
            "waiting for other compiles before"
        } else {
            "now"
        };
        self.terminal.insert(&format!(
            "{:>12} {}: {done} done in {}, {state} {}",
            self.label,
            self.package,
            duration_text(spent),
            self.source.escape_debug()
        ));
    }
}
