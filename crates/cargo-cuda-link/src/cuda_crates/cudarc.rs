//! Tells cudarc which CUDA it is built for.
//!
//! By itself cudarc asks the nvcc on `PATH`, which cargo's configuration cannot provide, and
//! panics at a release that is newer than it knows.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use cuda_link_compile::toolkit_dir::Variable;
use cuda_link_core::base::{Code, Finding, files, process, text};
use cuda_link_core::context::Context;
use cuda_link_core::discover::Toolkit;
use semver::Version;

use crate::project::{self, Project};

const CUDARC: &str = "cudarc";
const VARIABLE: &str = "CUDARC_CUDA_VERSION";
/// Cargo may have to download the crate.
const INFO_TIMEOUT: Duration = Duration::from_secs(120);

/// A release of CUDA as cudarc spells it: 13020 is 13.2.
type Release = u64;

/// Names the newest release, up to the toolkit's, that every cudarc in Cargo.lock knows.
pub(super) fn version_variable(
    context: &Context,
    toolkit: &Toolkit,
    project: &Project,
) -> Option<Variable> {
    if let Some(variable) = Variable::of_user(&context.env, VARIABLE) {
        return Some(variable);
    }
    // The variable would win over the feature.
    if chooses_by_feature(project) {
        return None;
    }
    let Version { major, minor, .. } = toolkit.version;
    let mut candidates = BTreeSet::from_iter((0..=minor).map(|minor| major * 1000 + minor * 10));
    for version in project.lockfile.versions(CUDARC) {
        let known = known_releases(context, project, version);
        if known.is_empty() {
            continue;
        }
        if candidates.is_disjoint(&known) {
            context
                .journal
                .warn(unknown_toolkit(toolkit, version, &known));
            // Another cudarc may be the one that this build uses.
            continue;
        }
        candidates.retain(|release| known.contains(release));
    }
    Some(Variable::ours(VARIABLE, candidates.last()?.to_string()))
}

fn chooses_by_feature(project: &Project) -> bool {
    let names_release = |feature: &String| !releases_in(feature).is_empty();
    project.members.iter().any(|member| {
        let on_dependencies = member.dependencies.iter().flat_map(|used| &used.features);
        let forwarded = member.features.values().flatten();
        on_dependencies.chain(forwarded).any(names_release)
    })
}

/// cudarc has a feature for each release that it knows. The result is empty if it cannot be found.
fn known_releases(context: &Context, project: &Project, version: &Version) -> BTreeSet<Release> {
    let pattern = format!("registry/src/*/{CUDARC}-{version}/Cargo.toml");
    let manifests = context
        .machine
        .cargo_home
        .iter()
        .flat_map(|home| files::matching(home, &pattern));
    if let Some(manifest) = manifests
        .filter_map(|path| files::read_text(&path).ok())
        .next()
    {
        return releases_in(&manifest);
    }
    let mut info = Command::new(project::cargo());
    info.args(["info", "--verbose", &format!("{CUDARC}@{version}")]);
    let output = process::run_ok(info.current_dir(&project.dir), INFO_TIMEOUT);
    output
        .map(|output| releases_in(&output.stdout))
        .unwrap_or_default()
}

/// Finds names such as `cuda-13020`.
fn releases_in(text: &str) -> BTreeSet<Release> {
    let after_prefix = text.split("cuda-").skip(1);
    after_prefix
        .filter_map(|rest| rest.get(..5)?.parse().ok())
        .collect()
}

fn unknown_toolkit(toolkit: &Toolkit, cudarc: &Version, known: &BTreeSet<Release>) -> Finding {
    let newest = known.last().copied().unwrap_or_default();
    let newest = format!("{}.{}", newest / 1000, newest % 1000 / 10);
    let release = text::release(&toolkit.version);
    let what = format!("Cargo.lock has cudarc {cudarc}, which cannot be built for CUDA {release}");
    Finding::warning(Code::ToolkitVersion, what)
        .why(format!("the newest that it knows is {newest}"))
        .fix(format!(
            "update the crate that uses it, or run `cargo cuda-link init --install --cuda {newest}`"
        ))
}
