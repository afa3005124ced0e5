//! Recognises what the build script itself writes outside `OUT_DIR`. Watching that would rerun it at every build.
//!
//! A path counts as the script's once two runs in a row have changed its time and left the same contents. One run is no
//! proof, since the user may have saved the file just then. For the same reason, changes during our calls never count.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use crate::base::{digest, files};
use crate::package::cargo_layout;

/// A file's time may lag the clock by this much.
const TICK: Duration = Duration::from_millis(20);

static OUTPUTS: Mutex<ScriptOutputs> = Mutex::new(ScriptOutputs {
    record: None,
    started: None,
    our_calls: Vec::new(),
    last_run: BTreeMap::new(),
    this_run: BTreeMap::new(),
});

pub(super) struct ScriptOutputs {
    /// The file that carries `this_run` over to the next run.
    record: Option<PathBuf>,
    started: Option<SystemTime>,
    our_calls: Vec<Range<SystemTime>>,
    /// The paths that changed while the script's own code ran, with the digests of their contents.
    last_run: BTreeMap<PathBuf, String>,
    this_run: BTreeMap<PathBuf, String>,
}

impl ScriptOutputs {
    pub fn lock(out_dir: &Path) -> MutexGuard<'static, ScriptOutputs> {
        let mut outputs = OUTPUTS.lock().unwrap_or_else(PoisonError::into_inner);
        if outputs.record.is_none() {
            let record = out_dir.join("cuda-link").join("script-outputs");
            let text = files::read_text(&record).unwrap_or_default();
            let entries = text.lines().filter_map(|line| line.split_once(' '));
            outputs.last_run = entries.map(|(digest, path)| (path.into(), digest.to_owned())).collect();
            outputs.started = cargo_layout::script_start(out_dir);
            outputs.record = Some(record);
        }
        outputs
    }

    pub fn end_call(&mut self, started: SystemTime) {
        self.our_calls.push(started..SystemTime::now() - TICK);
    }

    pub fn includes(&mut self, path: &Path) -> bool {
        let (Some(started), Some(modified)) = (self.started, files::modified(path)) else { return false };
        if modified < started || self.our_calls.iter().any(|call| call.contains(&modified)) {
            return false;
        }
        let contents = if path.is_dir() {
            let entries = files::list(path);
            // A file that this run has made is not watched yet, but the next run has to know of it.
            for file in entries.iter().filter(|entry| entry.is_file()) {
                self.includes(file);
            }
            digest::of(&entries)
        } else {
            digest::of_bytes(&fs::read(path).unwrap_or_default())
        };
        let is_repeated = self.last_run.get(path) == Some(&contents);
        self.this_run.insert(path.to_owned(), contents);
        is_repeated
    }

    pub fn lie_below(&self, dir: &Path) -> bool {
        self.last_run.keys().any(|path| path.starts_with(dir))
    }

    /// Without the record the script only runs once more.
    pub fn save(&self) {
        if let Some(record) = &self.record {
            let lines = self.this_run.iter().map(|(path, digest)| format!("{digest} {}\n", path.display()));
            let _ = files::write(record, String::from_iter(lines).as_bytes());
        }
    }
}
