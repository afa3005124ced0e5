//! Asks `cargo metadata --no-deps`, which needs no network, writes no lock file and takes none of cargo's locks.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use semver::VersionReq;
use serde_json::Value;

use super::lockfile::Lockfile;
use super::{Package, TorchSys, keys};
use crate::context::{Context, PROBE_TIMEOUT};
use crate::lean::Gather;
use crate::{files, process, text};

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn ask_cargo(context: &Context, manifest: &Path) -> Result<Value, String> {
    let mut command = context.command(context.env.untracked("CARGO").ok_or("cargo did not start this build")?);
    command.args(["metadata", "--no-deps", "--offline", "--format-version=1", "--manifest-path"]).arg(manifest);
    let output = process::run_ok(command.current_dir(context.package_dir()), context.timeout(PROBE_TIMEOUT));
    let output = output.map_err(|error| format!("`cargo metadata` gave no answer: {error}"))?;
    serde_json::from_str(&output.stdout).map_err(|error| format!("`cargo metadata` gave no JSON: {error}"))
}

/// Cargo refuses a vendored package that lies inside another workspace, but takes a copy of its manifest.
fn ask_about_copy(context: &Context, manifest: &str) -> Option<Value> {
    let is_vendored = context.package_dir().join(".cargo-checksum.json").exists();
    let copy = context.work_dir().ok().filter(|_| is_vendored)?.join("manifest").join("Cargo.toml");
    files::write(&copy, format!("{manifest}\n[workspace]\n").as_bytes()).ok()?;
    ask_cargo(context, &copy).ok()
}

pub(super) fn describe(context: &Context, manifest: &str, lockfile: &Lockfile) -> Result<Package, String> {
    let manifest_path = context.package_dir().join("Cargo.toml");
    let workspace =
        ask_cargo(context, &manifest_path).or_else(|reason| ask_about_copy(context, manifest).ok_or(reason))?;
    let members: HashMap<_, _> =
        items(&workspace["packages"]).map(|member| (string(&member["name"]), member)).collect();
    let own = *members.get(context.env.cargo("CARGO_PKG_NAME")).ok_or("`cargo metadata` does not list this package")?;

    let root_manifest = Path::new(string(&workspace["workspace_root"])).join("Cargo.toml");
    if manifest.contains("workspace") && !root_manifest.starts_with(context.env.cargo("OUT_DIR")) {
        context.watch(root_manifest);
    }
    let has_kind = |wanted: &[&str]| {
        items(&own["targets"]).flat_map(|target| items(&target["kind"])).any(|kind| wanted.contains(&string(kind)))
    };
    let folder = |key: &str| workspace[key].as_str().map(PathBuf::from);
    let mut package = Package {
        has_library: has_kind(&["lib", "rlib", "dylib"]),
        has_program: has_kind(&["bin"]),
        tch_version: lockfile.torch_sys_version(),
        downloads: lockfile.torch_sys_downloads(),
        choices: keys::read(context, &own["metadata"], &manifest_path),
        split_folders: folder("build_directory")
            .zip(folder("target_directory"))
            .filter(|(build, target)| build != target),
        ..Package::default()
    };
    trace_torch_sys(context, own, &members, lockfile, &mut package);
    Ok(package)
}

/// Finds the strongest way in which the package depends on torch-sys.
fn trace_torch_sys(
    context: &Context,
    own: &Value,
    members: &HashMap<&str, &Value>,
    lock: &Lockfile,
    package: &mut Package,
) {
    let is_on = |feature: &str| context.env.untracked(&super::feature_variable(feature)).is_some();
    let features = own["features"].as_object().into_iter().flatten();
    let enabled: Vec<_> =
        features.filter(|(name, _)| is_on(name)).flat_map(|(_, list)| items(list).map(string)).gather();
    // The lock file does not tell a member's dev- and build-dependencies from those that reach its dependents.
    let follows = |from: &str, to: &str| {
        let declared = |member: &&Value| items(&member["dependencies"]).any(|d| d["name"] == to && d["kind"].is_null());
        members.get(from).is_none_or(declared)
    };
    for dependency in items(&own["dependencies"]).filter(|dependency| dependency["kind"] != "build") {
        let name = string(&dependency["name"]);
        if !lock.reaches_torch_sys(name, &follows) {
            continue;
        }
        let key = dependency["rename"].as_str().unwrap_or(name);
        let turns_on = |item: &&str| item.strip_prefix("dep:") == Some(key) || item.starts_with(&format!("{key}/"));
        let is_direct = name == "tch" || name == "torch-sys";
        let way = if dependency["optional"] == true && !enabled.iter().any(turns_on) {
            TorchSys::SwitchedOff
        } else if dependency["kind"] == "dev" {
            TorchSys::TestsOnly
        } else if is_direct && dependency["target"].is_null() {
            TorchSys::Certain
        } else {
            TorchSys::Possible
        };
        package.torch_sys = package.torch_sys.max(way);
        if is_direct {
            let has_feature = |feature: &str| {
                items(&dependency["features"]).any(|own| own == feature)
                    || enabled.iter().any(|item| item.replace('?', "") == format!("{key}/{feature}"))
            };
            package.downloads |= has_feature("download-libtorch");
            package.doc_only |= has_feature("doc-only");
            // The lock file in a published package is its author's, and may be out of date.
            let required = string(&dependency["req"]);
            let fits =
                VersionReq::parse(required).ok().zip(package.tch_version.as_ref()).is_some_and(|(r, v)| r.matches(v));
            if !fits {
                package.tch_version = required.strip_prefix(['^', '~', '=']).and_then(text::version);
            }
        }
    }
}
