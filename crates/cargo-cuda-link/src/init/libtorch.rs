//! Finds or installs the project's libtorch, and adds the matching tch to a new package.

use std::path::Path;

use anyhow::Result;
use cuda_link_core::base::{self, Code, Finding, files, text};
use cuda_link_core::check::tch;
use cuda_link_core::context::Variables;
use cuda_link_core::discover::torch::layout::{self, Location};
use cuda_link_core::discover::torch::search::{self, PROJECT_LINK};
use cuda_link_core::discover::{Libtorch, Source, python};
use cuda_link_core::package::{Package, TorchSys};
use semver::Version;

use super::environment::Environment;
use super::state::State;
use super::torch_install::TorchInstall;
use super::{cargo_env, libtorch_record, local_config, torch_builds, wheel};
use crate::cargo_config::USES_LIBTORCH;
use crate::torch_crates::{self, LIBTORCH};
use crate::{script_context, show};

pub(super) fn set_up(state: &mut State<'_>) -> Result<()> {
    let libtorch = if state.options.install {
        // A download would be in vain.
        local_config::require_include(state)?;
        install(state)?
    } else if let Some(dir) = &state.options.venv {
        Some(find_in_venv(state, dir)?)
    } else if state.package.downloads {
        find_instead_of_download(state)
    } else {
        find(state)?
    };
    let tch_version = if state.is_new_package() {
        Some(add_tch(state, libtorch.as_ref())?)
    } else {
        state.tch().cloned()
    };

    let mut torch_version = None;
    if let Some(libtorch) = &libtorch {
        let package = Package {
            tch_version,
            torch_sys: TorchSys::Certain,
            ..Package::default()
        };
        if let Some(mismatch) = tch::version(&state.context.env, &package, libtorch) {
            return Err(mismatch.into());
        }
        libtorch_record::record(state, libtorch)?;
        wheel::check_python(state, libtorch)?;
        torch_version = libtorch.version.as_ref();
    } else if state.options.install || state.package.downloads {
        // There is no libtorch yet, but the one to come is the one that tch needs.
        torch_version = tch_version.as_ref().and_then(tch::torch_for);
    }
    if let Some(version) = torch_version {
        wheel::set_up(state, version)?;
    }
    Ok(())
}

/// Returns `None` in a dry run, unless torch is installed already.
fn install(state: &mut State<'_>) -> Result<Option<Libtorch>> {
    let environment = Environment::choose(state, None)?;
    let install = TorchInstall::new(state, environment, torch_for(&tch_to_install(state))?)?;
    if !install.is_complete() {
        state.report_change(format!("install {}", install.summary()));
        if !state.is_new_package() && !state.needs_libtorch() && !state.options.cpu {
            show::progress(
                "Note",
                "this package has no tch. `--install --cuda 13` installs a toolkit without torch",
            );
        }
        if state.options.dry_run {
            let config = state.local_config.path.display();
            state.report_change(format!("record it as {LIBTORCH} in {config}"));
            return Ok(None);
        }
        show::progress("Installing", &install.summary());
        install.run(&state.context)?;
        state.reload()?;
    }
    Ok(Some(read(state, &install.root()?, "--install")?))
}

/// `flag` is the command-line flag that led to `root`.
fn read(state: &State<'_>, root: &Path, flag: &'static str) -> base::Result<Libtorch> {
    let context = &state.context;
    let location = Location::new(root, Source::Guess(flag));
    layout::read(&context.machine.target, &context.journal, location)
}

/// Returns an installed libtorch that fits, for a package that has tch's `download-libtorch`.
///
/// A dependency such as rust-bert offers no way to turn that feature off, but torch-sys prefers
/// `LIBTORCH` to its download.
fn find_instead_of_download(state: &mut State<'_>) -> Option<Libtorch> {
    let libtorch = find(state).ok().flatten()?;
    let Some(mismatch) = tch::version(&state.context.env, &state.package, &libtorch) else {
        return Some(libtorch);
    };
    state.advise(format!(
        "torch-sys will download a libtorch, since {}. \
         `cargo cuda-link init --install` installs the one that fits.",
        mismatch.what
    ));
    None
}

