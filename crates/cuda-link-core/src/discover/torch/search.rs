//! Chooses the libtorch that torch-sys chooses. Two copies in one program is the worst outcome.

use std::path::{Path, PathBuf};

use super::layout::{self, Location};
use super::libtorch::{Libtorch, Source};
use crate::base::{Code, Finding, Os, Result, Target, files};
use crate::context::{Context, Journal, Setting, Variables};
use crate::discover::python;
use crate::package::TorchSys;

const USE_PYTORCH: &str = "LIBTORCH_USE_PYTORCH";

/// Below a workspace's root, the link that `init` makes to this checkout's libtorch.
pub const PROJECT_LINK: &str = ".cuda-link/libtorch";
/// Beside it, the path that it leads to. Cargo would scan all of torch if it watched the link.
pub const PROJECT_LINK_RECEIPT: &str = "leads-to";

/// Roots that torch-sys does not look at.
const SYSTEM_ROOTS: &[&str] = &[
    "usr",
    "usr/local",
    "opt/libtorch",
    "opt/homebrew/opt/pytorch",
    "usr/local/opt/pytorch",
];

/// Where the root is, from the folders that people name in its place.
const NEAR_MISSES: &[&str] = &[
    "..",
    "../..",
    "libtorch",
    "torch",
    "Library",
    "lib/python3*/site-packages/torch",
    "Lib/site-packages/torch",
];

/// The libtorch that a variable or torch-sys names, if any.
pub fn selected(context: &Context, torch_sys: TorchSys) -> Result<Option<Libtorch>> {
    let Context {
        env,
        machine,
        journal,
        ..
    } = context;
    let with_torch_sys = torch_sys.may_be_linked();
    let is_static = switch(
        env,
        journal,
        "LIBTORCH_STATIC",
        &["0", "false", "FALSE"],
        with_torch_sys,
    );
    let (location, sites) = if switch(env, journal, USE_PYTORCH, &[], with_torch_sys) {
        let torch = python::find_torch(context)?;
        (Location::new(&torch.dir, Source::Python), torch.search_path)
    } else if let Some(location) = without_python(context, with_torch_sys, is_static)? {
        (location, Vec::new())
    } else {
        journal.note(format!(
            "libtorch: neither LIBTORCH nor {USE_PYTORCH} is set"
        ));
        return Ok(None);
    };
    let mut libtorch = layout::read(
        &machine.target,
        journal,
        Location {
            is_static,
            ..location
        },
    )?;
    libtorch.sites = files::unique([libtorch.sites, sites].concat());
    Ok(Some(chosen(&machine.target, journal, libtorch)))
}

fn without_python(
    context: &Context,
    with_torch_sys: bool,
    is_static: bool,
) -> Result<Option<Location>> {
    let target = &context.machine.target;
    let has_libraries = |dir: &Path| layout::lib_dir(target, dir, is_static).is_some();
    let lib_root = root_in(context, "LIBTORCH_LIB", with_torch_sys, &has_libraries)?;
    let is_root = |dir: &Path| {
        if lib_root.is_some() {
            dir.is_dir()
        } else {
            has_libraries(dir)
        }
    };
    let system = context.machine.system_path("/usr");
    let mut location = if let Some(root) = root_in(context, "LIBTORCH", with_torch_sys, &is_root)? {
        Location::new(&root, Source::Variable)
    } else if let Some(lib_dir) = context.env.untracked("DEP_TCH_LIBTORCH_LIB") {
        Location::new(files::parent(lib_dir.as_ref()), Source::TorchSys)
    } else if with_torch_sys && target.os == Os::Linux && system.join("lib/libtorch.so").exists() {
        Location::new(&system, Source::System)
    } else {
        return Ok(None);
    };
    let include_root = root_in(context, "LIBTORCH_INCLUDE", with_torch_sys, &|dir| {
        dir.join("include/torch").is_dir()
    })?;
    location.lib_root = lib_root.unwrap_or(location.lib_root);
    location.include_root = include_root.unwrap_or(location.include_root);
    Ok(Some(location))
}

