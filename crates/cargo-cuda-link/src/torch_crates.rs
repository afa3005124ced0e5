//! Prepares a build that has torch-sys: finds its libtorch, and leads it to the wrappers for its C++
//! and its links. `exec` and `bundle` hand the variables to cargo, and `init` stores them.

use std::path::Path;

use anyhow::{Context as _, Result};
use cuda_link_compile::toolkit_dir::wrappers::{COMPILER_PATH, CXX_SCRIPT};
use cuda_link_compile::toolkit_dir::{self, Kind, Variable};
use cuda_link_core::base::{Finding, Os};
use cuda_link_core::check::tch;
use cuda_link_core::context::{Context, Setting, Variables};
use cuda_link_core::discover::torch::search;
use cuda_link_core::discover::{Libtorch, Source};
use cuda_link_core::link::torch_sys;
use cuda_link_core::package::lockfile::TCH;
use cuda_link_core::package::{Package, TorchSys};
use semver::Version;

use super::project::Project;

pub(crate) const LIBTORCH: &str = "LIBTORCH";
pub(crate) const ABI: &str = "LIBTORCH_CXX11_ABI";
pub(crate) const CXX: &str = "CXX";

/// Returns the libtorch that the variables name, or else an installed one, if possible of the
/// version that the workspace's tch needs.
///
/// A lock file also lists what no feature turns on. So this fails for the lack of a fitting
/// libtorch only if a member always depends on tch. In other builds the C++ wrapper checks.
pub(crate) fn find(
    context: &Context,
    project: Option<&Project>,
) -> Result<Option<Libtorch>, Finding> {
    let tch = project.and_then(|project| project.lockfile.torch_sys_version());
    let mut libtorch = search::selected(context, TorchSys::Absent)?;
    if libtorch.is_none() && context.machine.is_native() {
        libtorch = best_for(tch.as_ref(), search::installed(context));
    }
    if let (Some(libtorch), Some(tch)) = (&libtorch, tch)
        && project.is_some_and(always_uses_tch)
    {
        require_match(context, tch, libtorch)?;
    }
    Ok(libtorch)
}

/// Returns the first of `candidates` that has the version for `tch`, or else the first of all.
pub(crate) fn best_for(tch: Option<&Version>, candidates: Vec<Libtorch>) -> Option<Libtorch> {
    let wanted = tch.and_then(tch::torch_for);
    let fits = |libtorch: &&Libtorch| wanted.is_none() || libtorch.version.as_ref() == wanted;
    candidates.iter().find(fits).or(candidates.first()).cloned()
}

fn always_uses_tch(project: &Project) -> bool {
    project.members.iter().all(|member| {
        let mut dependencies = member.dependencies.iter();
        dependencies.any(|dependency| TCH.contains(&&*dependency.name) && !dependency.optional)
    })
}

/// The fix suits someone who cannot change tch's version, and leaves their own torch alone.
pub(crate) fn require_match(
    context: &Context,
    tch: Version,
    libtorch: &Libtorch,
) -> Result<(), Finding> {
    let wanted = tch::torch_for(&tch);
    let package = Package {
        tch_version: Some(tch),
        torch_sys: TorchSys::Certain,
        ..Package::default()
    };
    let (Some(fault), Some(wanted)) = (tch::version(&context.env, &package, libtorch), wanted)
    else {
        return Ok(());
    };
    let venv = format!("torch-{wanted}");
    let mut fix = if context.machine.host.os == Os::Windows {
        format!("run `py -m venv {venv}; {venv}\\Scripts\\activate; pip install torch=={wanted}`")
    } else {
        format!(
            "run `python3 -m venv {venv} && . {venv}/bin/activate && pip install torch=={wanted}`"
        )
    };
    if context.env.user_setting(LIBTORCH)?.is_some() {
        fix += &format!(
            ", and unset {LIBTORCH}. If `cargo cuda-link init` has set it, run that again"
        );
    }
    Err(fault.fix(fix))
}

/// Adds all that one run of cargo needs in order to build torch-sys against `libtorch`.
pub(crate) fn add_for_command(
    context: &Context,
    libtorch: Option<&Libtorch>,
    variables: &mut Vec<Variable>,
) -> Result<()> {
    let env = &context.env;
    if let Some(libtorch) = libtorch {
        if let Source::Guess(_) = libtorch.source {
            variables.push(Variable::ours(LIBTORCH, &libtorch.root));
        }
        variables.push(Variable::ours(
            torch_sys::BUILD_VARIABLE,
            torch_sys::build(libtorch),
        ));
        if libtorch.cxx11_abi == Some(false) {
            variables.push(Variable::of_user_or(env, ABI, "0"));
        }
    }
    add_wrappers(context, env.user_setting(CXX)?.as_ref(), variables)
}

/// Adds the variables that lead to the wrappers, which are for Linux alone. `users_cxx` is the
/// compiler that the user has chosen, if any.
pub(crate) fn add_wrappers(
    context: &Context,
    users_cxx: Option<&Setting>,
    variables: &mut Vec<Variable>,
) -> Result<()> {
    let Context { env, machine, .. } = context;
    if machine.host.os != Os::Linux || !machine.is_native() {
        return Ok(());
    }
    let command = std::env::current_exe().context("cannot find this program's own file")?;
    let dir = toolkit_dir::provide_for_libtorch(context, &command)?;
    // A toolkit's view has the same linkers.
    if variables
        .iter()
        .all(|variable| variable.name != COMPILER_PATH)
    {
        variables.push(toolkit_dir::compiler_path(env, &dir)?);
    }
    variables.push(Variable::of_user_or(
        env,
        "CC_KNOWN_WRAPPER_CUSTOM",
        CXX_SCRIPT,
    ));
    let script = dir.join(CXX_SCRIPT);
    match users_cxx {
        None => wrap_default_compiler(env, &script, variables),
        // cc prefers this form, so the user's own value can stay.
        Some(Setting { name, value, .. }) if name == CXX => {
            let command = wrapped(&script, value);
            variables.extend(command.map(|command| Variable::ours("HOST_CXX", command)));
        }
        Some(_) => {}
    }
    Ok(())
}

/// `CXX` is the last form that cc reads, so any that a user sets later wins over this one.
fn wrap_default_compiler(env: &Variables, script: &Path, variables: &mut Vec<Variable>) {
    let for_nvcc = variables
        .iter()
        .find(|variable| variable.name == CXX && variable.kind == Kind::Ours);
    let compiler = for_nvcc.map_or("c++".into(), |variable| variable.value.to_string_lossy());
    if let Some(command) = wrapped(script, &compiler) {
        variables.retain(|variable| variable.name != CXX);
        variables.push(Variable::ours(CXX, command));
        // A cross build would take `CXX` too. An empty value makes cc choose by the target.
        variables.push(Variable::of_user_or(env, "TARGET_CXX", ""));
    }
}

/// Returns `None` if either has a space, since cc splits the value there.
fn wrapped(script: &Path, compiler: &str) -> Option<String> {
    let command = format!("{} {compiler}", script.to_str()?);
    (command.split_whitespace().count() == 2).then_some(command)
}
