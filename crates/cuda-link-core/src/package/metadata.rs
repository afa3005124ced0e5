//! Derives a [`Package`] from the output of `cargo metadata --no-deps` and from Cargo.lock. The
//! main question is whether this build links torch-sys.

use semver::VersionReq;

use super::info::{Package, TorchSys};
use super::lockfile::{Lockfile, TCH};
use super::workspace::{Dependency, Kind, Member, Workspace};
use crate::base::{files, text};
use crate::context::{Context, Variables};

const DOWNLOAD: &str = "download-libtorch";

/// Returns the variable that cargo sets for a build script when `feature` is on.
pub fn feature_variable(feature: &str) -> String {
    format!("CARGO_FEATURE_{}", feature.to_uppercase().replace('-', "_"))
}

/// Describes the package that `context` is for. Fails if `workspace` does not list it.
pub fn describe(
    context: &Context,
    workspace: &Workspace,
    lockfile: &Lockfile,
) -> Result<Package, String> {
    let name = context.env.cargo("CARGO_PKG_NAME");
    let Some(member) = workspace.members.get(name) else {
        return Err("`cargo metadata` does not list this package".to_owned());
    };
    // A manifest without this word inherits nothing from the workspace's manifest.
    let manifest = context.machine.package_dir.join("Cargo.toml");
    let may_inherit = files::read_text(&manifest).is_ok_and(|text| text.contains("workspace"));
    if may_inherit && !context.machine.is_generated(&workspace.root) {
        context.journal.watch(workspace.root.join("Cargo.toml"));
    }

    let has_target = |kind: &str| member.target_kinds.iter().any(|listed| listed == kind);
    let has_build_dir = matches!(&workspace.build_dir, Some(dir) if *dir != workspace.target_dir);
    let enabled = enabled_items(&context.env, member);
    let below = lockfile.below(lockfile.dependencies(name));
    let uses_cuda_link = |other: &str| other != name && lockfile.uses_cuda_link(other);
    let mut package = Package {
        has_library: has_target("lib") || has_target("rlib") || has_target("dylib"),
        has_program: has_target("bin"),
        has_cdylib: has_target("cdylib"),
        tch_version: lockfile.torch_sys_version(),
        downloads: lockfile.torch_sys_downloads() && !is_download_off(workspace, member, &enabled),
        has_cuda_link_dependency: below.into_iter().any(uses_cuda_link),
        whole_target_dir: (!has_build_dir).then(|| workspace.target_dir.clone()),
        ..Package::default()
    };
    for dependency in &member.dependencies {
        if !leads_to_torch_sys(dependency, workspace, lockfile) {
            continue;
        }
        package.torch_sys = package.torch_sys.max(certainty(dependency, &enabled));
        if is_tch(dependency) {
            read_tch_dependency(&mut package, dependency, &enabled);
        }
    }
    Ok(package)
}

/// Returns the items that the active features list, such as `dep:tch` and `tch/doc-only`.
fn enabled_items<'a>(env: &Variables, member: &'a Member) -> Vec<&'a str> {
    let mut enabled = Vec::new();
    for (feature, items) in &member.features {
        if env.untracked(&feature_variable(feature)).is_some() {
            enabled.extend(items.iter().map(String::as_str));
        }
    }
    enabled
}

/// Whether `download-libtorch` is only behind a feature of `member` that is off. Cargo.lock cannot
/// tell, since it lists what any feature could need.
fn is_download_off(workspace: &Workspace, member: &Member, enabled: &[&str]) -> bool {
    let is_download = |item: &str| item.rsplit('/').next() == Some(DOWNLOAD);
    let mut items = member.features.iter().flat_map(|(_, items)| items);
    let mut dependencies = workspace.members.values().flat_map(|any| &any.dependencies);
    items.any(|item| is_download(item))
        && !enabled.iter().any(|item| is_download(item))
        && !dependencies.any(|dependency| dependency.has_feature(DOWNLOAD))
}

fn leads_to_torch_sys(dependency: &Dependency, workspace: &Workspace, lockfile: &Lockfile) -> bool {
    // Cargo.lock also lists the dev- and build-dependencies of members, which dependents do not
    // get.
    let follows = |from: &str, to: &str| {
        let Some(member) = workspace.members.get(from) else {
            return true;
        };
        let is_edge = |edge: &Dependency| edge.name == to && edge.kind == Kind::Normal;
        member.dependencies.iter().any(is_edge)
    };
    dependency.kind != Kind::Build && lockfile.reaches(&dependency.name, TCH, &follows)
}

fn is_tch(dependency: &Dependency) -> bool {
    TCH.contains(&dependency.name.as_str())
}

/// How certain it is that a `dependency` which leads to torch-sys brings it into this build.
fn certainty(dependency: &Dependency, enabled: &[&str]) -> TorchSys {
    let key = dependency.key.as_str();
    let turns_on = |item: &&str| {
        item.strip_prefix("dep:") == Some(key) || item.starts_with(&format!("{key}/"))
    };
    if dependency.is_optional && !enabled.iter().any(turns_on) {
        TorchSys::SwitchedOff
    } else if dependency.kind == Kind::Dev {
        TorchSys::TestsOnly
    } else if is_tch(dependency) && !dependency.is_for_some_targets {
        TorchSys::Certain
    } else {
        TorchSys::Possible
    }
}

/// Takes the features and the version from a direct dependency on tch or torch-sys.
fn read_tch_dependency(package: &mut Package, tch: &Dependency, enabled: &[&str]) {
    let has_feature = |feature: &str| {
        let wanted = format!("{}/{feature}", tch.key);
        tch.has_feature(feature) || enabled.iter().any(|item| item.replace('?', "") == wanted)
    };
    package.downloads |= has_feature(DOWNLOAD);
    package.doc_only |= has_feature("doc-only");
    // The Cargo.lock in a published package is its author's, and may be out of date.
    let is_lock_current = match (VersionReq::parse(&tch.requirement), &package.tch_version) {
        (Ok(required), Some(locked)) => required.matches(locked),
        _ => false,
    };
    if !is_lock_current {
        let lowest = tch.requirement.strip_prefix(['^', '~', '=']);
        package.tch_version = lowest.and_then(text::version);
    }
}