fn find_in_venv(state: &State<'_>, dir: &Path) -> Result<Libtorch> {
    for root in search::roots_in(&files::tidy(&std::path::absolute(dir)?)) {
        match read(state, &root, "--venv") {
            Err(fault) if fault.code == Code::LibtorchNotFound => {}
            result => return Ok(result?),
        }
    }
    let (problem, flags) = match (dir.is_dir(), state.needs_libtorch()) {
        (true, true) => ("has no torch", "--install --existing"),
        (true, false) => ("has no torch and no nvcc", "--install --existing"),
        (false, _) => ("is no folder", "--install"),
    };
    let what = format!("--venv names {}, which {problem}", dir.display());
    let mut fix = format!("name another environment, or add {flags} to install torch there");
    if !state.needs_libtorch() {
        fix += "; with `--cuda 13` too, that installs a CUDA toolkit instead";
    }
    Err(Finding::fault(Code::LibtorchNotFound, what).fix(fix).into())
}

/// Returns the libtorch that the shell's variables select. Otherwise tries the active environment,
/// the recorded libtorch and any other install, and prefers the version that tch needs.
///
/// Returns `None` if none is selected or recorded, and the package needs none.
fn find(state: &State<'_>) -> Result<Option<Libtorch>> {
    let env = &state.context.env;
    let is_in_shell = Variables::current().raw(LIBTORCH).is_some();
    let is_recorded = libtorch_record::recorded(state).is_some() && !is_in_shell;
    let shell = script_context::filtered(&state.context, |name| name != LIBTORCH || !is_recorded);
    // torch-sys will see only the recorded path, so its rules for variables do not apply.
    if let Some(selected) = search::selected(&shell, TorchSys::Absent)? {
        return Ok(Some(selected));
    }
    let is_wanted = is_recorded || cargo_env::has(state, USES_LIBTORCH);
    if !is_wanted && !state.is_new_package() && !state.needs_libtorch() {
        return Ok(None);
    }

    let environments = python::active_environments(env);
    let is_active = |libtorch: &Libtorch| {
        let mut environments = environments.iter();
        environments.any(|(_, dir)| libtorch.root.starts_with(dir))
    };
    let (mut candidates, inactive): (Vec<_>, Vec<_>) =
        search::installed(&shell).into_iter().partition(is_active);
    candidates.extend(search::hint(&state.context));
    // An earlier release recorded this checkout's choice as a link.
    candidates.extend(read(state, &state.root.join(PROJECT_LINK), PROJECT_LINK));
    candidates.extend(inactive);
    match torch_crates::best_for(state.tch(), candidates) {
        Some(libtorch) => Ok(Some(libtorch)),
        None => Ok(Some(search::guess(&shell, TorchSys::Absent)?)),
    }
}

/// The package's tch, or else the newest one whose torch runs here.
fn tch_to_install(state: &State<'_>) -> Version {
    if let Some(tch) = state.tch() {
        return tch.clone();
    }
    if state.options.leaves_build_open()
        && let Some(tch) = torch_builds::newest_tch(&state.context.machine.host, &state.gpus)
    {
        return tch.clone();
    }
    tch::NEWEST_TCH.clone()
}

fn torch_for(tch: &Version) -> base::Result<&'static Version> {
    tch::torch_for(tch).ok_or_else(|| {
        let what = format!("this cuda-link does not know which torch goes with tch {tch}");
        Finding::fault(Code::TchVersion, what).fix(
            "install the torch that tch's README names, activate its environment, \
             and run `cargo cuda-link init`",
        )
    })
}

/// Adds the tch that goes with `libtorch`, or else the newest tch, and returns its version.
fn add_tch(state: &mut State<'_>, libtorch: Option<&Libtorch>) -> Result<Version> {
    let fitting = libtorch.and_then(|libtorch| tch::tch_for(libtorch.version.as_ref()?));
    let version = &fitting.map_or_else(|| tch_to_install(state), |(tch, _)| tch.clone());
    // Pin the version if a later patch release of tch needs another torch.
    let last_patch = Version::new(version.major, version.minor, u64::MAX);
    let requirement = if tch::torch_for(version) == tch::torch_for(&last_patch) {
        text::release(version)
    } else {
        format!("={version}")
    };
    let manifest = &mut state.manifest;
    let change = manifest.insert("dependencies", "tch", requirement.into())?;
    state.report_change(change);
    Ok(version.clone())
}
