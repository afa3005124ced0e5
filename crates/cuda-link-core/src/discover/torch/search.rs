//! Chooses the same libtorch as torch-sys, since a program must never load two.
//!
//! The order is `LIBTORCH_USE_PYTORCH`, `LIBTORCH`, the folder that torch-sys reports, and `/usr`.

use std::path::Path;

pub use super::installed::{installed, roots_in};
pub use super::layout::PROJECT_LINK;
use super::layout::{self, Location};
use super::libtorch::{Libtorch, Source};
use super::{pytorch, variables};
use crate::base::{Code, Finding, Os, Result, files};
use crate::context::Context;
use crate::package::TorchSys;

const USE_PYTORCH: &str = "LIBTORCH_USE_PYTORCH";

/// Returns the libtorch that a variable or torch-sys names, if any.
pub fn selected(context: &Context, torch_sys: TorchSys) -> Result<Option<Libtorch>> {
    let with_torch_sys = torch_sys.may_be_linked();
    let off = ["0", "false", "FALSE"];
    let is_static = variables::switch(context, "LIBTORCH_STATIC", &off, with_torch_sys);
    let (mut location, sites) = if variables::switch(context, USE_PYTORCH, &[], with_torch_sys) {
        let torch = pytorch::find(context)?;
        (Location::new(&torch.dir, Source::Python), torch.search_path)
    } else if let Some(location) = without_python(context, with_torch_sys, is_static)? {
        (location, Vec::new())
    } else {
        let note = format!("libtorch: neither LIBTORCH nor {USE_PYTORCH} is set");
        context.journal.note(note);
        return Ok(None);
    };
    location.is_static = is_static;
    let mut libtorch = layout::read(&context.machine.target, &context.journal, location)?;
    libtorch.sites = files::unique([libtorch.sites, sites].concat());
    note_and_watch(context, &libtorch);
    Ok(Some(libtorch))
}

fn without_python(
    context: &Context,
    with_torch_sys: bool,
    is_static: bool,
) -> Result<Option<Location>> {
    let target = &context.machine.target;
    let has_libraries = |dir: &Path| layout::lib_dir(target, dir, is_static).is_some();
    let has_headers = |dir: &Path| dir.join("include/torch").is_dir();
    let lib_root = variables::root(context, "LIBTORCH_LIB", with_torch_sys, &has_libraries)?;
    // With LIBTORCH_LIB set, LIBTORCH need not hold the libraries.
    let is_root = |dir: &Path| match lib_root {
        Some(_) => dir.is_dir(),
        None => has_libraries(dir),
    };
    let root = variables::root(context, "LIBTORCH", with_torch_sys, &is_root)?;
    let system = context.machine.system_path("/usr");
    let mut location = if let Some(root) = root {
        Location::new(&root, Source::Variable)
    } else if let Some(lib_dir) = context.env.untracked("DEP_TCH_LIBTORCH_LIB") {
        Location::new(files::parent(lib_dir.as_ref()), Source::TorchSys)
    } else if with_torch_sys && target.os == Os::Linux && system.join("lib/libtorch.so").exists() {
        Location::new(&system, Source::System)
    } else {
        return Ok(None);
    };
    let include_root = variables::root(context, "LIBTORCH_INCLUDE", with_torch_sys, &has_headers)?;
    location.lib_root = lib_root.unwrap_or(location.lib_root);
    location.include_root = include_root.unwrap_or(location.include_root);
    Ok(Some(location))
}

/// Returns the libtorch that the variables name, to steer the search for a toolkit. Ignores faults,
/// which are for `configure()` to report.
pub fn hint(context: &Context) -> Option<Libtorch> {
    selected(context, TorchSys::Absent).ok().flatten()
}

/// Returns the shared libtorch whose libraries are in `lib_dir`, which torch-sys has named on a
/// command line.
pub fn in_lib_dir(context: &Context, lib_dir: &Path) -> Option<Libtorch> {
    let read = |root| {
        let location = Location::new(root, Source::TorchSys);
        layout::read(&context.machine.target, &context.journal, location).ok()
    };
    // Debian has one more level: `/usr/lib/x86_64-linux-gnu`.
    let mut roots = lib_dir.ancestors().skip(1).take(2);
    let libtorch = roots.find_map(|root| read(root).filter(|found| found.lib_dir == lib_dir))?;
    note_and_watch(context, &libtorch);
    Some(libtorch)
}

/// Returns the [`selected`] libtorch, or else a [`guess`].
pub fn require(context: &Context, torch_sys: TorchSys) -> Result<Libtorch> {
    match selected(context, torch_sys)? {
        Some(libtorch) => Ok(libtorch),
        None => guess(context, torch_sys),
    }
}

/// Returns the first installed libtorch, for when nothing names one. torch-sys would not make the
/// same guess, so in a build with it this fails, and the fix names that libtorch.
pub fn guess(context: &Context, torch_sys: TorchSys) -> Result<Libtorch> {
    let what = format!("no libtorch is selected: set LIBTORCH or {USE_PYTORCH}");
    let fault = Finding::fault(Code::LibtorchNotFound, what);
    let Some(libtorch) = installed(context).into_iter().next() else {
        let why = "none is in the active environment or in the system's folders";
        let fix = "if an environment has torch, activate it and run `cargo cuda-link init`. \
                   Otherwise run `cargo cuda-link init --install`, \
                   or set LIBTORCH to an unpacked libtorch";
        return Err(fault.why(why).fix(fix));
    };
    if torch_sys.may_be_linked() {
        let (summary, root) = (libtorch.summary(), libtorch.root.display());
        let why = format!(
            "there is {summary}, but torch-sys does not look there by itself. \
             `cargo cuda-link init` records it for every build"
        );
        let fix = context.machine.host.set_command("LIBTORCH", root);
        return Err(fault.why(why).fix(fix));
    }
    note_and_watch(context, &libtorch);
    Ok(libtorch)
}

/// Notes the choice in the trail, and makes cargo rerun the script when that libtorch changes.
fn note_and_watch(context: &Context, libtorch: &Libtorch) {
    let (journal, root) = (&context.journal, &libtorch.root);
    let (summary, source) = (libtorch.summary(), libtorch.source.name());
    journal.note(format!("libtorch: chose {summary}, through {source}"));

    // Installers keep the files' old times, so cargo sees an upgrade only in a folder's time. The
    // `lib` of a prefix such as /usr changes too often, so there a folder that only libtorch uses
    // is watched.
    let is_wheel = libtorch.sites.iter().any(|site| root.starts_with(site));
    let is_archive = root.join("build-version").exists();
    let is_prefix = root.join("bin").is_dir() || root.join("conda-meta").is_dir();
    let folder = if is_prefix && !is_wheel && !is_archive {
        root.join("share/cmake/Torch")
    } else {
        libtorch.lib_dir.clone()
    };
    let marker = layout::marker(&context.machine.target, libtorch.is_static);
    journal.watch_existing([folder, libtorch.lib_dir.join(marker)]);
    journal.watch_existing([root.join("build-version"), root.join("version.py")]);
    if root.is_symlink() && libtorch.sites.is_empty() {
        // Cargo notices that a symlink has a new target only if it watches the symlink itself.
        journal.watch(root);
    }
}