/// The libtorch that the variables name, to steer another search. Its faults are for `configure()` to report.
pub fn hint(context: &Context) -> Option<Libtorch> {
    selected(context, TorchSys::Absent).ok().flatten()
}

/// The libtorch to use when one is needed.
pub fn require(context: &Context, torch_sys: TorchSys) -> Result<Libtorch> {
    selected(context, torch_sys)?.map_or_else(|| guess(context, torch_sys), Ok)
}

/// What is left when nothing names a libtorch. With torch-sys that is only advice, since it would not follow a guess.
pub fn guess(context: &Context, torch_sys: TorchSys) -> Result<Libtorch> {
    let fault = Finding::fault(
        Code::LibtorchNotFound,
        format!("no libtorch is selected: set LIBTORCH or {USE_PYTORCH}"),
    );
    match installed(context).into_iter().next() {
        Some(libtorch) if !torch_sys.may_be_linked() => Ok(chosen(&context.machine.target, &context.journal, libtorch)),
        Some(libtorch) => Err(fault
            .why(format!("there is {}, but torch-sys does not look there by itself", libtorch.summary()))
            .fix(context.machine.host.set_command("LIBTORCH", libtorch.root.display()))),
        None => Err(fault
            .why("none is in the active environment or in the system's folders")
            .fix("if an environment has torch, activate it and run `cargo cuda-link init`. Otherwise run `cargo cuda-link init --install`, or set LIBTORCH to an unpacked libtorch")),
    }
}

/// Where a venv or a conda environment may have its libtorch.
pub fn roots_in(prefix: &Path) -> Vec<PathBuf> {
    let wheels = python::site_packages(prefix)
        .into_iter()
        .map(|site| site.join("torch"));
    [prefix.to_owned(), prefix.join("Library")]
        .into_iter()
        .chain(wheels)
        .collect()
}

