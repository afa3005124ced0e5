//! The variables that lead other tools to a view. Each value is the user's own, where they have
//! one.

use std::collections::{BTreeMap, HashMap};
use std::env::{join_paths, split_paths};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Code, Finding, Os, Result, files, text};
use cuda_link_core::context::{Context, Derived, Variables};
use cuda_link_core::discover::Toolkit;
use cuda_link_core::discover::cuda::named::{
    COMPILER_VARIABLES, ROOT_VARIABLES, is_installer_default,
};
use cuda_link_core::discover::cuda::temporary;
use cuda_link_core::discover::cuda::view_origin::view_of;
use cuda_link_core::plan::{path_text, refuse};

use super::compilers;
use super::provide::ToolkitDir;
use super::variable::{Kind, Variable};
use super::wrappers::{COMPILER_PATH, LINKER_DIR};
use crate::host::HostCompiler;

pub const LOADER_PATH: &str = "LD_LIBRARY_PATH";
const LINKER_PATH: &str = "LIBRARY_PATH";
const MSVC_LIBRARIES: &str = "LIB";
const MSVC_HEADERS: &str = "INCLUDE";
const CMAKE_PATH: &str = "CMAKE_PREFIX_PATH";
/// The cmake crate overwrites the one above with the build script's own.
const CMAKE_HEADERS: &str = "CMAKE_INCLUDE_PATH";
const CMAKE_LIBRARIES: &str = "CMAKE_LIBRARY_PATH";
/// find_cuda_helper, which cust uses, reads no other on Linux.
const HELPER_ROOT: &str = "CUDA_LIBRARY_PATH";
const BINDGEN_FLAGS: &str = "BINDGEN_EXTRA_CLANG_ARGS";
const HEADER_FLAG: &str = "-isystem";

/// These differ from shell to shell, and cargo's configuration cannot add to them.
pub const SHELL_LISTS: [&str; 2] = ["PATH", LOADER_PATH];
/// The variables that hold the user's entries and ours.
pub const LISTS: [&str; 10] = [
    LOADER_PATH,
    LINKER_PATH,
    MSVC_LIBRARIES,
    MSVC_HEADERS,
    CMAKE_PATH,
    CMAKE_HEADERS,
    CMAKE_LIBRARIES,
    BINDGEN_FLAGS,
    COMPILER_PATH,
    "PATH",
];

/// Every variable that another tool needs in order to use `view`.
pub fn variables(context: &Context, toolkit: &Toolkit, view: &ToolkitDir) -> Result<Vec<Variable>> {
    let env = &context.env;
    let mut variables = Vec::new();
    path_text(&view.root)?;
    for &name in ROOT_VARIABLES.iter().chain([&HELPER_ROOT]) {
        variables.push(if is_machine_wide(context, name) {
            Variable {
                name,
                value: view.root.clone().into(),
                kind: Kind::Replacing,
            }
        } else {
            Variable::of_user_or(env, name, &view.root)
        });
    }
    warn_of_other_toolkits(context, toolkit, view);
    let mut host = None;
    if let Some(nvcc) = &view.nvcc {
        variables.extend(
            COMPILER_VARIABLES
                .iter()
                .map(|name| Variable::of_user_or(env, name, nvcc)),
        );
        host = compilers::find_host(context, toolkit);
        if let Some(host) = &host {
            variables.extend(compilers::host_variables(context, toolkit, host));
        }
        variables.extend(compilers::architectures(context, toolkit)?);
    }
    variables.extend(search_paths(context, view, host.as_ref())?);
    variables.push(Variable {
        name: BINDGEN_FLAGS,
        value: bindgen_flags(env, view).into(),
        kind: Kind::List,
    });
    Ok(variables)
}

/// Adds the variable that tells our values from the user's.
pub fn with_derived(mut variables: Vec<Variable>) -> Vec<Variable> {
    let is_ours =
        |variable: &&Variable| variable.kind != Kind::User && !SHELL_LISTS.contains(&variable.name);
    let ours = variables.iter().filter(is_ours);
    let derived = Derived::write(ours.map(|variable| (variable.name, variable.value.as_os_str())));
    variables.push(Variable::ours(Derived::VARIABLE, derived));
    variables
}

/// Leads gcc and clang to the linkers in a folder of wrappers.
pub fn compiler_path(env: &Variables, wrappers: &Path) -> Result<Variable> {
    list(env, COMPILER_PATH, &[wrappers.join(LINKER_DIR)], &[])
}

/// The lists of folders in which tools look for programs, libraries and headers.
fn search_paths(
    context: &Context,
    view: &ToolkitDir,
    host: Option<&HostCompiler>,
) -> Result<Vec<Variable>> {
    let Context { env, machine, .. } = context;
    let mut variables = Vec::new();
    // Another nvcc that came first would mix two toolkits.
    let mut programs = if view.nvcc.is_some() {
        vec![view.root.join("bin")]
    } else {
        Vec::new()
    };
    if machine.host.os == Os::Windows {
        for (name, dir) in temporary::replacement(machine) {
            variables.push(Variable {
                name,
                value: dir.into(),
                kind: Kind::Replacing,
            });
        }
        // nvcc finds cl only as a developer prompt would have it.
        let with_msvc = |ours: &[PathBuf], name: &str| {
            let lists = host
                .iter()
                .flat_map(|host| &host.env)
                .filter(|(other, _)| other == name);
            let of_msvc = lists.flat_map(|(_, list)| split_paths(list));
            files::unique(ours.iter().cloned().chain(of_msvc).collect())
        };
        programs = with_msvc(&[programs, view.run_dirs.clone()].concat(), "PATH");
        for (name, dirs) in [
            (MSVC_LIBRARIES, &view.link_dirs),
            (MSVC_HEADERS, &view.include_dirs),
        ] {
            variables.push(list(env, name, &with_msvc(dirs, name), &[])?);
        }
    } else if machine.is_native() {
        variables.push(list(env, LINKER_PATH, &[], &view.link_dirs)?);
        variables.push(list(env, LOADER_PATH, &[], &view.run_dirs)?);
        if view.is_wrapped {
            variables.push(compiler_path(env, &view.root)?);
        }
    }
    let (headers, libraries) = match machine.target.os {
        Os::Windows => (view.include_dirs.clone(), view.link_dirs.clone()),
        _ => (
            vec![view.root.join("include")],
            vec![view.root.join("lib64")],
        ),
    };
    variables.push(list(
        env,
        CMAKE_PATH,
        &[],
        std::slice::from_ref(&view.root),
    )?);
    variables.push(list(env, CMAKE_HEADERS, &[], &files::unique(headers))?);
    variables.push(list(env, CMAKE_LIBRARIES, &[], &files::unique(libraries))?);
    variables.push(list(env, "PATH", &programs, &[])?);
    Ok(variables)
}

