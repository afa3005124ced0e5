//! Finds the toolkit that a variable names. A wrong value is an error, and nothing else is tried.

use std::path::Path;

use super::toolkit::{Need, Toolkit};
use super::{candidates, layout, nvcc, view_origin};
use crate::base::{Code, Finding, Os, Result, files, text};
use crate::context::{Context, Setting};
use crate::discover::python;

/// The variables that name nvcc. They take precedence over those that name a root.
pub const COMPILER_VARIABLES: &[&str] = &["NVCC", "CUDACXX"];
/// The variables that name a toolkit's root, and that other tools read too.
pub const ROOT_VARIABLES: &[&str] = &[
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_ROOT",
    "CUDA_TOOLKIT_ROOT_DIR",
    "CUDAToolkit_ROOT",
];
/// Only cuda-link reads this variable, so it may name a Python environment, which other tools would
/// not understand.
pub const TOOLKIT_VARIABLE: &str = "CUDA_LINK_TOOLKIT";
/// Tells `cargo cuda-link init` in another checkout which release to install.
pub const RELEASE_VARIABLE: &str = "CUDA_LINK_INSTALL_CUDA";

/// Returns `None` if no variable names a toolkit. The user's own variables win over those that
/// `cargo cuda-link` has set for other tools.
pub(super) fn find(context: &Context, need: Need) -> Result<Option<Toolkit>> {
    let env = &context.env;
    match find_among(context, need, |name| env.user_setting(name))? {
        None => find_among(context, need, |name| env.setting(name)),
        found => Ok(found),
    }
}

fn find_among(
    context: &Context,
    need: Need,
    read: impl Fn(&str) -> Result<Option<Setting>>,
) -> Result<Option<Toolkit>> {
    for name in COMPILER_VARIABLES {
        if let Some(setting) = read(name)?
            && let Some(toolkit) = from_compiler(context, &setting, need)?
        {
            return Ok(Some(toolkit));
        }
    }
    for name in ROOT_VARIABLES.iter().chain([&TOOLKIT_VARIABLE]) {
        if let Some(setting) = read(name)?
            && !is_installer_default(context, &setting)
        {
            return from_root(context, &setting, need).map(Some);
        }
    }
    Ok(None)
}

/// Whether `setting` is the `CUDA_PATH` that NVIDIA's Windows installer sets for the whole machine.
/// That value says little about this build, so it only breaks ties between guesses.
pub fn is_installer_default(context: &Context, setting: &Setting) -> bool {
    let Context { env, machine, .. } = context;
    if machine.target.os != Os::Windows || setting.name != "CUDA_PATH" {
        return false;
    }
    let mut installs = candidates::windows_installs(env, machine);
    for (name, root) in &env.all {
        if name.starts_with("CUDA_PATH_V") {
            installs.push(root.into());
        }
    }
    let named = machine.path(&setting.value);
    installs.iter().any(|root| files::same(root, &named))
}

/// Returns `None` for a value such as `ccache nvcc` when there is no nvcc on `PATH`. Such a value
/// names a cache, and leaves the toolkit open.
fn from_compiler(context: &Context, setting: &Setting, need: Need) -> Result<Option<Toolkit>> {
    reject_deleted_view(setting)?;
    let name = &setting.name;
    let fault = |state: &str| {
        Finding::fault(Code::ToolkitNotFound, format!("{setting}, which {state}"))
            .fix(format!("set {name} to the full path of nvcc, or unset it"))
    };
    // The value is a path, which may have spaces, or a command line that has nvcc in it.
    let words = text::words(&setting.value);
    let in_command = || {
        context
            .tools
            .program(words.iter().find(|word| word.contains("nvcc"))?)
    };
    let Some(nvcc) = context.tools.program(&setting.value).or_else(in_command) else {
        if words.get(1).is_some_and(|word| word == "nvcc") {
            return Ok(None);
        }
        return Err(fault("is not a program").why("expected nvcc"));
    };
    let toolkit = layout::around_nvcc(&context.machine, &nvcc, name);
    match nvcc::complete(context, need, toolkit) {
        Ok(toolkit) => Ok(Some(toolkit)),
        Err(reason) => Err(fault("is not a working nvcc").why(reason)),
    }
}

/// The value may name a toolkit's root, one of its standard folders, or a Python environment.
fn from_root(context: &Context, setting: &Setting, need: Need) -> Result<Toolkit> {
    const PARTS: [&str; 6] = ["nvcc", "nvcc.exe", "bin", "lib", "lib64", "include"];
    reject_deleted_view(setting)?;
    let machine = &context.machine;
    let fault = |state: &str, why: String| {
        Finding::fault(Code::ToolkitNotFound, format!("{setting}, which {state}"))
            .why(why)
            .fix(fix_for_root(context, &setting.name))
    };
    let named = machine.path(&setting.value);
    let is_root = |path: &&Path| !PARTS.iter().any(|part| path.ends_with(part));
    let root = named.ancestors().find(is_root).unwrap_or(&named);
    let mut roots = vec![root.to_owned(), root.join("Library")];
    for site in python::site_packages(root) {
        roots.extend(layout::wheel_roots(&site));
    }
    for root in roots {
        let toolkit = layout::read(machine, &root, &setting.name);
        if toolkit.serves(need) && named.exists() {
            return nvcc::complete(context, need, toolkit)
                .map_err(|reason| fault("is not a working toolkit", reason));
        }
    }

    context.journal.watch(&named);
    let nvcc = named.join("bin").join(machine.host.program("nvcc"));
    let mut expected = nvcc.display().to_string();
    if need != Need::Compiler {
        expected += ", or the cudart library";
    }
    let state = if named.exists() {
        "holds no CUDA toolkit that can do this"
    } else {
        "does not exist"
    };
    Err(fault(state, setting.expected(expected)))
}

fn fix_for_root(context: &Context, name: &str) -> String {
    let install = if name != TOOLKIT_VARIABLE {
        ""
    } else if context.env.raw(RELEASE_VARIABLE).is_some() {
        "run `cargo cuda-link init --install`, "
    } else {
        "run `cargo cuda-link init` with `--venv DIR` or `--install --cuda 13.2`, "
    };
    format!(
        "{install}set {name} to the folder that has the toolkit's `bin` and `include` in it, \
         or unset it"
    )
}

/// Fails if `setting` points into a folder of symlinks from `cargo cuda-link exec` that no longer
/// leads to a toolkit.
fn reject_deleted_view(setting: &Setting) -> Result<()> {
    if !view_origin::is_gone(setting.value.as_ref()) {
        return Ok(());
    }
    let what = format!("{setting}, which leads to no toolkit any more");
    Err(Finding::fault(Code::ToolkitNotFound, what)
        .why("`cargo cuda-link exec` made that view, and it or its toolkit has been deleted")
        .fix("run `cargo cuda-link exec --print` again, and use the values that it gives"))
}
