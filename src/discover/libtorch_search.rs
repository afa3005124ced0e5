//! Chooses the libtorch that torch-sys chooses. Two copies in one program is the worst outcome.

use std::path::{Path, PathBuf};

use super::libtorch::Libtorch;
use super::libtorch_layout::{self as layout, Location};
use super::python;
use crate::check::{Code, Finding, Result};
use crate::context::Context;
use crate::environment::Setting;
use crate::files;
use crate::lean::Gather;
use crate::package::Package;
use crate::target::Os;

pub(super) const USE_PYTORCH: &str = "LIBTORCH_USE_PYTORCH";

/// Roots that torch-sys does not look at.
const SYSTEM_ROOTS: &[&str] =
    &["usr", "usr/local", "opt/libtorch", "opt/homebrew/opt/pytorch", "usr/local/opt/pytorch"];

/// Where the root is, from the folders that people name in its place.
const NEAR_MISSES: &[&str] =
    &["..", "../..", "libtorch", "torch", "Library", "lib/python3*/site-packages/torch", "Lib/site-packages/torch"];

/// The libtorch that a variable or torch-sys names, if any.
pub(crate) fn selected(context: &Context, package: &Package) -> Result<Option<Libtorch>> {
    let with_torch_sys = package.torch_sys.may_be_linked();
    let is_static = is_static(context, with_torch_sys);
    let mut sites = Vec::new();
    let location = if uses_pytorch(context, with_torch_sys) {
        let root;
        (root, sites) = python::find_torch(context)?;
        Location::new(&root, USE_PYTORCH)
    } else {
        let lib_root = root_in(context, "LIBTORCH_LIB", with_torch_sys, &|dir| has_libraries(context, dir, is_static))?;
        let is_root =
            |dir: &Path| if lib_root.is_some() { dir.is_dir() } else { has_libraries(context, dir, is_static) };
        let reported = context.env.untracked("DEP_TCH_LIBTORCH_LIB").map(|dir| files::parent(dir.as_ref()).to_owned());
        let system = context.system_path("/usr");
        let mut location = match (root_in(context, "LIBTORCH", with_torch_sys, &is_root)?, reported) {
            (Some(root), _) => Location::new(&root, "LIBTORCH"),
            (None, Some(root)) => Location::new(&root, "torch-sys"),
            (None, None)
                if with_torch_sys && context.env.target.os == Os::Linux && system.join("lib/libtorch.so").exists() =>
            {
                Location::new(&system, "the system's folder")
            }
            (None, None) => {
                context.note(format!("libtorch: neither LIBTORCH nor {USE_PYTORCH} is set"));
                return Ok(None);
            }
        };
        let include_root =
            root_in(context, "LIBTORCH_INCLUDE", with_torch_sys, &|dir| dir.join("include/torch").is_dir())?;
        location.lib_root = lib_root.unwrap_or(location.lib_root);
        location.include_root = include_root.unwrap_or(location.include_root);
        location
    };
    let mut libtorch = layout::read(context, Location { is_static, ..location })?;
    libtorch.sites = files::unique([libtorch.sites, sites].concat());
    Ok(Some(chosen(context, libtorch)))
}

/// The libtorch to use when one is needed.
pub(crate) fn require(context: &Context, package: &Package) -> Result<Libtorch> {
    selected(context, package)?.map_or_else(|| guess(context, package), Ok)
}

/// What is left when nothing names a libtorch. With torch-sys that is only advice, since it would not follow a guess.
pub(crate) fn guess(context: &Context, package: &Package) -> Result<Libtorch> {
    let fault =
        Finding::fault(Code::LibtorchNotFound, format!("no libtorch is selected: set LIBTORCH or {USE_PYTORCH}"));
    match installed(context).into_iter().next() {
        Some(libtorch) if !package.torch_sys.may_be_linked() => Ok(chosen(context, libtorch)),
        Some(libtorch) => Err(fault
            .why(format!("there is {}, but torch-sys does not look there by itself", libtorch.summary()))
            .fix(context.env.host.set_command("LIBTORCH", libtorch.root.display()))),
        None => Err(fault
            .why("none is in the active environment or in the system's folders")
            .fix("run `cargo cuda-link init --install`, or set LIBTORCH to an unpacked libtorch or to torch's folder in site-packages")),
    }
}

/// Every libtorch in the active environments and the system's folders.
pub(crate) fn installed(context: &Context) -> Vec<Libtorch> {
    let mut places: Vec<(PathBuf, &str)> = Vec::new();
    let mut environments = python::active_environments(context);
    environments.push(("the package's .venv", context.package_dir().join(".venv")));
    for (via, prefix) in environments {
        let wheels = python::site_packages(&prefix).into_iter().map(|site| site.join("torch"));
        places.extend([prefix.clone(), prefix.join("Library")].into_iter().chain(wheels).map(|root| (root, via)));
    }
    places.extend(SYSTEM_ROOTS.iter().map(|root| (context.system_path(format!("/{root}")), "the system's folders")));
    places.retain(|(root, _)| root.is_dir());
    let read = |(root, via): (PathBuf, &str)| {
        let result = layout::read(context, Location::new(&root, via));
        result.inspect_err(|fault| context.note(format!("libtorch: {} ({})", fault.what, fault.why))).ok()
    };
    places.into_iter().filter_map(read).gather()
}

