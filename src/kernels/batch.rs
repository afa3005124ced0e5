//! Runs the compiles of one call on several threads, and tells the user how they go.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{fs, thread};

use cuda_link_compile::engine::schedule::spare_cores;
use cuda_link_compile::engine::{Compile, Engine, Error, Lookup, Origin, Outcome, Request};
use cuda_link_compile::limits;
use cuda_link_compile::progress::Progress;
use cuda_link_compile::sync::lock;
use cuda_link_core::base::watchdog::Watchdog;
use cuda_link_core::base::{Code, Faults, Finding, Os, Result, files};
use cuda_link_core::context::{Context, Variables};
use cuda_link_core::plan::console;

use super::spec::Spec;
use super::toolchain::{Diagnostics, Options, Toolchain};

/// How often to update the progress, and to look whether another build has finished a file.
const POLL: Duration = Duration::from_millis(100);

/// One output of one source.
pub(crate) struct Unit<'a> {
    pub source: &'a Path,
    pub options: &'a Options,
    /// Which of the source's cubins this is. Every other output holds all architectures.
    pub architecture: Option<String>,
    pub object: PathBuf,
}

/// The limits on compilers at once, and on their memory together.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub jobs: usize,
    /// In bytes. Without it, what is available counts.
    pub memory: Option<u64>,
}

impl Limits {
    pub fn read(env: &Variables, spec: &Spec) -> Result<Limits> {
        if spec.jobs == Some(0) {
            return Err(
                Finding::fault(Code::BadValue, "0 was given to Kernels::jobs")
                    .fix("give it 1 or more"),
            );
        }
        let asked = limits::jobs(env)?.or(spec.jobs).unwrap_or(usize::MAX);
        Ok(Limits {
            jobs: asked.min(limits::jobs_of_cargo(env).unwrap_or(1)),
            memory: limits::memory(env)?,
        })
    }
}

/// What a thread tells the main one. Units are known by their positions.
enum Event {
    Ended(usize, Result<Outcome, Error>),
    /// Another build is compiling the file that the thread took.
    Busy,
}

/// Puts the object of each unit in place. `compiles` has one entry for each unit.
pub(super) fn run(
    context: &Context,
    toolchain: &Toolchain,
    engine: &Engine,
    units: &[Unit<'_>],
    compiles: Vec<Compile>,
    limits: Limits,
    dir: &Path,
) -> Result<(), Faults> {
    let explain = |error| fault_for(context, toolchain.diagnostics(), dir, error);
    let requests = compiles.into_iter().map(|compile| engine.request(compile));
    let requests = &requests.collect::<Result<Vec<_>, _>>().map_err(explain)?;
    let batch = Batch {
        context,
        toolchain,
        engine,
        units,
        requests,
    };

    let mut missed = Vec::new();
    for (index, lookup) in engine
        .look_up_all(requests)
        .map_err(explain)?
        .into_iter()
        .enumerate()
    {
        match lookup {
            Lookup::Hit(outcome) => batch.show(index, &outcome, None),
            Lookup::Miss(reason) => {
                context
                    .journal
                    .note(format!("cache: {} missed: {reason}", batch.name(index)));
                missed.push(index);
            }
        }
    }
    context.journal.note(format!(
        "kernels: {} of {} to compile",
        missed.len(),
        units.len()
    ));
    if missed.is_empty() {
        return Ok(());
    }
    let progress = Progress::new(
        &context.env,
        files::name(dir).trim_end_matches(".embedded"),
        missed.len(),
    );
    context
        .journal
        .fail_on_errors(batch.compile(missed, limits.jobs, progress))
}

fn fault_for(
    context: &Context,
    diagnostics: &Diagnostics,
    subject: &Path,
    error: Error,
) -> Finding {
    match error {
        Error::NoAnswer { program, cause } => context
            .tools
            .note_unanswered(&program.to_string_lossy(), &cause),
        Error::NotRun(cause) => diagnostics.not_run(subject, &cause),
        Error::Fault(fault) => fault,
    }
}

/// The units that no thread has taken yet. After a fault it is `None`.
type Queue = Mutex<Option<VecDeque<usize>>>;

/// One thread's work: compiles units until none is left, or one has failed.
fn work(
    engine: &Engine,
    requests: &[Request],
    queue: &Queue,
    threads: usize,
    events: &Sender<Event>,
) {
    let next = || lock(queue).as_mut()?.pop_front();
    while let Some(index) = next() {
        let Some(result) = engine.try_run(&requests[index], threads).transpose() else {
            // Another build has this one, so it goes to the back.
            if let Some(queue) = lock(queue).as_mut() {
                queue.push_back(index);
                let _ = events.send(Event::Busy);
            }
            thread::sleep(POLL);
            continue;
        };
        if !result
            .as_ref()
            .is_ok_and(|outcome| outcome.finished.status.success())
        {
            *lock(queue) = None;
            engine.cancel();
        }
        let _ = events.send(Event::Ended(index, result));
    }
}

struct Batch<'a> {
    context: &'a Context,
    toolchain: &'a Toolchain,
    engine: &'a Engine,
    units: &'a [Unit<'a>],
    requests: &'a [Request],
}

