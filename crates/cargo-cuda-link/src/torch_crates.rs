//! Prepares a build that has torch-sys: finds its libtorch, and leads it to the wrappers for its C++
//! and its links. `exec` and `bundle` hand the variables to cargo, and `init` stores them.

use std::path::Path;

use anyhow::{Context as _, Result};
use cuda_link_compile::host;
use cuda_link_compile::toolkit_dir::wrappers::{COMPILER_PATH, CXX_SCRIPT, WRAPPED_DEFAULT_CXX};
use cuda_link_compile::toolkit_dir::{self, Variable};
use cuda_link_core::base::{Finding, Os};
use cuda_link_core::check::tch;
use cuda_link_core::context::{Context, Setting, Variables};
use cuda_link_core::discover::torch::search;
use cuda_link_core::discover::{Libtorch, Source};
use cuda_link_core::link::torch_sys;
use cuda_link_core::package::lockfile::TCH;
use cuda_link_core::package::{Package, TorchSys};
use cuda_link_core::plan::path_text;
use semver::Version;

use super::project::Project;

pub(crate) const LIBTORCH: &str = "LIBTORCH";
pub(crate) const ABI: &str = "LIBTORCH_CXX11_ABI";
pub(crate) const CXX: &str = "CXX";
const KNOWN_WRAPPER: &str = "CC_KNOWN_WRAPPER_CUSTOM";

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
    let (Some(found), Some(tch), Some(project)) = (&libtorch, tch, project) else {
        return Ok(libtorch);
    };
    if let Err(mismatch) = require_match(context, tch, found) {
        let package = project.describe(context);
        if package.doc_only || package.downloads {
            // Such a torch-sys does without a libtorch, unless the user has named one.
            return Ok(libtorch.filter(|found| !matches!(found.source, Source::Guess(_))));
        }
        if always_uses_tch(project) {
            return Err(mismatch);
        }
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
        } else {
            // `cargo install` would not read it from the project's configuration.
            variables.extend(Variable::of_user(env, LIBTORCH));
        }
        variables.push(Variable::ours(
            torch_sys::BUILD_VARIABLE,
            torch_sys::version_and_backend(libtorch),
        ));
        if libtorch.cxx11_abi == Some(false) {
            variables.push(Variable::of_user_or(env, ABI, "0"));
        }
    }
    let chosen = chosen_compiler(env, variables)?;
    if let Some(script) = add_wrappers(context, variables)?
        && let Some(Setting { name, value }) = chosen
        && name == CXX
    {
        // cc prefers this form, so `CXX` can stay. It knows only one wrapper, so a value such as
        // `ccache g++` stays as it is. Setting it still makes cargo build torch-sys and link anew.
        let has_launcher = value.split(' ').next().is_some_and(host::is_launcher);
        let command = if has_launcher || Path::new(&value).is_file() && value.contains(' ') {
            value
        } else {
            format!("{script} {value}")
        };
        variables.push(Variable::ours("HOST_CXX", command));
    }
    Ok(())
}

/// The C++ compiler that the user has chosen, or that `variables` have for nvcc's sake.
pub(crate) fn chosen_compiler(env: &Variables, variables: &[Variable]) -> Result<Option<Setting>> {
    let for_nvcc = variables.iter().find(|variable| variable.name == CXX);
    let for_nvcc =
        for_nvcc.map(|variable| Setting::new(CXX.to_owned(), &variable.value.to_string_lossy()));
    Ok(env.user_setting(CXX)?.or(for_nvcc))
}

/// Adds the variables that lead to the wrappers, which are for Linux alone. Only the default C++
/// compiler gets its wrapper here. Returns that wrapper's path, if cc can use it.
pub(crate) fn add_wrappers(
    context: &Context,
    variables: &mut Vec<Variable>,
) -> Result<Option<String>> {
    let Context { env, machine, .. } = context;
    if machine.host.os != Os::Linux || !machine.is_native() {
        return Ok(None);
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
    let script = path_text(&dir.join(CXX_SCRIPT))?.to_owned();
    // cc splits a compiler's name at spaces, and can be told of only one wrapper.
    if script.contains(char::is_whitespace) || env.user_setting(KNOWN_WRAPPER)?.is_some() {
        return Ok(None);
    }
    variables.push(Variable::ours(KNOWN_WRAPPER, CXX_SCRIPT));
    if chosen_compiler(env, variables)?.is_none() {
        // `CXX` is the last form that cc reads, so any that a user sets later wins over this one.
        variables.push(Variable::ours(CXX, dir.join(WRAPPED_DEFAULT_CXX)));
        // A cross build would take `CXX` too. An empty value makes cc choose by the target.
        variables.push(Variable::of_user_or(env, "TARGET_CXX", ""));
    }
    Ok(Some(script))
}
