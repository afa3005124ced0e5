//! Sets up a project that uses CUDA without libtorch, and records its toolkit in cargo's `[env]`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use cuda_link_compile::arch::{DEFAULT_TOOLKIT, LocalGpus};
use cuda_link_core::base::{Code, Finding, files, text};
use cuda_link_core::discover::cuda::named::{
    COMPILER_VARIABLES, RELEASE_VARIABLE, ROOT_VARIABLES, TOOLKIT_VARIABLE,
};

use super::environment::{Environment, torch_in};
use super::state::State;
use super::toolkit_install::ToolkitInstall;
use super::{cargo_env, features, local_config, options};
use crate::cargo_config::USES_LIBTORCH;
use crate::show;

/// Where conda and pip put nvcc in an environment, on Unix and on Windows.
const NVCC_PATTERNS: [&str; 4] = [
    "bin/nvcc",
    "Library/bin/nvcc.exe",
    "*/site-packages/nvidia/cu*/bin/nvcc*",
    "lib/*/site-packages/nvidia/cu*/bin/nvcc",
];

/// A project that has one of these crates, and no tch, needs a toolkit.
const CUDA_CRATES: [&str; 7] = [
    "candle-core",
    "cubecl-cuda",
    "cudarc",
    "bindgen_cuda",
    "cudaforge",
    "llama-cpp-sys-2",
    "whisper-rs-sys",
];

const PLAIN_USAGE: &str =
    "`cargo build` now uses this toolkit, for your own kernels and for those of other crates.
Run `cargo cuda-link init` again after you add such a crate, and after a change of GPU or toolkit.
For another GPU, run it with a variable such as CUDA_COMPUTE_CAP=86.";
const EXEC_USAGE: &str = "Build crates such as cudarc and candle with:
    cargo cuda-link exec -- cargo build
To make plain `cargo build` do so, `init` needs Linux and cargo 1.94 or later.";

/// Returns the CUDA release from `--cuda` or an earlier run, unless the project needs libtorch.
pub(super) fn wanted_release(state: &State<'_>) -> Result<Option<String>> {
    if state.needs_libtorch() || state.options.cpu {
        return Ok(None);
    }
    match state.context.env.setting(RELEASE_VARIABLE)? {
        Some(setting) if state.options.cuda.is_none() => {
            match options::parse_release(&setting.value) {
                Ok(release) => Ok(Some(release)),
                Err(advice) => bail!("{setting}: {advice}"),
            }
        }
        None if state.options.cuda.is_none() && wants_toolkit_alone(state) => {
            Ok(Some(for_machine(&state.gpus)?))
        }
        _ => Ok(state.options.cuda.clone()),
    }
}

/// Whether a plain `--install` is for CUDA code that has nothing to do with torch.
fn wants_toolkit_alone(state: &State<'_>) -> bool {
    let (options, project) = (state.options, &state.project);
    let has_cuda_code = features::has_kernel_source(&project.dir)
        || project.build_script_mentions(&["Kernels", "cc_build"])
        || CUDA_CRATES.iter().any(|name| {
            project.lockfile.has(name)
                || project
                    .package
                    .dependencies
                    .iter()
                    .any(|dependency| dependency.name == *name)
        });
    let uses_torch = options.nvcc
        || cargo_env::has(state, USES_LIBTORCH)
        || project.build_script_mentions(&["torch", "Libtorch", "libtorch"]);
    options.install && !uses_torch && (has_cuda_code || is_toolkit_project(state))
}

fn for_machine(gpus: &LocalGpus) -> Result<String> {
    if gpus.capabilities.is_empty() {
        return Ok(text::release(&DEFAULT_TOOLKIT));
    }
    match gpus.best_toolkit(None).or(gpus.newest().best_toolkit(None)) {
        Some(cuda) => Ok(text::release(&cuda)),
        None if gpus.has_jetson() => bail!(
            "pip and conda-forge have no toolkit for this Jetson: install JetPack's, and leave --install out"
        ),
        None => bail!(
            "pip and conda-forge have no toolkit for this machine, which has {}: use NVIDIA's installer for CUDA 11, \
             or a newer driver if the GPU has one, or add --cuda VERSION for another machine",
            gpus.summary()
        ),
    }
}

/// For a major version alone, returns the newest release of it that the driver supports. Warns of
/// a release that does not suit the machine.
fn fit_to_machine(gpus: &LocalGpus, release: &str) -> String {
    let Some(wanted) = text::version(release) else {
        return release.to_owned();
    };
    if gpus.capabilities.is_empty() {
        return release.to_owned();
    }
    if let Some(newest) = gpus.newest().best_toolkit(Some(wanted.major)) {
        if !release.contains('.') {
            return text::release(&newest);
        }
        if gpus.max_cuda.as_ref().is_none_or(|max| wanted <= *max) {
            return release.to_owned();
        }
    }
    let what = format!(
        "CUDA {release} does not suit this machine, which has {}",
        gpus.summary()
    );
    let mut warning = Finding::warning(Code::ToolkitVersion, what);
    if let Ok(fitting) = for_machine(gpus) {
        warning = warning.fix(format!(
            "unless you build for another machine, write `--cuda {fitting}`"
        ));
    }
    show::findings(&[warning]);
    release.to_owned()
}