fn chosen(context: &Context, libtorch: Libtorch) -> Libtorch {
    context.note(format!("libtorch: chose {}, through {}", libtorch.summary(), libtorch.found_via));
    // Installers keep the files' old times, which cargo takes for no change, but a folder's time does move.
    // A shared prefix is too large and too busy to watch, so there a small folder of libtorch's own stands in.
    let shares_prefix = !libtorch.sites.iter().any(|site| libtorch.root.starts_with(site))
        && !libtorch.root.join("build-version").exists()
        && ["bin", "conda-meta"].iter().any(|dir| libtorch.root.join(dir).is_dir());
    let folder = if shares_prefix { libtorch.root.join("share/cmake/Torch") } else { libtorch.lib_dir.clone() };
    let marker = libtorch.lib_dir.join(layout::marker(&context.env.target, libtorch.is_static));
    let versions = ["build-version", "version.py"].map(|name| libtorch.root.join(name));
    [folder, marker].into_iter().chain(versions).filter(|path| path.exists()).for_each(|path| context.watch(path));
    // Cargo sees that a link was pointed elsewhere only when it watches the link itself.
    if libtorch.root.is_symlink() && libtorch.sites.is_empty() {
        context.watch(&libtorch.root);
    }
    libtorch
}

fn has_libraries(context: &Context, root: &Path, is_static: bool) -> bool {
    layout::lib_dir(&context.env.target, root, is_static).is_some()
}

/// Reads a switch that torch-sys takes as on unless it has one of the values in `off`.
fn switch(context: &Context, name: &str, off: &[&str], with_torch_sys: bool) -> bool {
    let Some(raw) = context.env.raw(name).map(|raw| raw.to_string_lossy()) else { return false };
    let setting = Setting::new(name.to_owned(), &raw);
    let meant = !setting.value.is_empty() && setting.flag() != Ok(false);
    if meant || !with_torch_sys || off.contains(&&*raw) {
        return meant;
    }
    context.report(
        Finding::warning(Code::TorchSysDisagrees, format!("{name} is {raw:?}, which torch-sys takes as on"))
            .why("cuda-link follows torch-sys, so that the program gets one libtorch")
            .fix(format!("unset {name} to turn it off, or set it to 1")),
    );
    true
}

fn uses_pytorch(context: &Context, with_torch_sys: bool) -> bool {
    switch(context, USE_PYTORCH, &[], with_torch_sys)
}

fn is_static(context: &Context, with_torch_sys: bool) -> bool {
    switch(context, "LIBTORCH_STATIC", &["0", "false", "FALSE"], with_torch_sys)
}

/// The root that a variable means. torch-sys takes the text as it stands, so with it the two must agree.
fn root_in(
    context: &Context,
    name: &str,
    with_torch_sys: bool,
    is_root: &dyn Fn(&Path) -> bool,
) -> Result<Option<PathBuf>> {
    let meant = context.env.setting(name)?.map(|setting| meant_root(context, &setting, is_root)).transpose()?;
    let raw = context.env.raw(name).map(Path::new);
    let agrees = match (&meant, raw) {
        (Some(meant), Some(raw)) => raw.has_root() && files::same(meant, raw),
        (meant, raw) => meant.is_none() && raw.is_none(),
    };
    if agrees || !with_torch_sys {
        return Ok(meant);
    }
    let seen = raw.map_or("not set".to_owned(), |raw| format!("\"{}\"", raw.display()));
    Err(Finding::fault(
        Code::TorchSysDisagrees,
        format!("{name} is {seen}, which leads torch-sys to no libtorch, or to another"),
    )
    .why(format!(
        "torch-sys reads only {name} itself, exactly as it is set, and needs the full path of the folder above `lib`"
    ))
    .fix(meant.map_or(format!("unset {name}"), |root| context.env.host.set_command(name, root.display()))))
}

fn meant_root(context: &Context, setting: &Setting, is_root: &dyn Fn(&Path) -> bool) -> Result<PathBuf> {
    let named = context.path(&setting.value);
    let near = NEAR_MISSES.iter().flat_map(|pattern| files::matching(&named, pattern));
    // A parent counts only when the value names one of its own folders, not something that merely lies in it.
    let is_part =
        ["lib", "lib64", "bin", "include", &context.env.target.multiarch()].iter().any(|dir| named.ends_with(dir));
    let mut roots = std::iter::once(named.clone()).chain(near.filter(|root| is_part || !named.starts_with(root)));
    if let Some(root) = roots.find(|root| named.is_dir() && is_root(root)) {
        return Ok(root);
    }
    context.watch(&named);
    let is_static = context.env.untracked("LIBTORCH_STATIC").is_some_and(|value| value != "0");
    let expected = match setting.name.contains("INCLUDE") {
        true => named.join("include").join("torch"),
        false => named.join("lib").join(layout::marker(&context.env.target, is_static)),
    };
    let state = match std::fs::read_dir(&named) {
        Ok(_) => "holds no libtorch".to_owned(),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => "does not exist".to_owned(),
        Err(error) => format!("cannot be opened as a folder: {error}"),
    };
    let expected = format!("expected {}", expected.display());
    let other = installed(context).into_iter().next();
    Err(Finding::fault(Code::LibtorchNotFound, format!("{setting}, which {state}"))
        .why(setting.list_hint().map_or(expected.clone(), |hint| format!("{hint}; {expected}")))
        .fix(other.map_or_else(
            || format!("set {} to the folder that has libtorch's `lib` and `include` in it", setting.name),
            |other| context.env.host.set_command(&setting.name, other.root.display()),
        )))
}