/// Every libtorch in the active environments and the system's folders.
pub fn installed(context: &Context) -> Vec<Libtorch> {
    let Context {
        env,
        machine,
        journal,
        ..
    } = context;
    let mut places: Vec<(PathBuf, &'static str)> = Vec::new();
    let mut environments = python::active_environments(env);
    environments.extend(python::project_environments(&machine.package_dir));
    for (via, prefix) in environments {
        places.extend(roots_in(&prefix).into_iter().map(|root| (root, via)));
    }
    places.extend(SYSTEM_ROOTS.iter().map(|root| {
        (
            machine.system_path(format!("/{root}")),
            "the system's folders",
        )
    }));
    places.retain(|(root, _)| root.is_dir());
    let read = |(root, via): (PathBuf, &'static str)| {
        let result = layout::read(
            &machine.target,
            journal,
            Location::new(&root, Source::Guess(via)),
        );
        result
            .inspect_err(|fault| journal.note(format!("libtorch: {} ({})", fault.what, fault.why)))
            .ok()
    };
    places.into_iter().filter_map(read).collect()
}

fn chosen(target: &Target, journal: &Journal, libtorch: Libtorch) -> Libtorch {
    journal.note(format!(
        "libtorch: chose {}, through {}",
        libtorch.summary(),
        libtorch.source.name()
    ));
    // Installers keep the files' old times, which cargo takes for no change, but a folder's time does move.
    // A shared prefix is too large and too busy to watch, so there a small folder of libtorch's own stands in.
    let shares_prefix = !libtorch
        .sites
        .iter()
        .any(|site| libtorch.root.starts_with(site))
        && !libtorch.root.join("build-version").exists()
        && ["bin", "conda-meta"]
            .iter()
            .any(|dir| libtorch.root.join(dir).is_dir());
    let folder = if shares_prefix {
        libtorch.root.join("share/cmake/Torch")
    } else {
        libtorch.lib_dir.clone()
    };
    let marker = libtorch
        .lib_dir
        .join(layout::marker(target, libtorch.is_static));
    let versions = ["build-version", "version.py"].map(|name| libtorch.root.join(name));
    [folder, marker]
        .into_iter()
        .chain(versions)
        .filter(|path| path.exists())
        .for_each(|path| journal.watch(path));
    if libtorch.root.ends_with(PROJECT_LINK) {
        journal.watch(libtorch.root.with_file_name(PROJECT_LINK_RECEIPT));
    } else if libtorch.root.is_symlink() && libtorch.sites.is_empty() {
        // Cargo sees that a link was pointed elsewhere only when it watches the link itself.
        journal.watch(&libtorch.root);
    }
    libtorch
}

/// Reads a switch that torch-sys takes as on unless it has one of the values in `off`.
fn switch(
    env: &Variables,
    journal: &Journal,
    name: &str,
    off: &[&str],
    with_torch_sys: bool,
) -> bool {
    let Some(raw) = env.raw(name).map(|raw| raw.to_string_lossy()) else {
        return false;
    };
    let setting = Setting::new(name.to_owned(), &raw);
    let meant = !setting.value.is_empty() && setting.flag() != Ok(false);
    if meant || !with_torch_sys || off.contains(&&*raw) {
        return meant;
    }
    let finding = Finding::warning(
        Code::TorchSysDisagrees,
        format!("{name} is {raw:?}, which torch-sys takes as on"),
    )
    .why("cuda-link follows torch-sys, so that the program gets one libtorch")
    .fix(format!("unset {name} to turn it off, or set it to 1"));
    journal.warn(finding);
    true
}

type IsRoot<'a> = &'a dyn Fn(&Path) -> bool;

/// The root that a variable means. torch-sys takes the text as it stands, so with it the two must agree.
fn root_in(
    context: &Context,
    name: &str,
    with_torch_sys: bool,
    is_root: IsRoot<'_>,
) -> Result<Option<PathBuf>> {
    let meant = context
        .env
        .setting(name)?
        .map(|setting| meant_root(context, &setting, is_root))
        .transpose()?;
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
    Err(Finding::fault(Code::TorchSysDisagrees, what)
    .why(format!(
        "torch-sys reads only {name} itself, exactly as it is set, and needs the full path of the folder above `lib`"
    ))
    .fix(meant.map_or(format!("unset {name}"), |root| context.machine.host.set_command(name, root.display()))))
}

fn meant_root(context: &Context, setting: &Setting, is_root: IsRoot<'_>) -> Result<PathBuf> {
    let named = context.machine.path(&setting.value);
    let near = NEAR_MISSES
        .iter()
        .flat_map(|pattern| files::matching(&named, pattern));
    // A parent counts only when the value names one of its own folders, not something that merely lies in it.
    let is_part = [
        "lib",
        "lib64",
        "bin",
        "include",
        &context.machine.target.multiarch(),
    ]
    .iter()
    .any(|dir| named.ends_with(dir));
    let mut roots = std::iter::once(named.clone())
        .chain(near.filter(|root| is_part || !named.starts_with(root)));
    if let Some(root) = roots.find(|root| named.is_dir() && is_root(root)) {
        return Ok(root);
    }
    context.journal.watch(&named);
    let is_static = context
        .env
        .untracked("LIBTORCH_STATIC")
        .is_some_and(|value| value != "0");
    let expected = match setting.name.contains("INCLUDE") {
        true => named.join("include").join("torch"),
        false => named
            .join("lib")
            .join(layout::marker(&context.machine.target, is_static)),
    };
    let state = match std::fs::read_dir(&named) {
        Ok(_) => "holds no libtorch".to_owned(),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => "does not exist".to_owned(),
        Err(error) => format!("cannot be opened as a folder: {error}"),
    };
    let fix = match installed(context).first() {
        _ if named.ends_with(PROJECT_LINK) => {
            "run `cargo cuda-link init`, with --install if this checkout has no torch".into()
        }
        Some(other) => context
            .machine
            .host
            .set_command(&setting.name, other.root.display()),
        None => format!(
            "set {} to the folder that has libtorch's `lib` and `include` in it",
            setting.name
        ),
    };
    Err(
        Finding::fault(Code::LibtorchNotFound, format!("{setting}, which {state}"))
            .why(setting.expected(expected.display()))
            .fix(fix),
    )
}
