//! Tells cudarc which CUDA it is built for.
//!
//! By itself cudarc asks the nvcc on `PATH`, which cargo's configuration cannot provide, and
//! panics at a release that is newer than it knows.

use std::collections::BTreeSet;

use cargo_metadata::Metadata;
use cuda_link_compile::toolkit_dir::Variable;
use cuda_link_core::base::{Code, Finding, text};
use cuda_link_core::context::Context;
use cuda_link_core::discover::Toolkit;
use semver::Version;

use crate::project::Project;

const CUDARC: &str = "cudarc";
const VARIABLE: &str = "CUDARC_CUDA_VERSION";

/// A release of CUDA as cudarc spells it: 13020 is 13.2.
type Release = u64;

/// One version of cudarc in the build. It has a feature for each release that it knows.
struct Cudarc {
    version: Version,
    known: BTreeSet<Release>,
    /// Some package has turned one of those features on.
    is_told_by_feature: bool,
}

/// Names the newest release, up to the toolkit's, that every cudarc in the build knows.
pub(super) fn version_variable(
    context: &Context,
    toolkit: &Toolkit,
    project: &Project,
) -> Option<Variable> {
    if let Some(variable) = Variable::of_user(&context.env, VARIABLE) {
        return Some(variable);
    }
    let mut copies = Vec::new();
    if project.lockfile.has(CUDARC)
        && let Ok(metadata) = project.resolve(&context.machine.target.triple)
    {
        copies = copies_in(&metadata);
    }
    // The variable would win over the feature.
    if copies.iter().any(|copy| copy.is_told_by_feature) {
        return None;
    }
    let Version { major, minor, .. } = toolkit.version;
    let mut candidates = BTreeSet::from_iter((0..=minor).map(|minor| major * 1000 + minor * 10));
    for Cudarc { version, known, .. } in &copies {
        if candidates.is_disjoint(known) {
            // The features that need this copy may be off, so the build may still succeed.
            context
                .journal
                .warn(unknown_toolkit(toolkit, version, known));
        } else {
            candidates.retain(|release| known.contains(release));
        }
    }
    Some(Variable::ours(VARIABLE, candidates.last()?.to_string()))
}

fn copies_in(metadata: &Metadata) -> Vec<Cudarc> {
    let mut copies = Vec::new();
    for node in metadata.resolve.iter().flat_map(|graph| &graph.nodes) {
        let package = &metadata[&node.id];
        if *package.name == CUDARC {
            copies.push(Cudarc {
                version: package.version.clone(),
                known: package
                    .features
                    .keys()
                    .filter_map(|name| release_of(name))
                    .collect(),
                is_told_by_feature: node.features.iter().any(|name| release_of(name).is_some()),
            });
        }
    }
    copies
}

/// Reads a feature's name such as `cuda-13020`.
fn release_of(feature: &str) -> Option<Release> {
    feature.strip_prefix("cuda-")?.parse().ok()
}

fn unknown_toolkit(toolkit: &Toolkit, cudarc: &Version, known: &BTreeSet<Release>) -> Finding {
    let newest = known.last().copied().unwrap_or_default();
    let newest = format!("{}.{}", newest / 1000, newest % 1000 / 10);
    let release = text::release(&toolkit.version);
    let what = format!("cudarc {cudarc} cannot be built for CUDA {release}");
    Finding::warning(Code::ToolkitVersion, what)
        .why(format!("the newest that it knows is {newest}"))
        .fix(format!(
            "update the crate that uses it, or run `cargo cuda-link init --install --cuda {newest}`"
        ))
}
