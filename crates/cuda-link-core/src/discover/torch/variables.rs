//! Reads the `LIBTORCH*` variables.
//!
//! torch-sys takes each value literally, while cuda-link forgives quotes, relative paths and near
//! misses. In a build `with_torch_sys`, a value that the two would read differently is reported,
//! because the program must get only one libtorch.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::installed::installed;
use super::layout::{self, PROJECT_LINK};
use crate::base::{Code, Finding, Result, files};
use crate::context::{Context, Setting};

/// Paths to a libtorch's root from the folders that people name by mistake.
const NEAR_MISSES: &[&str] = &[
    "..",
    "../..",
    "libtorch",
    "torch",
    "Library",
    "lib/python3*/site-packages/torch",
    "Lib/site-packages/torch",
];

/// Reads a switch that torch-sys takes as on unless it is unset or has one of the values in `off`.
/// Where the user meant off and torch-sys reads on, this warns and follows torch-sys.
pub(super) fn switch(context: &Context, name: &str, off: &[&str], with_torch_sys: bool) -> bool {
    let Some(raw) = context.env.raw(name).map(|raw| raw.to_string_lossy()) else {
        return false;
    };
    let setting = Setting::new(name.to_owned(), &raw);
    let means_on = !setting.value.is_empty() && setting.flag() != Ok(false);
    if means_on || !with_torch_sys || off.contains(&&*raw) {
        return means_on;
    }
    let what = format!("{name} is {raw:?}, which torch-sys takes as on");
    let finding = Finding::warning(Code::TorchSysDisagrees, what)
        .why("cuda-link follows torch-sys, so that the program gets one libtorch")
        .fix(format!("unset {name} to turn it off, or set it to 1"));
    context.journal.warn(finding);
    true
}

type IsRoot<'a> = &'a dyn Fn(&Path) -> bool;

/// Reads a variable that names a root. Fails if it leads to no folder that `is_root` accepts, or if
/// torch-sys would take it for another folder.
pub(super) fn root(
    context: &Context,
    name: &str,
    with_torch_sys: bool,
    is_root: IsRoot<'_>,
) -> Result<Option<PathBuf>> {
    let meant = match context.env.setting(name)? {
        Some(setting) => Some(meant_root(context, &setting, is_root)?),
        None => None,
    };
    let raw = context.env.raw(name).map(Path::new);
    let agrees = match (&meant, raw) {
        (Some(meant), Some(raw)) => raw.has_root() && files::same(meant, raw),
        (meant, raw) => meant.is_none() && raw.is_none(),
    };
    if agrees || !with_torch_sys {
        return Ok(meant);
    }
    let seen = raw.map_or("not set".to_owned(), |raw| format!("\"{}\"", raw.display()));
    let what = format!("{name} is {seen}, which leads torch-sys to no libtorch, or to another");
    let why = format!(
        "torch-sys reads only {name} itself, exactly as it is set, \
         and needs the full path of the folder above `lib`"
    );
    let fix = match meant {
        Some(root) => context.machine.host.set_command(name, root.display()),
        None => format!("unset {name}"),
    };
    Err(Finding::fault(Code::TorchSysDisagrees, what)
        .why(why)
        .fix(fix))
}

/// Returns the folder that `setting` names if that is a root, or else a root nearby.
fn meant_root(context: &Context, setting: &Setting, is_root: IsRoot<'_>) -> Result<PathBuf> {
    let named = context.machine.path(&setting.value);
    if named.is_dir() {
        if is_root(&named) {
            return Ok(named);
        }
        // A parent counts only if the value names one of a libtorch's standard folders.
        let multiarch = context.machine.target.multiarch();
        let parts = ["lib", "lib64", "bin", "include", &multiarch];
        let is_part = parts.iter().any(|dir| named.ends_with(dir));
        for root in files::matching_any(&named, NEAR_MISSES) {
            if (is_part || !named.starts_with(&root)) && is_root(&root) {
                return Ok(root);
            }
        }
    }
    context.journal.watch(&named);
    Err(no_root(context, setting, &named))
}

fn no_root(context: &Context, setting: &Setting, named: &Path) -> Finding {
    let (machine, name) = (&context.machine, &setting.name);
    let is_static = matches!(context.env.untracked("LIBTORCH_STATIC"), Some(value) if value != "0");
    let expected = if name.contains("INCLUDE") {
        named.join("include").join("torch")
    } else {
        let marker = layout::marker(&machine.target, is_static);
        named.join("lib").join(marker)
    };
    let state = match fs::read_dir(named) {
        Ok(_) => "holds no libtorch".to_owned(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => "does not exist".to_owned(),
        Err(error) => format!("cannot be opened as a folder: {error}"),
    };
    let others = installed(context);
    let fix = if named.ends_with(PROJECT_LINK) {
        "run `cargo cuda-link init`, with --install if this checkout has no torch".into()
    } else if let Some(other) = others.first() {
        machine.host.set_command(name, other.root.display())
    } else {
        format!("set {name} to the folder that has libtorch's `lib` and `include` in it")
    };
    Finding::fault(Code::LibtorchNotFound, format!("{setting}, which {state}"))
        .why(setting.expected(expected.display()))
        .fix(fix)
}