pub(super) fn set_up(state: &mut State<'_>, release: &str) -> Result<()> {
    if !state.options.install {
        record_existing(state)?;
        return Ok(());
    }
    let environment = Environment::choose(state, recorded_dir(state))?;
    let fitted = fit_to_machine(&state.gpus, release);
    let install = ToolkitInstall::new(state, &environment, &fitted)?;
    if !install.is_complete() {
        environment.check_may_install()?;
        let installer = install.installer(&state.context)?;
        if !state.options.dry_run {
            show::progress("Installing", &install.summary());
            install.run(&installer)?;
            state.reload()?;
        }
        state.report_change(format!("install {}", install.summary()));
    }
    record_dir(state, &environment.dir, &format!("CUDA {release}"))?;
    match cargo_env::get(state, RELEASE_VARIABLE) {
        // Without the flag, each machine gets its own.
        None if state.options.cuda.is_none() => {}
        None => cargo_env::insert(state, RELEASE_VARIABLE, release.into())?,
        Some(old) if old.as_os_str() != release && state.options.cuda.is_some() => {
            cargo_env::replace(state, RELEASE_VARIABLE, release.into())?;
        }
        Some(_) => {}
    }

    let mut overrides = COMPILER_VARIABLES.iter().chain(ROOT_VARIABLES);
    if let Some(name) =
        overrides.find(|name| matches!(state.context.env.user_setting(name), Ok(Some(_))))
    {
        state.advise(format!(
            "{name} is set, and wins over the recorded toolkit. To use that, unset it and run this again."
        ));
    }
    Ok(())
}

pub(super) fn explain_use(state: &mut State<'_>, has_local_config: bool) {
    state.advise(if has_local_config {
        PLAIN_USAGE
    } else {
        EXEC_USAGE
    });
}

/// Returns whether the project has been set up for a toolkit, here or in another checkout.
fn is_toolkit_project(state: &State<'_>) -> bool {
    let uses_libtorch = state.needs_libtorch() || cargo_env::has(state, USES_LIBTORCH);
    !uses_libtorch && (recorded_dir(state).is_some() || local_config::is_included(state))
}

/// Returns whether such a project is to stay one. Fails if `--venv` has neither nvcc nor torch.
pub(super) fn stays_toolkit_project(state: &State<'_>) -> Result<bool> {
    if !is_toolkit_project(state) || state.options.install {
        return Ok(false);
    }
    match &state.options.venv {
        Some(dir) if torch_in(dir).is_some() => Ok(false),
        Some(dir) => bail!(
            "--venv names {}, which has no nvcc: name another environment, or add `--install --cuda 13`",
            dir.display()
        ),
        None => Ok(true),
    }
}

/// Records the environment of `--venv`, or else `.venv`, if it has nvcc and no torch, and the
/// project needs no libtorch. Returns whether it did.
pub(super) fn record_existing(state: &mut State<'_>) -> Result<bool> {
    if state.options.install || state.needs_libtorch() {
        return Ok(false);
    }
    let dir = match &state.options.venv {
        Some(dir) => dir.clone(),
        None if recorded_dir(state).is_none() => state.root.join(".venv"),
        None => return Ok(false),
    };
    let dir = files::tidy(&std::path::absolute(dir)?);
    let has_match = |pattern| !files::matching(&dir, pattern).is_empty();
    if torch_in(&dir).is_some() || !NVCC_PATTERNS.into_iter().any(has_match) {
        return Ok(false);
    }
    record_dir(state, &dir, &format!("the toolkit in {}", dir.display()))?;
    Ok(true)
}

/// Returns the recorded toolkit. A missing folder outside the project is taken for another
/// machine's, and gives `None`.
fn recorded_dir(state: &State<'_>) -> Option<PathBuf> {
    let dir = cargo_env::get(state, TOOLKIT_VARIABLE)
        .or_else(|| cargo_env::get_local(state, TOOLKIT_VARIABLE));
    dir.filter(|dir| dir.exists() || dir.starts_with(&state.root))
}

/// A folder in the project is committed, and any other goes into the local configuration. A
/// committed value is replaced only if it names another machine's folder, or if `--venv` overrules
/// a folder in the project.
fn record_dir(state: &mut State<'_>, dir: &Path, description: &str) -> Result<()> {
    let value = cargo_env::folder_value(&state.root, dir)?;
    if state.options.venv.is_some()
        && local_config::is_supported(state)
        && cargo_env::get(state, TOOLKIT_VARIABLE)
            .is_some_and(|old| old != dir && old.starts_with(&state.root))
    {
        cargo_env::remove(state, TOOLKIT_VARIABLE)?;
    }
    // Once a project is shared without a committed value, one would override everyone's own.
    let is_local = !dir.starts_with(&state.root) || local_config::is_included(state);
    if is_local && !cargo_env::has(state, TOOLKIT_VARIABLE) && local_config::is_supported(state) {
        cargo_env::set_local(state, TOOLKIT_VARIABLE, value, dir)
    } else if cargo_env::has(state, TOOLKIT_VARIABLE) && recorded_dir(state).is_none() {
        cargo_env::replace(state, TOOLKIT_VARIABLE, value)
    } else {
        cargo_env::insert_or_advise(state, TOOLKIT_VARIABLE, value, dir, description)
    }
}
