//! Brings a set of objects up to date.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::cache::Cache;
use super::schedule::{self, Ended};
use super::scratch::Scratch;
use super::sources;
use super::toolchain::{COMPILE_TIMEOUT, Compiler, Unit};
use crate::base::{Faults, Finding, Result, digest, files};
use crate::context::Context;

/// A unit that has to be compiled.
struct Job<'a> {
    unit: &'a Unit,
    object: PathBuf,
    key: String,
    took_before: Option<Duration>,
}

fn object_name(unit: &Unit) -> String {
    let stem = files::name(&unit.source.with_extension("")).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{stem:.40}-{}.o", digest::short(&(&unit.source, &unit.architecture)))
}

/// The units' objects, in `dir`.
pub(super) fn all(context: &Context, compiler: &Compiler, units: &[Unit], dir: &Path) -> Result<Vec<PathBuf>, Faults> {
    let Context { env, machine, journal, .. } = context;
    compiler.parts.iter().for_each(|part| journal.watch(part));
    let identity = compiler.identity(env);
    let mut cache = Cache::new(vec![machine.package_dir.clone(), machine.out_dir()?.to_owned()]);
    let mut jobs = Vec::new();
    for unit in units {
        let (object, key) = (dir.join(object_name(unit)), digest::of(&(&identity, &unit.source, &unit.args)));
        let previous = cache.look_up(&object, &key);
        if !previous.is_fresh {
            jobs.push(Job { unit, object, key, took_before: previous.took });
        }
    }
    journal.note(format!("kernels: {} of {} to compile", jobs.len(), units.len()));
    // The slowest file goes first, so that it does not run alone at the end.
    jobs.sort_by_key(|job| Reverse((job.took_before, fs::metadata(&job.unit.source).map_or(0, |file| file.len()))));
    let outcome = if jobs.is_empty() { Ok(()) } else { run(context, compiler, &jobs, dir, &mut cache) };
    cache.inputs().iter().for_each(|input| sources::watch(machine, journal, input.as_ref()));
    outcome?;
    Ok(units.iter().map(|unit| dir.join(object_name(unit))).collect())
}

fn run(context: &Context, compiler: &Compiler, jobs: &[Job<'_>], dir: &Path, cache: &mut Cache) -> Result<(), Faults> {
    let scratch = Scratch::new(&context.machine, dir)?;
    let limit = context.env.cargo("NUM_JOBS").parse().unwrap_or(1_usize);
    // With fewer files than cores, the spare cores compile one file's architectures side by side.
    let useful = jobs.iter().map(|job| job.unit.threads).min().unwrap_or(1).min(limit / jobs.len());
    let (spare, _tokens) = schedule::spare_threads(useful.saturating_sub(1) * jobs.len());
    let mut commands = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        let mut command = compiler.command(&context.tools, job.unit.launcher.as_ref());
        command.current_dir(&context.machine.package_dir).args(&job.unit.args);
        command.args((spare >= jobs.len()).then(|| format!("--threads={}", 1 + spare / jobs.len())));
        command.arg(scratch.source(&context.machine, index, &job.unit.source)?);
        command.arg("-o").arg(scratch.file(index, "o")).args(["-MD", "-MF"]).arg(scratch.file(index, "d"));
        context.journal.note(format!("kernels: {:?} {:?}", command.get_program(), Vec::from_iter(command.get_args())));
        commands.push(command);
    }
    let mut faults = Vec::new();
    schedule::run(commands, limit, context.tools.timeout(COMPILE_TIMEOUT), &mut |ended| {
        let Ended { index, started, outcome } = ended;
        let Job { unit, object, key, .. } = &jobs[index];
        let stored = compiler.judge(&context.journal, &unit.source, outcome).and_then(|()| {
            let store = |inputs: Vec<_>| cache.store(&scratch.file(index, "o"), object, key, &inputs, started);
            scratch.inputs(&context.machine, index).and_then(store).map_err(|error| Finding::unwritable(object, &error))
        });
        faults.extend(stored.err());
        faults.is_empty()
    });
    context.journal.admit(faults)
}
