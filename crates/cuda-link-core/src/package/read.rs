//! Learns about the calling package, from cargo or else from its files.

use std::path::Path;

use super::description::{Package, TorchSys};
use super::lockfile::{Lockfile, TCH};
use super::manifest::Manifest;
use crate::context::Context;

/// Never fails: without `cargo metadata`, the package's files tell nearly as much.
pub fn read(context: &Context) -> Package {
    let described = super::metadata::ask_and_describe(context);

    complete(context, described)
}

/// Adds what `cargo metadata` does not tell. `described` is what it does tell, or why it told nothing.
pub fn complete(context: &Context, described: Result<Package, String>) -> Package {
    let dir = &context.machine.package_dir;
    if dir.join("Cargo.toml").is_file() {
        context.journal.watch(dir.join("Cargo.toml"));
    }
    let manifest = Manifest::read(dir);
    let mut package = described.unwrap_or_else(|reason| {
        context
            .journal
            .note(format!("package: judged by its files, because {reason}"));
        from_files(dir, context.env.cargo("CARGO_PKG_NAME"), &manifest)
    });
    package.choices = manifest.choices;
    package.faults = manifest.faults;
    package.is_application =
        package.has_program && !(package.has_library && may_have_dependents(context));
    if context.env.untracked("DEP_TCH_LIBTORCH_LIB").is_some() {
        package.torch_sys = TorchSys::Certain;
    }
    package
}

/// Only the lock file of the workspace that is being built can rule dependents out.
fn may_have_dependents(context: &Context) -> bool {
    let Some(workspace) = &context.machine.workspace_dir else {
        return true;
    };
    let name = context.env.cargo("CARGO_PKG_NAME");
    let lockfile = Lockfile::read(workspace);
    if !lockfile.has(name) {
        return true;
    }
    context.journal.watch(workspace.join("Cargo.lock"));
    lockfile.dependents(name).any(|dependent| dependent != name)
}

fn from_files(dir: &Path, name: &str, manifest: &Manifest) -> Package {
    let lockfile = Lockfile::find(dir, name);
    let has = |path: &str| dir.join(path).exists();
    Package {
        has_library: manifest.declares_library || has("src/lib.rs"),
        has_program: manifest.declares_program || has("src/main.rs") || has("src/bin"),
        has_cdylib: manifest.mentions_cdylib,
        torch_sys: if lockfile.reaches(name, TCH, &|_, _| true) {
            TorchSys::Possible
        } else {
            TorchSys::Absent
        },
        tch_version: lockfile.torch_sys_version(),
        downloads: lockfile.torch_sys_downloads(),
        ..Package::default()
    }
}
