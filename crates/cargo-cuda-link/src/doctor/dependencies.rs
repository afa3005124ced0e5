//! Checks for dependencies that cargo cannot load, which `cargo metadata --no-deps` does not do.

use cargo_metadata::Dependency;
use cuda_link_core::base::{Code, Finding, files};
use cuda_link_core::package::lockfile::CUDA_LINK;
use semver::{Version, VersionReq};
use toml_edit::DocumentMut;

use crate::project::Project;

pub(super) fn check(project: &Project) -> Vec<Finding> {
    let mut findings = Vec::new();
    for dependency in &project.package.dependencies {
        let finding = check_path(project, dependency).or(check_registry(project, dependency));
        findings.extend(finding.map(|finding| finding.fix(fix(project, dependency))));
    }
    findings
}

fn fix(project: &Project, dependency: &Dependency) -> String {
    if dependency.name == CUDA_LINK {
        return format!(
            "run `cargo cuda-link init -p {} --path DIR` with a checkout of cuda-link, \
             or with `--git URL`",
            project.name()
        );
    }
    let manifest = &project.package.manifest_path;
    format!("put that package back, or correct the entry in {manifest}")
}

/// Checks that a path dependency exists, and has the required version.
fn check_path(project: &Project, dependency: &Dependency) -> Option<Finding> {
    let dir = dependency.path.as_ref()?;
    let required = &dependency.req;
    let problem = match files::read_text(dir.join("Cargo.toml").as_ref()) {
        Ok(manifest) => {
            let version = package_version(&manifest)?;
            if *required == VersionReq::STAR || required.matches(&version) {
                return None;
            }
            format!("has {version} and not {required}")
        }
        Err(_) => "has no Cargo.toml".to_owned(),
    };
    let manifest = &project.package.manifest_path;
    let name = &dependency.name;
    let what = format!("{manifest} takes {name} from {dir}, which {problem}");
    Some(Finding::fault(Code::BuildScript, what))
}

fn package_version(manifest: &str) -> Option<Version> {
    let manifest: DocumentMut = manifest.parse().ok()?;
    let version = manifest.get("package")?.get("version")?;
    version.as_str()?.parse().ok()
}

/// Warns of a dependency on cuda-link from crates.io that cargo has not resolved.
fn check_registry(project: &Project, dependency: &Dependency) -> Option<Finding> {
    let is_from_crates_io = dependency.source.as_ref()?.is_crates_io();
    if dependency.name != CUDA_LINK || !is_from_crates_io || project.lockfile.has(CUDA_LINK) {
        return None;
    }
    let manifest = &project.package.manifest_path;
    let what = format!("{manifest} takes cuda-link from the registry");
    let why = "it is not published there, so cargo finds nothing, or somebody else's crate";
    Some(Finding::warning(Code::BuildScript, what).why(why))
}
