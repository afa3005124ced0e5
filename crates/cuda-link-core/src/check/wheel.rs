//! Whether a Python project's wheel will go with the torch of the environment that it is installed in.

use semver::Version;

use super::tch::BYPASS;
use crate::base::{Code, Finding, Severity, text};
use crate::context::Variables;
use crate::discover::Libtorch;
use crate::package::pyproject::{self, Audit, ExtensionProject};

pub const TWO_COPIES: &str = "Python aborts when its own torch is loaded beside that copy";
pub const ONE_RELEASE: &str =
    "an extension works only with the release of torch that it was built for";

/// With no project at all, the builder is maturin with its defaults.
pub fn vendoring(project: Option<&ExtensionProject>, libtorch: &Libtorch) -> Option<Finding> {
    let (verb, fix) = match project.map(|project| (project.audit, project.path.display())) {
        None => ("copy", "pass `--auditwheel skip`".to_owned()),
        Some((Audit::Ignores, _)) => return None,
        Some((Audit::Refuses, file)) => (
            "ask to copy",
            format!("set `auditwheel = \"skip\"` in {file}"),
        ),
        Some((Audit::Copies, file)) => (
            "copy",
            format!(
                "run `cargo cuda-link init`, or add `auditwheel = \"skip\"` to [tool.maturin] in {file}"
            ),
        ),
    };
    let what = format!(
        "`maturin build` will {verb} {} into the wheel",
        libtorch.summary()
    );
    Some(
        Finding::warning(Code::VendoredLibtorch, what)
            .why(TWO_COPIES)
            .fix(fix),
    )
}

/// What a list of requirements says of torch.
pub enum TorchRequirement {
    Absent,
    /// It admits other releases, whose C++ interface differs.
    Loose(String),
    /// There are several where markers choose among them.
    Exact(Vec<Version>),
}

impl TorchRequirement {
    pub fn among(requirements: &[String]) -> TorchRequirement {
        let mut versions = Vec::new();
        for asked in requirements
            .iter()
            .filter_map(|own| pyproject::specifier(own, "torch"))
        {
            match asked
                .strip_prefix("==")
                .filter(|version| !version.contains(['*', ',']))
                .and_then(text::version)
            {
                Some(version) => versions.push(version),
                None => return TorchRequirement::Loose(format!("torch{asked}")),
            }
        }
        if versions.is_empty() {
            TorchRequirement::Absent
        } else {
            TorchRequirement::Exact(versions)
        }
    }
}

pub fn requirement(
    env: &Variables,
    project: &ExtensionProject,
    libtorch: &Libtorch,
) -> Option<Finding> {
    let (built_for, file) = (libtorch.version.as_ref()?, project.path.display());
    let (severity, state) = match TorchRequirement::among(project.dependencies.as_ref()?) {
        TorchRequirement::Exact(required) if required.contains(built_for) => return None,
        TorchRequirement::Exact(required) => {
            let severity = if env.raw(BYPASS).is_some() {
                Severity::Warning
            } else {
                Severity::Fault
            };
            (severity, format!("requires torch=={}", required[0]))
        }
        TorchRequirement::Loose(asked) => (Severity::Warning, format!("requires {asked}")),
        TorchRequirement::Absent => (Severity::Warning, "does not require torch".to_owned()),
    };
    let finding = Finding::new(
        severity,
        Code::WheelTorch,
        format!("{file} {state}, but the extension is built for {built_for}"),
    )
    .why(ONE_RELEASE)
    .fix(format!(
        "list \"torch=={built_for}\" in its [project] dependencies"
    ));
    Some(finding)
}
