//! Finds or installs the project's libtorch, and records it in a form that can be committed.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cuda_link_core::base::{self, Code, Finding, files, text};
use cuda_link_core::check::tch;
use cuda_link_core::context::{Context, Variables};
use cuda_link_core::discover::torch::layout::{self, Location};
use cuda_link_core::discover::torch::search::{self, PROJECT_LINK};
use cuda_link_core::discover::{Libtorch, Source, python};
use cuda_link_core::package::{Package, TorchSys};
use semver::Version;
use toml_edit::Value;

use super::environment::Environment;
use super::link::Link;
use super::state::State;
use super::torch::TorchInstall;
use super::{setting, wheel};

const VARIABLE: &str = "LIBTORCH";
const ABI: &str = "LIBTORCH_CXX11_ABI";

pub(super) fn set_up(state: &mut State<'_>) -> Result<()> {
    let libtorch = match state.options.install {
        true => install(state)?,
        false if state.package.downloads && state.options.venv.is_none() => {
            in_place_of_download(state)
        }
        false => find(state)?,
    };
    let tch = if state.is_new() {
        Some(add_tch(state, libtorch.as_ref())?.clone())
    } else {
        state.tch().cloned()
    };
    let mut version = tch
        .as_ref()
        .and_then(tch::torch_for)
        .filter(|_| state.options.install || state.package.downloads)
        .cloned();
    if let Some(libtorch) = &libtorch {
        let expected = Package {
            tch_version: tch,
            torch_sys: TorchSys::Certain,
            ..Package::default()
        };
        tch::version(&state.context.env, &expected, libtorch).map_or(Ok(()), Err)?;
        record(state, libtorch)?;
        wheel::check_python(state, libtorch)?;
        version = libtorch.version.clone();
    }
    version.map_or(Ok(()), |version| wheel::set_up(state, &version))
}

/// Nothing, if a dry run leaves it uninstalled.
fn install(state: &mut State<'_>) -> Result<Option<Libtorch>> {
    let install = TorchInstall::new(
        state,
        Environment::choose(state, None)?,
        torch_for(state.tch())?,
    )?;
    if !install.is_whole() {
        state
            .outcome
            .changes
            .push(format!("install {}", install.summary()));
        if !state.is_new() && !state.needs_libtorch() {
            (state.progress)(
                "Note",
                "this package has no tch. `--install --cuda 13.2` installs a toolkit without torch",
            );
        }
        if state.options.dry_run {
            state.outcome.changes.push(format!(
                "record it as {VARIABLE} in {}",
                state.config.path.display()
            ));
            return Ok(None);
        }
        (state.progress)("Installing", &install.summary());
        install.install(&state.context)?;
        state.read_again()?;
    }
    let location = Location::new(&install.root()?, Source::Guess("--install"));
    Ok(Some(layout::read(
        &state.context.machine.target,
        &state.context.journal,
        location,
    )?))
}

/// torch-sys takes `LIBTORCH` before its download, and a dependency such as rust-bert leaves no way to turn that off.
fn in_place_of_download(state: &mut State<'_>) -> Option<Libtorch> {
    let libtorch = find(state).ok().flatten()?;
    let Some(mismatch) = tch::version(&state.context.env, &state.package, &libtorch) else {
        return Some(libtorch);
    };
    let advice = "`cargo cuda-link init --install` installs the one that fits";
    state.outcome.advice.push(format!(
        "torch-sys will download a libtorch, since {}. {advice}.",
        mismatch.what
    ));
    None
}

/// The torch in the environment that `--venv` names.
fn in_environment(state: &State<'_>, dir: &Path) -> Result<Libtorch> {
    let Context {
        machine, journal, ..
    } = &state.context;
    let roots = search::roots_in(&files::tidy(&std::path::absolute(dir)?));
    let read = |root: &PathBuf| {
        layout::read(
            &machine.target,
            journal,
            Location::new(root, Source::Guess("--venv")),
        )
    };
    let mut outcomes = roots.iter().map(read);
    let found = outcomes.find(|outcome| {
        !outcome
            .as_ref()
            .is_err_and(|fault| fault.code == Code::LibtorchNotFound)
    });
    let absent = || {
        let state = if dir.is_dir() {
            "has no torch"
        } else {
            "is no folder"
        };
        let flags = if dir.is_dir() {
            "--install --existing"
        } else {
            "--install"
        };
        Finding::fault(
            Code::LibtorchNotFound,
            format!("--venv names {}, which {state}", dir.display()),
        )
        .fix(format!(
            "name another environment, or add {flags} to install torch there"
        ))
    };
    Ok(found.ok_or_else(absent)??)
}

/// The libtorch that `--venv` or the shell names. Else an active, the recorded or an installed one, preferring the version that tch needs.
fn find(state: &State<'_>) -> Result<Option<Libtorch>> {
    if let Some(dir) = &state.options.venv {
        return in_environment(state, dir).map(Some);
    }
    let env = &state.context.env;
    let mut variables = env.all.clone();
    let is_recorded = env
        .folder(VARIABLE)
        .is_some_and(|root| Some(root) == setting::recorded(state, VARIABLE));
    if is_recorded {
        variables.remove(VARIABLE);
    }
    let machine = &state.context.machine;
    let (unrecorded, _) = Context::new(Variables::new(
        variables,
        machine.host.clone(),
        machine.target.clone(),
    ));
    // What is recorded will be spelled as torch-sys needs it, so the variables are read without its rules.
    if let Some(named) = search::selected(&unrecorded, TorchSys::Absent)? {
        return Ok(Some(named));
    }
    if !is_recorded && !state.is_new() && !state.needs_libtorch() {
        return Ok(None);
    }
    let is_active = |own: &Libtorch| {
        python::active_environments(env)
            .iter()
            .any(|(_, dir)| own.root.starts_with(dir))
    };
    let (active, others): (Vec<_>, Vec<_>) = search::installed(&unrecorded)
        .into_iter()
        .partition(is_active);
    let candidates = [active, Vec::from_iter(search::hint(&state.context)), others].concat();
    let wanted = state.tch().and_then(tch::torch_for);
    match candidates
        .iter()
        .find(|own| wanted.is_none() || own.version.as_ref() == wanted)
        .or(candidates.first())
    {
        Some(libtorch) => Ok(Some(libtorch.clone())),
        None => Ok(Some(search::guess(&unrecorded, TorchSys::Absent)?)),
    }
}

