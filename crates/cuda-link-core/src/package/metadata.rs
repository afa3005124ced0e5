//! Asks `cargo metadata --no-deps`, which needs no network, writes no lock file and takes none of cargo's locks.

use std::path::Path;
use std::thread;

use semver::VersionReq;

use super::description::{Package, TorchSys};
use super::lockfile::{Lockfile, TCH};
use super::workspace::{Dependency, Kind, Member, Workspace};
use crate::base::{files, text};
use crate::context::{Context, Variables};

const DOWNLOAD: &str = "download-libtorch";

/// The variable that cargo sets for a build script when `feature` is on.
pub fn feature_variable(feature: &str) -> String {
    format!("CARGO_FEATURE_{}", feature.to_uppercase().replace('-', "_"))
}

fn ask_cargo(context: &Context, manifest: &Path) -> Result<Workspace, String> {
    let mut command = context.tools.command(
        context
            .env
            .untracked("CARGO")
            .ok_or("cargo did not start this build")?,
    );
    command
        .args([
            "metadata",
            "--no-deps",
            "--offline",
            "--format-version=1",
            "--manifest-path",
        ])
        .arg(manifest);
    let output = context
        .tools
        .probe(command.current_dir(&context.machine.package_dir));
    let output = output.map_err(|error| format!("`cargo metadata` gave no answer: {error}"))?;
    Workspace::parse(&output.stdout)
        .map_err(|error| format!("`cargo metadata` gave no JSON: {error}"))
}

/// Cargo refuses a vendored package that lies inside another workspace, but takes a copy of its manifest.
fn ask_about_copy(context: &Context, manifest: &Path) -> Option<Workspace> {
    let is_vendored = manifest.with_file_name(".cargo-checksum.json").exists();
    let copy = context
        .machine
        .work_dir()
        .ok()
        .filter(|_| is_vendored)?
        .join("manifest")
        .join("Cargo.toml");
    files::write(
        &copy,
        format!("{}\n[workspace]\n", files::read_text(manifest).ok()?).as_bytes(),
    )
    .ok()?;
    ask_cargo(context, &copy).ok()
}

/// Fails with the reason why cargo gave no answer.
pub(super) fn ask_and_describe(context: &Context) -> Result<Package, String> {
    let (dir, name) = (
        &context.machine.package_dir,
        context.env.cargo("CARGO_PKG_NAME"),
    );
    let manifest = dir.join("Cargo.toml");
    // Parsing the lock file, unoptimised, takes about as long as cargo takes to answer.
    let (answer, lockfile) = thread::scope(|scope| {
        let parser = scope.spawn(|| Lockfile::find(dir, name));
        (ask_cargo(context, &manifest), parser.join())
    });
    let workspace = answer.or_else(|reason| ask_about_copy(context, &manifest).ok_or(reason))?;
    describe(
        context,
        &workspace,
        &lockfile.map_err(|_| "Cargo.lock could not be parsed")?,
    )
}

pub fn describe(
    context: &Context,
    workspace: &Workspace,
    lockfile: &Lockfile,
) -> Result<Package, String> {
    let (manifest, name) = (
        context.machine.package_dir.join("Cargo.toml"),
        context.env.cargo("CARGO_PKG_NAME"),
    );
    let own = workspace
        .members
        .get(name)
        .ok_or("`cargo metadata` does not list this package")?;

    // Only a manifest that has this word can inherit anything.
    let may_inherit = files::read_text(&manifest).is_ok_and(|text| text.contains("workspace"));
    if may_inherit && !context.machine.is_generated(&workspace.root) {
        context.journal.watch(workspace.root.join("Cargo.toml"));
    }
    let has_kind = |wanted: &[&str]| {
        own.target_kinds
            .iter()
            .any(|kind| wanted.contains(&kind.as_str()))
    };

    let is_split = workspace
        .build_dir
        .as_ref()
        .is_some_and(|build| *build != workspace.target_dir);
    let enabled = enabled_items(&context.env, own);
    let below = lockfile.below(lockfile.dependencies(name));
    let mut package = Package {
        has_library: has_kind(&["lib", "rlib", "dylib"]),
        has_program: has_kind(&["bin"]),
        has_cdylib: has_kind(&["cdylib"]),
        tch_version: lockfile.torch_sys_version(),
        downloads: lockfile.torch_sys_downloads() && !is_download_off(workspace, own, &enabled),

        has_users_below: below
            .iter()
            .any(|user| *user != name && lockfile.uses_cuda_link(user)),
        whole_target_dir: (!is_split).then(|| workspace.target_dir.clone()),
        ..Package::default()
    };
    for dependency in own
        .dependencies
        .iter()
        .filter(|own| leads_to_torch_sys(own, workspace, lockfile))
    {
        add_way_to_torch_sys(&mut package, dependency, &enabled);
    }
    Ok(package)
}

