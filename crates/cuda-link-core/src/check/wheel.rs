//! Checks that a Python extension's wheel will work with the torch of the environment that it is
//! installed in.

use semver::Version;

use super::tch::BYPASS;
use crate::base::{Code, Finding, Severity, text};
use crate::context::Variables;
use crate::discover::Libtorch;
use crate::package::pyproject::{self, Audit, ExtensionProject};

pub const TWO_COPIES: &str = "Python aborts when its own torch is loaded beside that copy";
pub const ONE_RELEASE: &str =
    "an extension works only with the release of torch that it was built for";

/// Warns if maturin will put a copy of libtorch in the wheel. Without a `project`, assumes
/// maturin's defaults.
pub fn vendoring(project: Option<&ExtensionProject>, libtorch: &Libtorch) -> Option<Finding> {
    const SKIP: &str = "`auditwheel = \"skip\"`";
    let (verb, fix) = match project.map(|project| (project.audit, project.path.display())) {
        None => ("copy", "pass `--auditwheel skip`".to_owned()),
        Some((Audit::Ignores, _)) => return None,
        Some((Audit::Refuses, file)) => ("ask to copy", format!("set {SKIP} in {file}")),
        Some((Audit::Copies, file)) => (
            "copy",
            format!("run `cargo cuda-link init`, or add {SKIP} to [tool.maturin] in {file}"),
        ),
    };
    let libtorch = libtorch.summary();
    let what = format!("`maturin build` will {verb} {libtorch} into the wheel");
    let finding = Finding::warning(Code::VendoredLibtorch, what);
    Some(finding.why(TWO_COPIES).fix(fix))
}

/// What a list of Python requirements asks of torch's version.
pub enum TorchRequirement {
    Absent,
    /// This requirement allows several releases, whose C++ interfaces differ.
    Loose(String),
    /// One `==` version, or several where environment markers choose among them.
    Exact(Vec<Version>),
}

impl TorchRequirement {
    pub fn among(requirements: &[String]) -> TorchRequirement {
        let mut versions = Vec::new();
        for requirement in requirements {
            let Some(specifier) = pyproject::specifier(requirement, "torch") else {
                continue;
            };
            match specifier.strip_prefix("==").and_then(text::version) {
                Some(version) if !specifier.contains(['*', ',']) => versions.push(version),
                _ => return TorchRequirement::Loose(format!("torch{specifier}")),
            }
        }
        if versions.is_empty() {
            TorchRequirement::Absent
        } else {
            TorchRequirement::Exact(versions)
        }
    }
}

/// Checks that the project requires exactly the torch that the extension is built against.
pub fn requirement(
    env: &Variables,
    project: &ExtensionProject,
    libtorch: &Libtorch,
) -> Option<Finding> {
    let built_for = libtorch.version.as_ref()?;
    let mut severity = Severity::Warning;
    let state = match TorchRequirement::among(project.dependencies.as_ref()?) {
        TorchRequirement::Exact(required) if required.contains(built_for) => return None,
        TorchRequirement::Exact(required) => {
            if env.raw(BYPASS).is_none() {
                severity = Severity::Fault;
            }
            format!("requires torch=={}", required[0])
        }
        TorchRequirement::Loose(asked) => format!("requires {asked}"),
        TorchRequirement::Absent => "does not require torch".to_owned(),
    };
    let file = project.path.display();
    let what = format!("{file} {state}, but the extension is built for {built_for}");
    let fix = format!("list \"torch=={built_for}\" in its [project] dependencies");
    let finding = Finding::new(severity, Code::WheelTorch, what);
    Some(finding.why(ONE_RELEASE).fix(fix))
}