fn torch_for(tch: Option<&Version>) -> base::Result<&'static Version> {
    let tch = tch.unwrap_or(tch::NEWEST_TCH);
    tch::torch_for(tch).ok_or_else(|| {
        Finding::fault(Code::TchVersion, format!("this cuda-link does not know which torch goes with tch {tch}"))
            .fix("install the torch that tch's README names, activate its environment, and run `cargo cuda-link init`")
    })
}

/// Adds the tch that goes with `libtorch`, or else the newest, and returns its version.
fn add_tch(state: &mut State<'_>, libtorch: Option<&Libtorch>) -> Result<&'static Version> {
    let fitting = libtorch
        .and_then(|libtorch| libtorch.version.as_ref())
        .and_then(tch::tch_for);
    let version = fitting.map_or(tch::NEWEST_TCH, |(tch, _)| tch);
    // One release of tch changed its torch in a patch version.
    let is_exact = tch::torch_for(version)
        != tch::torch_for(&Version {
            patch: u64::MAX,
            ..version.clone()
        });
    let requirement = if is_exact {
        format!("={version}")
    } else {
        text::release(version)
    };
    state.outcome.changes.push(
        state
            .manifest
            .insert("dependencies", "tch", requirement.into())?,
    );
    Ok(version)
}

fn record(state: &mut State<'_>, libtorch: &Libtorch) -> Result<()> {
    let (link, recorded) = (
        state.home.join(PROJECT_LINK),
        setting::recorded(state, VARIABLE),
    );
    let value = setting::folder_value(&state.home, &link)?;

    let change = match state.config.get("env", VARIABLE) {
        None => Some(state.config.insert("env", VARIABLE, value)?),
        Some(_) if recorded.as_ref() == Some(&link) => None,
        Some(own) if state.options.convert => {
            let is_forced = own.get("force").and_then(|force| force.as_bool()) == Some(true);
            Some(state.config.replace(
                "env",
                VARIABLE,
                if is_forced { forced(value) } else { value },
            )?)
        }
        Some(_) => return offer_conversion(state, libtorch, recorded),
    };
    state.outcome.changes.extend(change);
    let change = state
        .link
        .insert(Link::new(&state.project, &state.home, libtorch)?)
        .change();
    state.outcome.changes.extend(change);
    record_the_rest(state, libtorch, link)
}

fn forced(mut value: Value) -> Value {
    if let Some(table) = value.as_inline_table_mut() {
        table.insert("force", true.into());
    }
    value
}

fn offer_conversion(
    state: &mut State<'_>,
    libtorch: &Libtorch,
    recorded: Option<PathBuf>,
) -> Result<()> {
    let (file, recorded) = (state.config.path.display(), recorded.unwrap_or_default());
    let (setting, summary) = (
        format!("{file} sets {VARIABLE} to {}", recorded.display()),
        libtorch.summary(),
    );
    let fix =
        "`cargo cuda-link init --convert` replaces that line with one that serves every checkout";
    if files::same(&recorded, &libtorch.root) {
        state.outcome.advice.push(format!(
            "{setting}, which another Python or machine will not have.\n{fix}."
        ));
    } else if recorded.exists() {
        state
            .outcome
            .advice
            .push(format!("{setting}, not to {summary}.\n{fix}."));
    } else {
        let fault = Finding::fault(
            Code::LibtorchNotFound,
            format!("{setting}, which does not exist"),
        );
        state
            .outcome
            .faults
            .push(fault.why(format!("this checkout has {summary}")).fix(fix));
        return Ok(());
    }
    record_the_rest(state, libtorch, recorded)
}

fn record_the_rest(state: &mut State<'_>, libtorch: &Libtorch, recorded: PathBuf) -> Result<()> {
    let has_old_abi_line = state.config.get("env", ABI).and_then(|line| line.as_str()) == Some("0");
    match libtorch.cxx11_abi {
        Some(false) => setting::record(state, ABI, "0".into(), "0".as_ref(), &libtorch.summary())?,
        Some(true) if has_old_abi_line => {
            state.outcome.changes.push(state.config.remove("env", ABI)?)
        }
        _ => {}
    }
    // Cargo builds torch-sys again for another spelling of the same folder.
    let in_shell = Variables::current()
        .folder(VARIABLE)
        .filter(|root| *root != recorded)
        .map(|_| VARIABLE);
    let asks_python =
        Some("LIBTORCH_USE_PYTORCH").filter(|name| state.context.env.raw(name).is_some());
    if let Some(name) = in_shell.or(asks_python) {
        let fix = "Unset it, so that every build uses the same libtorch.";
        state.outcome.advice.push(format!(
            "{name} is set, and wins over the recorded value. {fix}"
        ));
    }
    Ok(())
}
