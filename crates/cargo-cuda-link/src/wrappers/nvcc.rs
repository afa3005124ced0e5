//! Runs one call of nvcc through the compile engine.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitStatus;

use cuda_link_compile::engine::{self, Compiler, Dialect, Parsed};
use cuda_link_compile::toolkit_dir::{
    self, CMAKE_ARCHITECTURES, SINGLE_ARCHITECTURE, machine_check,
};
use cuda_link_core::base::{Code, Finding, Result, files, text};
use cuda_link_core::context::{Context, Variables};
use cuda_link_core::discover::cuda::view_origin;

use super::cached;
use crate::cuda_crates::stale;

/// Returns `None` if the real nvcc is to run in place of this process, with the same arguments.
pub(super) fn run(view: &Path, real: &Path, words: &[OsString]) -> Result<Option<ExitStatus>> {
    // A fault in a variable that only a search reads is no reason to fail here.
    let (context, _) = Context::new(Variables::current());
    let (Some(words), Some(compiler)) = (cached::as_text(words), compiler(&context, view, real))
    else {
        return Ok(None);
    };
    let compile = match engine::parse(&compiler, &words) {
        Parsed::NotACompile => return Ok(None),
        Parsed::NotCacheable(_) => None,
        Parsed::Compile(compile) => Some(compile),
    };
    require_one_architecture_setting(&context.env, &words)?;
    machine_check::require_run(
        &context,
        &words,
        &[SINGLE_ARCHITECTURE, CMAKE_ARCHITECTURES],
    )?;
    stale::mark_out_dir(&context.env);
    let Some(compile) = compile else {
        return Ok(None);
    };
    let mut installed_dirs = vec![view.to_owned(), compiler.root.clone()];
    installed_dirs.extend(compiler.view.clone());
    cached::compile(&context, compiler, installed_dirs, compile)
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