/// What the features that are on turn on: `dep:tch`, `tch/doc-only` and the like.
fn enabled_items<'a>(env: &Variables, member: &'a Member) -> Vec<&'a str> {
    let on = member
        .features
        .iter()
        .filter(|(name, _)| env.untracked(&feature_variable(name)).is_some());
    on.flat_map(|(_, items)| items)
        .map(String::as_str)
        .collect()
}

/// The lock file has what any feature could need. Whether only one of this package's, which is off, accounts for that.
fn is_download_off(workspace: &Workspace, own: &Member, enabled: &[&str]) -> bool {
    let is_download = |item: &str| item.rsplit('/').next() == Some(DOWNLOAD);
    let offers = |member: &Member| {
        member
            .features
            .iter()
            .flat_map(|(_, items)| items)
            .any(|item| is_download(item))
    };
    let asks = |member: &Member| {
        member
            .dependencies
            .iter()
            .flat_map(|own| &own.features)
            .any(|name| name == DOWNLOAD)
    };
    offers(own)
        && !enabled.iter().any(|item| is_download(item))
        && !workspace.members.values().any(asks)
}

fn leads_to_torch_sys(dependency: &Dependency, workspace: &Workspace, lockfile: &Lockfile) -> bool {
    // The lock file does not tell a member's dev- and build-dependencies from those that reach its dependents.
    let follows = |from: &str, to: &str| {
        let declares = |member: &Member| {
            member
                .dependencies
                .iter()
                .any(|own| own.name == to && own.kind == Kind::Normal)
        };
        workspace.members.get(from).is_none_or(declares)
    };
    dependency.kind != Kind::Build && lockfile.reaches(&dependency.name, TCH, &follows)
}

/// The strongest of a package's ways counts.
fn add_way_to_torch_sys(package: &mut Package, dependency: &Dependency, enabled: &[&str]) {
    let key = dependency.key.as_str();
    let turns_on = |item: &&str| {
        item.strip_prefix("dep:") == Some(key) || item.starts_with(&format!("{key}/"))
    };
    let is_direct = TCH.contains(&dependency.name.as_str());
    let way = if dependency.is_optional && !enabled.iter().any(turns_on) {
        TorchSys::SwitchedOff
    } else if dependency.kind == Kind::Dev {
        TorchSys::TestsOnly
    } else if is_direct && !dependency.is_for_some_targets {
        TorchSys::Certain
    } else {
        TorchSys::Possible
    };
    package.torch_sys = package.torch_sys.max(way);
    if !is_direct {
        return;
    }
    let has_feature = |feature: &str| {
        dependency.features.iter().any(|own| own == feature)
            || enabled
                .iter()
                .any(|item| item.replace('?', "") == format!("{key}/{feature}"))
    };
    package.downloads |= has_feature(DOWNLOAD);
    package.doc_only |= has_feature("doc-only");
    // The lock file in a published package is its author's, and may be out of date.
    let required = VersionReq::parse(&dependency.requirement).ok();
    if !required
        .zip(package.tch_version.as_ref())
        .is_some_and(|(required, locked)| required.matches(locked))
    {
        package.tch_version = dependency
            .requirement
            .strip_prefix(['^', '~', '='])
            .and_then(text::version);
    }
}
