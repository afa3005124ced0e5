//! The engine itself: looks a compile up, waits for its turn, runs it, and tries again if need be.

use std::slice;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use cuda_link_core::base::Finding;

use super::cache::{Busy, Cache, CacheRequest, Inputs, Verdict};
use super::compile::Compile;
use super::compiler::Compiler;
use super::job::{self, Ending, Job};
use super::launcher::Launcher;
use super::outcome::{Error, Origin, Outcome};
use super::policy::Policy;
use super::schedule::{Demand, Scheduler};
use super::scratch::Scratch;

/// How often to look whether another process has finished the same compile.
const POLL: Duration = Duration::from_millis(50);
/// How often a source is compiled while its inputs keep changing.
const MAX_TRIES: u32 = 3;

/// Runs the compiles of one compiler. Several threads may use it at once.
pub struct Engine {
    compiler: Compiler,
    policy: Policy,
    cache: Cache,
    scheduler: Scheduler,
    /// Setting it up runs a program, so that waits for the first miss.
    launcher: OnceLock<Option<Launcher>>,
    request_count: AtomicUsize,
}

/// A compile that is ready to be looked up or run.
pub struct Request {
    id: usize,
    cached: CacheRequest,
}

impl Request {
    pub fn compile(&self) -> &Compile {
        &self.cached.compile
    }
}

pub enum Lookup {
    /// The output is in place.
    Hit(Outcome),
    /// It has to be compiled, for this reason.
    Miss(String),
}

/// What carries over from one try at a compile to the next.
#[derive(Default)]
struct History {
    was_killed: bool,
    changes: u32,
    log: Vec<String>,
    warnings: Vec<Finding>,
}

enum Step {
    Done(Box<Outcome>),
    TryAgain,
    Cancelled,
}

impl Engine {
    pub fn new(compiler: Compiler, policy: Policy) -> Engine {
        Engine {
            cache: Cache::open(&compiler, &policy),
            scheduler: Scheduler::new(&policy),
            launcher: OnceLock::new(),
            request_count: AtomicUsize::new(0),
            compiler,
            policy,
        }
    }

    /// Saves what will make the next engine faster, and returns all that the compiles looked at.
    pub fn close(&self) -> Inputs {
        self.cache.close()
    }

    /// The first request asks the compilers about themselves.
    pub fn request(&self, compile: Compile) -> Result<Request, Error> {
        let cached = self.cache.request(&self.compiler, &self.policy, compile)?;
        Ok(Request {
            id: self.next_id(),
            cached,
        })
    }

    /// Puts in place every output that needs no compile. This is much faster than one at a time.
    pub fn look_up_all(&self, requests: &[Request]) -> Result<Vec<Lookup>, Error> {
        let found = self.cache.look_up_all(&Vec::from_iter(
            requests.iter().map(|request| &request.cached),
        ));
        let mut lookups = Vec::new();
        for (request, found) in requests.iter().zip(found) {
            lookups.push(match found {
                Ok(report) => {
                    self.scheduler.learn(request.id, report.cost);
                    Lookup::Hit(job::succeed(&request.cached, &report, Origin::Cache)?)
                }
                Err(reason) => {
                    self.recall_cost(request);
                    Lookup::Miss(reason)
                }
            });
        }
        Ok(lookups)
    }

    fn recall_cost(&self, request: &Request) {
        if let Some(cost) = self.cache.last_cost(&request.cached) {
            self.scheduler.learn(request.id, cost);
        }
    }

    /// Puts one output in place, from the cache or from the compiler. This is for a process that
    /// has only the one compile. It calls `on_miss` before it waits or compiles.
    pub fn run(&self, compile: Compile, on_miss: impl FnOnce()) -> Result<Outcome, Error> {
        let request = self.request(compile)?;
        if let Some(Lookup::Hit(outcome)) = self.look_up_all(slice::from_ref(&request))?.pop() {
            return Ok(outcome);
        }
        on_miss();
        // Other processes compile the sources beside this one, and those say what it may need.
        for cost in self.cache.neighbour_costs(&request.cached) {
            self.scheduler.learn(self.next_id(), cost);
        }
        loop {
            if let Some(outcome) = self.try_run(&request, 1)? {
                self.cache.add_neighbour_cost(&request.cached, outcome.cost);
                return Ok(outcome);
            }
            std::thread::sleep(POLL);
        }
    }

    fn next_id(&self) -> usize {
        self.request_count.fetch_add(1, Ordering::Relaxed)
    }

