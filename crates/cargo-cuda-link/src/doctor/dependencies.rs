//! Dependencies that cargo cannot load. `cargo metadata --no-deps` does not look at them.

use cargo_metadata::Dependency;
use cuda_link_core::base::{Code, Finding, files};
use cuda_link_core::package::lockfile::CUDA_LINK;
use toml_edit::DocumentMut;

use crate::project::Project;

pub(super) fn check(project: &Project) -> Vec<Finding> {
    project
        .package
        .dependencies
        .iter()
        .filter_map(|dependency| check_one(project, dependency))
        .collect()
}

fn check_one(project: &Project, dependency: &Dependency) -> Option<Finding> {
    let (name, manifest) = (&dependency.name, &project.package.manifest_path);
    let fix = match name.as_str() {
        CUDA_LINK => format!(
            "run `cargo cuda-link init -p {} --path DIR` with a checkout of cuda-link, or with `--git URL`",
            project.package.name
        ),
        _ => format!("put that package back, or correct the entry in {manifest}"),
    };
    let Some(dir) = &dependency.path else {
        let is_unresolved = dependency
            .source
            .as_ref()
            .is_some_and(|source| source.is_crates_io())
            && !project.lockfile.has(name);
        let warning = Finding::warning(
            Code::BuildScript,
            format!("{manifest} takes cuda-link from the registry"),
        )
        .why("it is not published there, so cargo finds nothing, or somebody else's crate");
        return (name == CUDA_LINK && is_unresolved).then(|| warning.fix(fix));
    };
    let what = format!("{manifest} takes {name} from {dir}");
    let Some(found) = files::read_text(dir.join("Cargo.toml").as_std_path()).ok() else {
        return Some(
            Finding::fault(
                Code::BuildScript,
                format!("{what}, which has no Cargo.toml"),
            )
            .fix(fix),
        );
    };
    let version = found
        .parse::<DocumentMut>()
        .ok()?
        .get("package")?
        .get("version")?
        .as_str()?
        .parse()
        .ok()?;
    let fits = dependency.req == semver::VersionReq::STAR || dependency.req.matches(&version);
    (!fits).then(|| {
        Finding::fault(
            Code::BuildScript,
            format!("{what}, which has {version} and not {}", dependency.req),
        )
        .fix(fix)
    })
}
