//! Finds a CUDA library by its name. A copy that libtorch uses takes precedence over the toolkit's.

use std::path::{Path, PathBuf};

use crate::base::{Code, Finding, Os, Result, files, text};
use crate::check;
use crate::context::{Context, Machine};
use crate::discover::cuda::layout::wheel_library_folders;
use crate::discover::cuda::parts::{self, Release};
use crate::discover::{Libtorch, Need, Toolkit, cuda, python, torch};
use crate::link::driver_stub;
use crate::link::locate::{LibraryFiles, shared_in};
use crate::loader::{System, provider};

/// The libraries that are released separately from the toolkit, each with the variables that may
/// name its root.
pub const COMPANIONS: [(&str, &[&str]); 3] = [
    ("cudnn", &["CUDNN_PATH", "CUDNN_HOME"]),
    ("nccl", &["NCCL_HOME"]),
    ("cutensor", &["CUTENSOR_PATH"]),
];

/// Finds the library `name` in the folders `beside`, or else in the toolkit that goes with
/// `libtorch`.
pub fn find(
    context: &Context,
    libtorch: Option<&Libtorch>,
    beside: &[PathBuf],
    name: &str,
) -> Result<LibraryFiles> {
    match files_in(&context.machine, name, beside, &import_folders(beside)) {
        Some(found) => Ok(found),
        None => in_toolkit(context, &toolkit_for(context, libtorch)?, beside, name),
    }
}

/// Like [`find`], with a given toolkit.
pub(crate) fn in_toolkit(
    context: &Context,
    toolkit: &Toolkit,
    beside: &[PathBuf],
    name: &str,
) -> Result<LibraryFiles> {
    let machine = &context.machine;
    let shared_dirs = [beside, &folders(context, toolkit, name)].concat();
    let link_dirs = [toolkit.lib_dirs.clone(), import_folders(&shared_dirs)].concat();
    let mut found = files_in(machine, name, &shared_dirs, &link_dirs);
    if found.is_none() && name == "cuda" && machine.target.os == Os::Linux {
        found = driver_stub::make(machine, toolkit);
    }
    let sought = [shared_dirs, toolkit.lib_dirs.clone()].concat();
    found.ok_or_else(|| not_found(toolkit, name, sought))
}

/// Finds a toolkit whose libraries can be in one program with `libtorch`.
pub(crate) fn toolkit_for(context: &Context, libtorch: Option<&Libtorch>) -> Result<Toolkit> {
    // Even a libtorch that is not linked steers this search, as it does the search for a compiler.
    let hint = libtorch.cloned().or_else(|| torch::search::hint(context));
    let toolkit = cuda::search::find(context, Need::Libraries, hint.as_ref())?;
    if let Some(libtorch) = libtorch {
        check::toolkit::same_major(&toolkit, libtorch)?;
    }
    Ok(toolkit)
}

/// Returns the folders to search for the library `name`, in order.
pub fn folders(context: &Context, toolkit: &Toolkit, name: &str) -> Vec<PathBuf> {
    let Context { env, machine, .. } = context;
    let mut in_toolkit = toolkit.shared_folders(&machine.target).to_vec();
    if let Some(site) = toolkit.site_packages() {
        in_toolkit.extend(wheel_library_folders(machine, site));
    }
    let companion = COMPANIONS.iter().find(|(stem, _)| name.starts_with(stem));
    let Some((companion, variables)) = companion else {
        return in_toolkit;
    };

    let below = |root: PathBuf| ["lib", "lib64", "bin"].map(|dir| root.join(dir));
    let named = variables.iter().filter_map(|variable| env.folder(variable));
    let mut dirs = Vec::from_iter(named.flat_map(below).chain(in_toolkit));
    let mut sites = Vec::from_iter(toolkit.site_packages().map(Path::to_owned));
    sites.extend(python::active_sites(env));
    for site in sites {
        dirs.extend(below(site.join("nvidia").join(companion)));
        dirs.extend(below(site.join(companion)));
    }
    let multiarch = format!("usr/lib/{}", machine.target.multiarch());
    for dir in [&multiarch, "usr/lib64", "usr/lib"] {
        dirs.extend(machine.system_matches(dir));
    }
    dirs.retain(|dir| dir.is_dir());
    dirs
}

/// On Windows the import libraries are in a `lib` or `lib/x64`, up to two folders above the DLLs.
fn import_folders(shared_dirs: &[PathBuf]) -> Vec<PathBuf> {
    let above = shared_dirs.iter().flat_map(|dir| dir.ancestors().take(3));
    above
        .flat_map(|dir| [dir.join("lib").join("x64"), dir.join("lib")])
        .collect()
}

fn files_in(
    machine: &Machine,
    name: &str,
    shared_dirs: &[PathBuf],
    link_dirs: &[PathBuf],
) -> Option<LibraryFiles> {
    let target = &machine.target;
    let shared = if provider::is_driver(name) {
        None
    } else {
        Some(shared_in(target, shared_dirs, name)?)
    };
    let link = if target.os == Os::Windows {
        files::find_in(link_dirs, &target.link_library(name))?
    } else if let Some(shared) = &shared {
        shared.clone()
    } else {
        // Link the driver through the toolkit's stub, or else through the installed driver.
        let stubs: Vec<_> = link_dirs.iter().map(|dir| dir.join("stubs")).collect();
        let installed = System::new(machine, target).candidates(&format!("lib{name}.so.1"));
        shared_in(target, &stubs, name)
            .or_else(|| installed.into_iter().find(|path| path.is_file()))?
    };
    Some(LibraryFiles {
        shared,
        link,
        made: None,
    })
}

pub(super) fn not_found(toolkit: &Toolkit, name: &str, sought: Vec<PathBuf>) -> Finding {
    let archive = format!("*{}_static.*", glob::Pattern::escape(name));
    let has_archive = |dir: &PathBuf| files::has_match(dir, &archive);
    let fix = if toolkit.lib_dirs.iter().any(has_archive) {
        format!("only its static form is there: ask for that with `cuda_lib_static(\"{name}\")`")
    } else if let Some(part) = parts::with_library(name) {
        let commands = Release::of(toolkit).commands(part);
        format!("install {} with {commands}", part.title)
    } else {
        "check the library's name, or install that part of the toolkit".to_owned()
    };
    let toolkit = toolkit.summary();
    let what = format!("the CUDA library \"{name}\" is not in {toolkit}");
    let sought = text::join_paths(&files::unique(sought));
    Finding::fault(Code::MissingLibrary, what)
        .why(format!("it was sought in {sought}"))
        .fix(fix)
}