    /// Like [`Engine::run`], with up to `threads` threads. Returns `None` if another process is
    /// compiling the same thing, or after [`Engine::cancel`].
    pub fn try_run(&self, request: &Request, threads: usize) -> Result<Option<Outcome>, Error> {
        let _lease = match self.cache.lease(&request.cached) {
            Ok(lease) => lease,
            Err(Busy) => return Ok(None),
        };
        let mut history = History::default();
        loop {
            match self.try_once(request, threads, &mut history)? {
                Step::TryAgain => {}
                Step::Cancelled => return Ok(None),
                Step::Done(outcome) => {
                    let History {
                        was_killed,
                        log,
                        warnings,
                        ..
                    } = history;
                    return Ok(Some(Outcome {
                        was_retried_alone: was_killed,
                        log,
                        warnings,
                        ..*outcome
                    }));
                }
            }
        }
    }

    fn try_once(
        &self,
        request: &Request,
        threads: usize,
        history: &mut History,
    ) -> Result<Step, Error> {
        let attempt = match self.cache.look_up_or_begin(&request.cached) {
            Ok(report) => {
                self.scheduler.learn(request.id, report.cost);
                return Ok(Step::Done(
                    job::succeed(&request.cached, &report, Origin::Cache)?.into(),
                ));
            }
            Err(attempt) => attempt,
        };
        let demand = if history.was_killed {
            Demand::Alone
        } else {
            Demand::Threads(threads)
        };
        // It is held until the scheduler has learnt the cost, which decides what may start next.
        let Some(admission) = self.scheduler.admit(request.id, demand) else {
            return Ok(Step::Cancelled);
        };
        let Engine {
            compiler,
            policy,
            cache,
            ..
        } = self;
        let job = Job {
            compiler,
            cache,
            launcher: self
                .launcher
                .get_or_init(|| Launcher::new(compiler, policy))
                .as_ref(),
            request: &request.cached,
            attempt,
            scratch: Scratch::new(
                compiler.host.os,
                &policy.work_dir,
                policy.fallback_temp_dir.as_deref(),
            )?,
            threads: admission.threads,
            log: &mut history.log,
            warnings: &mut history.warnings,
        };
        match job.run()? {
            Ending::Failed(outcome) => Ok(self.after_failure(outcome, history)),
            Ending::Made {
                report,
                origin,
                verdict,
            } => {
                self.scheduler.learn(request.id, report.cost);
                let outcome = job::succeed(&request.cached, &report, origin)?;
                Ok(after_success(request, outcome, verdict, history))
            }
        }
    }

    fn after_failure(&self, outcome: Box<Outcome>, history: &mut History) -> Step {
        if outcome.ran_out_of_memory() {
            self.scheduler.learn_of_kill(outcome.cost.peak_memory);
            if !history.was_killed {
                history.was_killed = true;
                return Step::TryAgain;
            }
        }
        Step::Done(outcome)
    }

    /// Makes compiles wait only briefly for [`Policy::max_running`], so that their build gets ahead
    /// whatever others are doing.
    pub fn limit_wait_for_core(&self) {
        self.scheduler.limit_wait_for_core();
    }

    /// Lets the running compiles finish, and starts no other.
    pub fn cancel(&self) {
        self.scheduler.cancel();
    }

    /// How many compiles are running.
    pub fn running(&self) -> usize {
        self.scheduler.running()
    }

    /// Whether nothing of ours runs, because other processes have the memory or the cores.
    pub fn is_waiting_for_others(&self) -> bool {
        self.scheduler.is_waiting_for_others()
    }

    /// How long the compile should still take. Returns `None` if its source was never compiled.
    pub fn time_left(&self, request: &Request) -> Option<Duration> {
        self.scheduler.time_left(request.id)
    }

    /// The bytes of memory that all compiles have to share, if that is known.
    pub fn available_memory(&self) -> Option<u64> {
        self.scheduler.available_memory()
    }
}

fn after_success(
    request: &Request,
    mut outcome: Outcome,
    verdict: Verdict,
    history: &mut History,
) -> Step {
    let source = request.compile().source.display();
    let mut log = |reason: &str| {
        history
            .log
            .push(format!("cache: {source} is not kept: {reason}"))
    };
    match verdict {
        Verdict::Stored => {}
        Verdict::NotStored(reason) => log(&reason),
        Verdict::CompilerChanged => {
            log("the compiler changed during the build");
            outcome.is_outdated = true;
        }
        Verdict::InputChanged(change) => {
            log(&format!("{change} during the compile"));
            history.changes += 1;
            if history.changes < MAX_TRIES {
                return Step::TryAgain;
            }
            outcome.is_outdated = true;
        }
    }
    Step::Done(Box::new(outcome))
}
