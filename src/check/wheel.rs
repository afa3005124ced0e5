//! Whether a Python project's wheel will go with the torch of the environment that it is installed in.

use semver::Version;

use crate::base::{Code, Finding, Severity, text};
use crate::discover::Libtorch;
use crate::package::pyproject::{self, Builder, ExtensionProject};

pub(crate) const TWO_COPIES: &str = "Python aborts when its own torch is loaded beside that copy";

pub(crate) fn vendoring(project: &ExtensionProject, libtorch: &Libtorch) -> Option<Finding> {
    let what = format!("`maturin build` will copy {} into the wheel", libtorch.summary());
    (project.builder == Builder::Maturin { copies_libraries: true }).then(|| {
        Finding::warning(Code::VendoredLibtorch, what).why(TWO_COPIES).fix(format!(
            "run `cargo cuda-link init`, or add `auditwheel = \"skip\"` to [tool.maturin] in {}",
            project.path.display()
        ))
    })
}

/// What a list of requirements says of torch.
pub(crate) enum TorchRequirement {
    Absent,
    /// It admits other releases, whose C++ interface differs.
    Loose(String),
    Exact(Version),
}

impl TorchRequirement {
    pub fn among(requirements: &[String]) -> TorchRequirement {
        let Some(asked) = requirements.iter().find_map(|own| pyproject::specifier(own, "torch")) else {
            return TorchRequirement::Absent;
        };
        let exact = asked.strip_prefix("==").filter(|version| !version.contains(['*', ','])).and_then(text::version);
        exact.map_or(TorchRequirement::Loose(format!("torch{asked}")), TorchRequirement::Exact)
    }
}

pub(crate) fn requirement(project: &ExtensionProject, libtorch: &Libtorch) -> Option<Finding> {
    let (built_for, file) = (libtorch.version.as_ref()?, project.path.display());
    let (severity, state) = match TorchRequirement::among(project.dependencies.as_ref()?) {
        TorchRequirement::Exact(required) if required == *built_for => return None,
        TorchRequirement::Exact(required) => (Severity::Fault, format!("requires torch=={required}")),
        TorchRequirement::Loose(asked) => (Severity::Warning, format!("requires {asked}")),
        TorchRequirement::Absent => (Severity::Warning, "does not require torch".to_owned()),
    };
    let finding =
        Finding::new(severity, Code::WheelTorch, format!("{file} {state}, but the extension is built for {built_for}"))
            .why("an extension works only with the release of torch that it was built for")
            .fix(format!("list \"torch=={built_for}\" in its [project] dependencies"));
    Some(finding)
}