/// Takes what an earlier run left out of a shell's variables, since it may be out of date.
pub fn forget_earlier(variables: &mut HashMap<String, OsString>) {
    let derived = Derived::read(variables.remove(Derived::VARIABLE).as_deref());
    variables.retain(|name, value| LISTS.contains(&name.as_str()) || !derived.has(name, value));
    // The other lists are cleaned when they are written again. This one would lead the search to
    // the view's nvcc.
    if let Some(path) = variables.get_mut("PATH") {
        *path = without_views(path);
    }
}

/// The variables to compile with, which lead to no view. Its linkers would make the cache key
/// differ, and an nvcc that is only a front for the next one on `PATH` would start our wrapper.
pub fn for_compiler(env: &Variables) -> BTreeMap<OsString, OsString> {
    let all = env.all.iter();
    let mut variables = BTreeMap::from_iter(all.map(|(name, value)| (name.into(), value.clone())));
    for name in [COMPILER_PATH, "PATH"] {
        if let Some(list) = variables
            .remove(OsStr::new(name))
            .map(|list| without_views(&list))
            && !list.is_empty()
        {
            variables.insert(name.into(), list);
        }
    }
    variables
}

/// A list of folders, less those that lie in a view.
pub fn without_views(list: &OsStr) -> OsString {
    let rest = split_paths(list).filter(|dir| view_of(dir).is_none());
    join_paths(rest).unwrap_or_else(|_| list.to_owned())
}

fn is_machine_wide(context: &Context, name: &str) -> bool {
    context
        .env
        .setting(name)
        .is_ok_and(|setting| setting.is_some_and(|setting| is_installer_default(context, &setting)))
}

fn warn_of_other_toolkits(context: &Context, toolkit: &Toolkit, view: &ToolkitDir) {
    let Context {
        env,
        machine,
        journal,
        ..
    } = context;
    let root = files::real(&toolkit.root);
    for name in ROOT_VARIABLES
        .iter()
        .filter(|name| !is_machine_wide(context, name))
    {
        let Some(named) = Variable::of_user(env, name)
            .and(env.folder(name))
            .filter(|dir| *dir != view.root)
        else {
            continue;
        };
        let named = files::real(&machine.path(named));
        if !named.starts_with(&root) && !root.starts_with(&named) {
            let warning = Finding::warning(
                Code::ToolkitVersion,
                format!("{name} names {}", named.display()),
            )
            .why(format!(
                "{} chose {}, so a build may mix two toolkits",
                toolkit.found_via,
                toolkit.summary()
            ))
            .fix("unset one of the two");
            journal.warn(warning);
        }
    }
}

/// The user's list of folders, between `first` and `last`.
fn list(
    env: &Variables,
    name: &'static str,
    first: &[PathBuf],
    last: &[PathBuf],
) -> Result<Variable> {
    let mut users = Vec::from_iter(
        env.untracked(name)
            .filter(|list| !list.is_empty())
            .into_iter()
            .flat_map(split_paths),
    );
    users.retain(|dir| view_of(dir).is_none() && !first.contains(dir) && !last.contains(dir));
    let joined = join_paths([first, &users, last].concat()).map_err(|_| {
        refuse(
            &text::join_paths(&[first, last].concat()),
            &format!("it has the sign that separates the folders of {name}"),
        )
    })?;
    Ok(Variable {
        name,
        value: joined,
        kind: Kind::List,
    })
}

/// The user's flags come first, and so their folders.
fn bindgen_flags(env: &Variables, view: &ToolkitDir) -> String {
    let include = view.root.join("include");
    let dirs = [include.clone(), include.join("cccl")]
        .into_iter()
        .filter(|dir| dir.is_dir());
    let ours: Vec<_> = dirs
        .map(|dir| format!("{HEADER_FLAG}{}", dir.display()))
        .collect();
    let is_ours = |flag: &String| {
        ours.contains(flag)
            || flag
                .strip_prefix(HEADER_FLAG)
                .is_some_and(|dir| view_of(Path::new(dir)).is_some())
    };
    let users = env.raw(BINDGEN_FLAGS).unwrap_or_default().to_string_lossy();
    // bindgen takes what it cannot split for one flag.
    let mut flags = shlex::split(&users).unwrap_or_else(|| vec![users.into_owned()]);
    flags.retain(|flag| !is_ours(flag));
    Vec::from_iter(
        flags
            .iter()
            .chain(&ours)
            .map(|flag| text::shell_quote(flag)),
    )
    .join(" ")
}
