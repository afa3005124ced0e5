//! Runs one compile of someone else's crate through the engine.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;

use cuda_link_compile::engine::cache::Location;
use cuda_link_compile::engine::{
    Compile, Compiler, Dialect, Engine, Outcome, PathsInResults, Policy,
};
use cuda_link_compile::{host, limits};
use cuda_link_core::base::Result;
use cuda_link_core::base::watchdog::Watchdog;
use cuda_link_core::context::Context;

use super::script_run::{self, ScriptRun};

/// Returns `None` if an argument is not UTF-8, which the engine cannot take.
pub(super) fn as_text(words: &[OsString]) -> Option<Vec<String>> {
    let words = words.iter().map(|word| word.to_str().map(String::from));
    words.collect()
}

/// Prints what the compiler would. Returns `None` if the engine itself has failed.
/// `installed_dirs` hold headers that nobody edits.
pub(super) fn compile(
    context: &Context,
    compiler: Compiler,
    installed_dirs: Vec<PathBuf>,
    compile: Compile,
) -> Result<Option<ExitStatus>> {
    let Ok(work_dir) = script_run::work_dir() else {
        return Ok(None);
    };
    let label = match compiler.dialect {
        Dialect::Gcc => "C++",
        Dialect::Nvcc | Dialect::Hipcc => "Kernels",
    };
    let source = compile.source.clone();
    let policy = policy(context, installed_dirs, work_dir.clone())?;
    let engine = Arc::new(Engine::new(compiler, policy));
    // A hit needs neither of these, and they last until the compile is over.
    let mut guards = None;
    let outcome = engine.run(compile, || {
        let run = ScriptRun::join(context, label, &work_dir, &source, engine.clone());
        guards = Some((Watchdog::start(), run));
    });
    engine.close();
    let Ok(Outcome { finished, .. }) = outcome else {
        return Ok(None);
    };
    let _ = io::stdout().write_all(&finished.stdout);
    let _ = io::stdout().flush();
    let _ = io::stderr().write_all(&finished.stderr);
    Ok(Some(finished.status))
}

fn policy(context: &Context, installed_dirs: Vec<PathBuf>, work_dir: PathBuf) -> Result<Policy> {
    let Context { env, machine, .. } = context;
    let paths_in_results = if machine.is_downloaded_by_cargo(&machine.package_dir) {
        PathsInResults::OfFirstCompile
    } else {
        PathsInResults::Exact
    };
    // More jobs than cores make sense with sccache-dist.
    let default_jobs = limits::cores().max(limits::jobs_of_cargo(env).unwrap_or(1));
    Ok(Policy {
        cache: Location::find(env, machine)?.filter(|cache| cache.prepare().is_ok()),
        work_dir,
        fallback_temp_dir: None,
        writes_stamps: false,
        installed_dirs,
        paths_in_results,
        launcher: host::named_launcher(context)?,
        forces_launcher: false,
        memory: limits::memory(env)?,
        max_running: limits::jobs(env)?.unwrap_or(default_jobs),
        uses_jobserver: false,
        probe_timeout: context.tools.probe_timeout(),
    })
}
