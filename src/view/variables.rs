//! The variables that lead other tools to a view. Each value is the user's own, where they have one.

use std::env::{join_paths, split_paths};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::compilers;
pub(crate) use super::compilers::Variable;
use super::provide::View;
use crate::base::{Code, Finding, Os, Result, files, text};
use crate::context::{Context, Variables};
use crate::discover::Toolkit;
use crate::discover::cuda::named::{COMPILER_VARIABLES, ROOT_VARIABLES};
use crate::discover::cuda::view_mark::view_of;
use crate::plan::{path_text, refuse};

/// find_cuda_helper, which cust uses, reads no other on Linux.
const HELPER_ROOT: &str = "CUDA_LIBRARY_PATH";
const BINDGEN_FLAGS: &str = "BINDGEN_EXTRA_CLANG_ARGS";
const HEADER_FLAG: &str = "-isystem";

pub(crate) fn of(context: &Context, toolkit: &Toolkit, view: &View) -> Result<Vec<Variable>> {
    let Context { env, machine, .. } = context;
    path_text(&view.root)?;
    let mut defaults: Vec<Variable> = Vec::new();
    defaults.extend(ROOT_VARIABLES.iter().chain([&HELPER_ROOT]).map(|&name| (name, view.root.clone().into())));
    if let Some(nvcc) = &view.nvcc {
        defaults.extend(COMPILER_VARIABLES.iter().map(|&name| (name, nvcc.into())));
        defaults.extend(compilers::host(context, toolkit));
    }
    let mut variables = Vec::new();
    for (name, default) in defaults {
        variables.push((name, own_value(env, name).map_or(default, OsStr::to_owned)));
    }
    warn_of_other_toolkits(context, toolkit);
    if view.nvcc.is_some() {
        variables.extend(compilers::architectures(context, toolkit)?);
    }

    // Another nvcc that came first would mix two toolkits.
    let mut programs = Vec::from_iter(view.nvcc.as_ref().map(|_| view.root.join("bin")));
    if machine.host.os == Os::Windows {
        programs.extend_from_slice(&view.run_dirs);
    } else if machine.is_native() {
        variables.push(list(env, "LIBRARY_PATH", &[], &view.link_dirs)?);
        variables.push(list(env, "LD_LIBRARY_PATH", &[], &view.run_dirs)?);
    }
    variables.push(list(env, "PATH", &programs, &[])?);
    variables.push((BINDGEN_FLAGS, bindgen_flags(env, view).into()));
    Ok(variables)
}

/// What an earlier run left in the environment is ours, and may be out of date.
fn own_value<'a>(env: &'a Variables, name: &str) -> Option<&'a OsStr> {
    env.raw(name).filter(|value| !value.is_empty() && view_of(value.as_ref()).is_none())
}

fn warn_of_other_toolkits(Context { env, machine, journal, .. }: &Context, toolkit: &Toolkit) {
    let root = files::real(&toolkit.root);
    for name in ROOT_VARIABLES {
        let Some(named) = own_value(env, name).and(env.folder(name)).map(|dir| files::real(&machine.path(dir))) else {
            continue;
        };
        if !named.starts_with(&root) && !root.starts_with(&named) {
            let warning = Finding::warning(Code::ToolkitVersion, format!("{name} names {}", named.display()))
                .why(format!("{} chose {}, so a build may mix two toolkits", toolkit.found_via, toolkit.summary()))
                .fix("unset one of the two");
            journal.warn(warning);
        }
    }
}

/// The user's list of folders, between `first` and `last`.
fn list(env: &Variables, name: &'static str, first: &[PathBuf], last: &[PathBuf]) -> Result<Variable> {
    let mut own = Vec::from_iter(env.untracked(name).filter(|list| !list.is_empty()).into_iter().flat_map(split_paths));
    own.retain(|dir| view_of(dir).is_none() && !first.contains(dir) && !last.contains(dir));
    let joined: OsString = join_paths([first, &own, last].concat()).map_err(|_| {
        refuse(
            &text::join_paths(&[first, last].concat()),
            &format!("it has the sign that separates the folders of {name}"),
        )
    })?;
    Ok((name, joined))
}

/// The user's flags come first, and so their folders.
fn bindgen_flags(env: &Variables, view: &View) -> String {
    let include = view.root.join("include");
    let dirs = [include.clone(), include.join("cccl")].into_iter().filter(|dir| dir.is_dir());
    let ours: Vec<_> = dirs.map(|dir| format!("{HEADER_FLAG}{}", dir.display())).collect();
    let is_ours = |flag: &String| {
        ours.contains(flag) || flag.strip_prefix(HEADER_FLAG).is_some_and(|dir| view_of(Path::new(dir)).is_some())
    };
    let own = env.raw(BINDGEN_FLAGS).unwrap_or_default().to_string_lossy();
    // bindgen takes what it cannot split for one flag.
    let mut flags = shlex::split(&own).unwrap_or_else(|| vec![own.into_owned()]);
    flags.retain(|flag| !is_ours(flag));
    Vec::from_iter(flags.iter().chain(&ours).map(|flag| text::shell_quote(flag))).join(" ")
}
