//! Reads the calling package: through `cargo metadata` if that works, and otherwise from its files.

use std::path::Path;
use std::thread;

use super::info::{Package, TorchSys};
use super::lockfile::{Lockfile, TCH};
use super::manifest::Manifest;
use super::metadata;
use super::workspace::Workspace;
use crate::base::files;
use crate::context::Context;

/// Never fails: without `cargo metadata`, the package's files tell nearly as much.
pub fn read(context: &Context) -> Package {
    complete(context, from_cargo(context))
}

/// Adds what `cargo metadata` does not report. `described` is the package as cargo described it, or
/// the reason why cargo did not.
pub fn complete(context: &Context, described: Result<Package, String>) -> Package {
    let dir = &context.machine.package_dir;
    if dir.join("Cargo.toml").is_file() {
        context.journal.watch(dir.join("Cargo.toml"));
    }
    let manifest = Manifest::read(dir);
    let mut package = described.unwrap_or_else(|reason| {
        let note = format!("package: judged by its files, because {reason}");
        context.journal.note(note);
        from_files(dir, context.env.cargo("CARGO_PKG_NAME"), &manifest)
    });
    package.choices = manifest.choices;
    package.faults = manifest.faults;
    package.is_application =
        package.has_program && !(package.has_library && may_have_dependents(context));
    // Cargo sets this variable for a direct dependent of torch-sys.
    if context.env.untracked("DEP_TCH_LIBTORCH_LIB").is_some() {
        package.torch_sys = TorchSys::Certain;
    }
    package
}

fn from_cargo(context: &Context) -> Result<Package, String> {
    let dir = &context.machine.package_dir;
    let name = context.env.cargo("CARGO_PKG_NAME");
    let manifest = dir.join("Cargo.toml");
    // Parsing Cargo.lock in an unoptimised build takes about as long as cargo takes to answer.
    let (answer, lockfile) = thread::scope(|scope| {
        let parser = scope.spawn(|| Lockfile::find(dir, name));
        (ask_cargo(context, &manifest), parser.join())
    });
    let workspace = answer.or_else(|reason| ask_about_copy(context, &manifest).ok_or(reason))?;
    let lockfile = lockfile.map_err(|_| "Cargo.lock could not be parsed")?;
    metadata::describe(context, &workspace, &lockfile)
}

/// With `--no-deps`, cargo needs no network, writes no Cargo.lock and takes none of its locks.
fn ask_cargo(context: &Context, manifest: &Path) -> Result<Workspace, String> {
    let Some(cargo) = context.env.untracked("CARGO") else {
        return Err("cargo did not start this build".to_owned());
    };
    let mut command = context.tools.command(cargo);
    command.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    command.arg("--manifest-path").arg(manifest);
    command.current_dir(&context.machine.package_dir);
    let output = context.tools.probe(&mut command);
    let output = output.map_err(|error| format!("`cargo metadata` gave no answer: {error}"))?;
    Workspace::parse(&output.stdout)
        .map_err(|error| format!("`cargo metadata` gave no JSON: {error}"))
}

/// Cargo refuses a vendored package that lies inside another workspace, so this asks about a copy
/// of its manifest. Returns `None` if the package is not vendored.
fn ask_about_copy(context: &Context, manifest: &Path) -> Option<Workspace> {
    if !manifest.with_file_name(".cargo-checksum.json").exists() {
        return None;
    }
    let dir = context.machine.work_dir().ok()?.join("manifest");
    let copy = dir.join("Cargo.toml");
    let text = files::read_text(manifest).ok()? + "\n[workspace]\n";
    files::write(&copy, text.as_bytes()).ok()?;
    ask_cargo(context, &copy).ok()
}

/// Returns `false` only if the Cargo.lock of the workspace being built shows no dependent.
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