impl Batch<'_> {
    /// The source, as the compiler gets it.
    fn name(&self, index: usize) -> String {
        self.requests[index].compile().source.display().to_string()
    }

    /// Compiles the units that `missed` the cache, and returns the faults.
    fn compile(&self, mut missed: Vec<usize>, jobs: usize, progress: Progress) -> Vec<Finding> {
        let Batch {
            engine, requests, ..
        } = *self;
        // The slowest file goes first, so that it does not run alone at the end.
        let size =
            |index: usize| fs::metadata(self.units[index].source).map_or(0, |file| file.len());
        missed.sort_by_cached_key(|&index| {
            Reverse((engine.time_left(&requests[index]), size(index)))
        });

        // With fewer files than cores, the spare cores work on one file side by side.
        let count = missed.len();
        let useful = missed
            .iter()
            .map(|&index| requests[index].compile().threading.useful());
        let spare = spare_cores(useful.fold(jobs / count, usize::min).saturating_sub(1) * count);
        let threads = 1 + spare.count / count;

        let _watchdog = Watchdog::start();
        let pending = BTreeSet::from_iter(missed.iter().copied());
        let queue = &Mutex::new(Some(missed.into()));
        let (sender, events) = mpsc::channel();
        thread::scope(|scope| {
            for _ in 0..jobs.min(count) {
                let sender = sender.clone();
                scope.spawn(move || work(engine, requests, queue, threads, &sender));
            }
            drop(sender);
            self.follow(&events, pending, progress)
        })
    }

    /// Reports on the threads until all have ended, and returns the faults.
    fn follow(
        &self,
        events: &mpsc::Receiver<Event>,
        mut pending: BTreeSet<usize>,
        mut progress: Progress,
    ) -> Vec<Finding> {
        let (mut faults, mut has_told_of_waiting) = (Vec::new(), false);
        loop {
            let mut is_waiting = false;
            match events.recv_timeout(POLL) {
                Ok(Event::Ended(index, result)) => {
                    pending.remove(&index);
                    faults.extend(self.conclude(index, result, &mut progress).err());
                }
                Ok(Event::Busy) => is_waiting = self.engine.running() == 0,
                Err(RecvTimeoutError::Timeout) => is_waiting = self.engine.is_waiting_for_others(),
                Err(RecvTimeoutError::Disconnected) => return faults,
            }
            if is_waiting && !has_told_of_waiting {
                has_told_of_waiting = true;
                console::say(
                    "waiting for another build, which has the memory or is compiling the same file",
                );
            }
            if progress.is_due() {
                progress.show(self.engine.running(), self.time_left(&pending));
            }
        }
    }

    /// Returns `None` unless every file that is left has been compiled before.
    fn time_left(&self, pending: &BTreeSet<usize>) -> Option<Duration> {
        let times = pending
            .iter()
            .map(|&index| self.engine.time_left(&self.requests[index]));
        let times: Vec<_> = times.collect::<Option<_>>()?;
        let spread = times
            .iter()
            .sum::<Duration>()
            .checked_div(self.engine.running() as u32)?;
        times.into_iter().chain([spread]).max()
    }

    fn conclude(
        &self,
        index: usize,
        result: Result<Outcome, Error>,
        progress: &mut Progress,
    ) -> Result<()> {
        let journal = &self.context.journal;
        let source = self.units[index].source;
        let outcome = result.map_err(|error| {
            fault_for(self.context, self.toolchain.diagnostics(), source, error)
        })?;
        for line in &outcome.log {
            journal.note(line.clone());
        }
        for warning in &outcome.warnings {
            journal.warn(warning.clone());
        }
        if outcome.was_retried_alone {
            let line = format!(
                "{} ran out of memory, and is compiled again alone",
                self.name(index)
            );
            console::say(&line);
            journal.note(format!("kernels: {line}"));
        }
        if !outcome.finished.status.success() {
            return Err(self.failure(index, &outcome));
        }
        if outcome.is_outdated {
            journal.rerun_next_build("inputs-changed");
        }
        progress.done += 1;
        let summary = format!(
            "{} ({} of {})",
            summary(&outcome),
            progress.done,
            progress.total
        );
        self.show(index, &outcome, Some(summary));
        Ok(())
    }

    fn failure(&self, index: usize, outcome: &Outcome) -> Finding {
        let Context {
            machine, journal, ..
        } = self.context;
        let Unit {
            source, options, ..
        } = self.units[index];
        let finished = outcome
            .finished
            .decode(self.toolchain.compiler().encoding());
        // The header may turn up among the toolkit's, whose folders are watched only on Linux.
        if Diagnostics::lacks_header(&finished) && machine.host.os != Os::Linux {
            journal.rerun_next_build("header-awaited");
        }
        let fault = self
            .toolchain
            .diagnostics()
            .failed(source, options, &finished);
        if !outcome.ran_out_of_memory() {
            return fault;
        }
        journal.rerun_next_build("out-of-memory");
        let gigabytes = |bytes: u64| format!("{:.1} GB", bytes as f64 / 1e9);
        let peak = outcome
            .cost
            .peak_memory
            .map(|bytes| format!(", at {}", gigabytes(bytes)))
            .unwrap_or_default();
        let total = self
            .engine
            .available_memory()
            .map(|bytes| format!(" of {}", gigabytes(bytes)))
            .unwrap_or_default();
        fault.fix(format!(
            "it ran out of memory twice, the second time with no other kernel compiling{peak}{total}. Give the build more \
             memory or swap, lift any `ulimit -v`, run less beside it (`cargo build -j1`), or try CUDA_LINK_QUICK=1. \
             CUDA_LINK_MEMORY and CUDA_LINK_JOBS limit only how many files compile at once"
        ))
    }

    /// Passes on the compiler's output. Only a unit that missed the cache has a `summary`.
    fn show(&self, index: usize, outcome: &Outcome, summary: Option<String>) {
        let unit = &self.units[index];
        let output = outcome
            .finished
            .decode(self.toolchain.compiler().encoding())
            .text();
        if summary.is_some() || !output.trim().is_empty() {
            let architecture = unit
                .architecture
                .as_ref()
                .map(|name| format!(" for {name}"))
                .unwrap_or_default();
            let summary = summary.unwrap_or("from the cache".to_owned());
            console::say(&format!(
                "{}{architecture}: {summary}\n{output}",
                self.name(index)
            ));
        }
        self.toolchain
            .diagnostics()
            .warn(&self.context.journal, unit.source, &output);
    }
}

fn summary(Outcome { origin, cost, .. }: &Outcome) -> String {
    if *origin == Origin::Cache {
        return "made by another build".to_owned();
    }
    let peak = cost
        .peak_memory
        .map(|bytes| format!(" and {} MB", bytes / 1_000_000))
        .unwrap_or_default();
    format!("compiled in {:.1} s{peak}", cost.time.as_secs_f64())
}
