//! Keeps track of the libtorch that torch-sys was built against.
//!
//! torch-sys does not notice another active environment or an upgrade in place, and keeps what it compiled before.
//! So each run leaves a receipt: a digest of all that does make torch-sys rebuild, then the libtorch that it led to.

use std::path::{Path, PathBuf};

use crate::base::{Finding, digest, files};
use crate::check;
use crate::context::{Machine, Variables};
use crate::discover::torch::layout;
use crate::discover::torch::search::PROJECT_LINK;
use crate::discover::{Libtorch, Source};
use crate::package::Package;
use crate::package::cargo_layout::is_profile_dir;

const ALWAYS_WATCHED: [&str; 3] = ["LIBTORCH_USE_PYTORCH", "LIBTORCH_STATIC", check::tch::BYPASS];
/// torch-sys ignores these when it asks Python.
const WATCHED_WITHOUT_PYTHON: [&str; 4] = ["LIBTORCH", "LIBTORCH_LIB", "LIBTORCH_INCLUDE", "LIBTORCH_CXX11_ABI"];

/// The fault, if torch-sys is stale. Otherwise the receipt is brought up to date, even if the build fails later.
pub(crate) fn track(env: &Variables, machine: &Machine, package: &Package, libtorch: &Libtorch) -> Option<Finding> {
    let receipt = machine.work_dir().ok().filter(|_| package.links_torch_sys())?.join("torch-sys");
    let (triggers, now) = (rebuild_triggers(env, package, libtorch), identity(libtorch));
    let from_receipt = || {
        let before = files::read_text(&receipt).ok()?.strip_prefix(&triggers)?.to_owned();
        (before != now && !is_built_since(machine, libtorch)).then_some(before)
    };
    if let Some(before) = other_reported(env, libtorch).or_else(from_receipt) {
        return Some(check::tch::stale(env, machine, &before, &now));
    }
    // Without the receipt the next run only loses this check.
    let _ = files::write(&receipt, format!("{triggers}{now}").as_bytes());
    None
}

fn rebuild_triggers(env: &Variables, package: &Package, libtorch: &Libtorch) -> String {
    let further = WATCHED_WITHOUT_PYTHON.iter().filter(|_| libtorch.source != Source::Python);
    let values: Vec<_> = ALWAYS_WATCHED.iter().chain(further).map(|name| env.raw(name)).collect();
    digest::short(&(values, &package.tch_version))
}

/// The folder that torch-sys itself reports to a direct dependent, if it is not this libtorch's.
fn other_reported(env: &Variables, libtorch: &Libtorch) -> Option<String> {
    let dir = Path::new(env.untracked("DEP_TCH_LIBTORCH_LIB")?);
    let is_own = files::same(dir, &libtorch.lib_dir) || libtorch.lib_dir.starts_with(files::parent(dir));
    (!is_own).then(|| dir.display().to_string())
}

/// Whether torch-sys has been cleaned away, or built for this libtorch as it now is, as for another member of the
/// workspace. Only cargo's usual layout shows that.
fn is_built_since(machine: &Machine, libtorch: &Libtorch) -> bool {
    let scripts = machine.out_dir().ok().and_then(|dir| dir.ancestors().nth(2));
    let Some(scripts) = scripts.filter(|dir| dir.ends_with("build") && is_profile_dir(files::parent(dir))) else {
        return false;
    };
    let library = files::identity(&libtorch.lib_dir.join(layout::marker(&machine.target, libtorch.is_static)));
    let named = libtorch.root.symlink_metadata().and_then(|root| root.modified()).ok();
    let changed = library.map(|own| own.changed).max(named.filter(|_| libtorch.root.is_symlink()));
    let is_current = |output: &PathBuf| {
        let names_it = files::read_text(output).is_ok_and(|text| text.contains(&*libtorch.lib_dir.to_string_lossy()));
        names_it && files::identity(output).map(|own| own.changed) > changed
    };
    files::matching(scripts, "torch-sys-*/output").iter().all(is_current)
}

fn identity(libtorch: &Libtorch) -> String {
    let abi = if libtorch.cxx11_abi == Some(false) { " with the old C++ ABI" } else { "" };
    // Behind `init`'s link, another copy of the same build serves as well.
    let root = if libtorch.root.ends_with(PROJECT_LINK) { libtorch.root.clone() } else { files::real(&libtorch.root) };
    format!("{}{abi}", Libtorch { root, ..libtorch.clone() }.summary())
}
