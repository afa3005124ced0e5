//! What the compilers of one run of a build script share: cargo's limit on jobs, and the
//! progress on its terminal.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use cuda_link_compile::engine::{Engine, scratch};
use cuda_link_compile::limits;
use cuda_link_compile::progress::SharedProgress;
use cuda_link_core::base::{digest, files, lock, private};
use cuda_link_core::context::Context;
use cuda_link_core::package::cargo_layout;

const POLL: Duration = Duration::from_millis(50);
/// The name of each run's folder starts with this.
const PREFIX: &str = "run-";
/// No compile takes this long, so an older folder is in use no more.
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

/// Makes the wrappers' folder among the temporary files, where nvcc itself would work.
pub(super) fn work_dir() -> io::Result<PathBuf> {
    let temp_dir = std::path::absolute(std::env::temp_dir())?;
    let dir = temp_dir.join(format!("cuda-link-nvcc-{}", private::user()));
    private::ensure_dir(&dir)?;
    Ok(dir)
}

/// One compile's part in the run, until this is dropped.
pub(super) struct ScriptRun {
    _job: File,
    _progress: Option<SharedProgress>,
}

impl ScriptRun {
    /// Waits until fewer compiles of this run are under way than cargo has jobs. Returns `None`
    /// outside a build script.
    pub fn join(
        context: &Context,
        label: &'static str,
        work_dir: &Path,
        source: &Path,
        engine: Arc<Engine>,
    ) -> Option<ScriptRun> {
        remove_old_folders(work_dir);
        let jobs = limits::jobs_of_cargo(&context.env)?;
        let out_dir = context.machine.out_dir().ok()?;
        let id = digest::short(&(out_dir, cargo_layout::script_start(out_dir)));
        let dir = work_dir.join(format!("{PREFIX}{id}"));
        fs::create_dir_all(&dir).ok()?;
        let (number, job) = take_job(&dir, jobs)?;
        // Cargo gives every build script one job, and so do we.
        if number == 0 && limits::jobs(&context.env) == Ok(None) {
            engine.limit_wait_for_core();
        }
        let is_waiting = move || engine.is_waiting_for_others();
        Some(ScriptRun {
            _job: job,
            _progress: SharedProgress::start(&context.env, label, &dir, source, is_waiting),
        })
    }
}

/// Locks one of `jobs` files, and also returns its number. Returns `None` if they cannot be made.
fn take_job(dir: &Path, jobs: usize) -> Option<(usize, File)> {
    loop {
        for number in 0..jobs {
            match lock::acquire(&dir.join(format!("job-{number}")), Duration::ZERO) {
                Err(error) if error.kind() == io::ErrorKind::TimedOut => {}
                locked => return Some((number, locked.ok()?)),
            }
        }
        thread::sleep(POLL);
    }
}

/// Nothing marks the end of a run, and a compile that is killed leaves its scratch folder.
fn remove_old_folders(work_dir: &Path) {
    for dir in files::list(work_dir) {
        let name = files::name(&dir);
        let age = files::modified(&dir).and_then(|time| time.elapsed().ok());
        if (name.starts_with(PREFIX) || name.starts_with(scratch::PREFIX)) && age > Some(MAX_AGE) {
            let _ = fs::remove_dir_all(dir);
        }
    }
}
