//! Runs one call of nvcc through the compile engine.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use cuda_link_compile::engine::cache::Location;
use cuda_link_compile::engine::{
    self, Compile, Compiler, Dialect, Engine, Parsed, PathsInResults, Policy,
};
use cuda_link_compile::toolkit_dir::{self, CMAKE_ARCHITECTURES, SINGLE_ARCHITECTURE};
use cuda_link_compile::{host, limits};
use cuda_link_core::base::watchdog::Watchdog;
use cuda_link_core::base::{Code, Finding, Result, files, text};
use cuda_link_core::context::{Context, Variables};
use cuda_link_core::discover::cuda::view_origin;

use super::script_run::{self, ScriptRun};
use crate::cuda_crates::stale;

/// Returns `None` if the real nvcc is to run in place of this process, with the same arguments.
pub(super) fn run(view: &Path, real: &Path, words: &[OsString]) -> Result<Option<ExitStatus>> {
    // A fault in a variable that only a search reads is no reason to fail here.
    let (context, _) = Context::new(Variables::current());
    let words: Option<Vec<String>> = words
        .iter()
        .map(|word| Some(word.to_str()?.to_owned()))
        .collect();
    let (Some(words), Some(compiler)) = (words, compiler(&context, view, real)) else {
        return Ok(None);
    };
    let compile = match engine::parse(&compiler, &words) {
        Parsed::NotACompile => return Ok(None),
        Parsed::NotCacheable(_) => None,
        Parsed::Compile(compile) => Some(compile),
    };
    require_one_architecture_setting(&context.env, &words)?;
    stale::mark_out_dir(&context.env);
    let (Some(compile), Ok(work_dir)) = (compile, script_run::work_dir()) else {
        return Ok(None);
    };
    let policy = policy(&context, view, &compiler, work_dir)?;
    Ok(compile_and_print(&context, compiler, policy, compile))
}

fn compiler(context: &Context, view: &Path, real: &Path) -> Option<Compiler> {
    let started_from = files::parent(files::parent(real));
    let include = started_from.join("include");
    Some(Compiler {
        dialect: Dialect::Nvcc,
        program: real.to_owned(),
        root: view_origin::origin(view)?,
        view: Some(started_from.to_owned()),
        // The digests of its programs tell it from any other.
        version: String::new(),
        include_dirs: vec![include.join("cccl"), include],
        host: context.machine.host.clone(),
        working_dir: std::env::current_dir().ok()?,
        env: toolkit_dir::for_compiler(&context.env),
    })
}

fn policy(
    context: &Context,
    view: &Path,
    compiler: &Compiler,
    work_dir: PathBuf,
) -> Result<Policy> {
    let Context { env, machine, .. } = context;
    let mut installed_dirs = vec![view.to_owned(), compiler.root.clone()];
    installed_dirs.extend(compiler.view.clone());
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

/// Returns `None` if the engine itself has failed.
fn compile_and_print(
    context: &Context,
    compiler: Compiler,
    policy: Policy,
    compile: Compile,
) -> Option<ExitStatus> {
    let (source, work_dir) = (compile.source.clone(), policy.work_dir.clone());
    let engine = Arc::new(Engine::new(compiler, policy));
    // A hit needs neither of these, and they last until the compile is over.
    let mut guards = None;
    let outcome = engine.run(compile, || {
        let run = ScriptRun::join(context, &work_dir, &source, engine.clone());
        guards = Some((Watchdog::start(), run));
    });
    engine.close();
    let finished = outcome.ok()?.finished;
    let _ = io::stdout().write_all(&finished.stdout);
    let _ = io::stdout().flush();
    let _ = io::stderr().write_all(&finished.stderr);
    Some(finished.status)
}

/// CMake gets its architectures from what `init` has written, and would ignore a variable that the
/// user has set since.
fn require_one_architecture_setting(env: &Variables, words: &[String]) -> Result<()> {
    let is_from_cmake = words
        .iter()
        .any(|word| word == "-forward-unknown-to-host-compiler");
    if !is_from_cmake || env.user_setting(CMAKE_ARCHITECTURES)?.is_some() {
        return Ok(());
    }
    let stated = env
        .user_setting("CUDAARCHS")?
        .or(env.user_setting(SINGLE_ARCHITECTURE)?);
    let (Some(ours), Some(users)) = (env.setting(CMAKE_ARCHITECTURES)?, stated) else {
        return Ok(());
    };
    let numbers = |value: &str| text::numbers(&value.replace('.', ""));
    let compiled = numbers(&ours.value);
    if numbers(&users.value)
        .iter()
        .all(|number| compiled.contains(number))
    {
        return Ok(());
    }
    Err(Finding::fault(Code::Architecture, format!("{users}, but CMake was set up for {}", ours.value))
        .fix("run `cargo cuda-link init` with that variable set, or build through `cargo cuda-link exec`"))
}
