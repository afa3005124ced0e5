//! Fixtures for the tests of the checks on libtorch, tch and the toolkit.

use semver::Version;

use crate::base::{Code, Finding, Severity, text};
use crate::discover::{Backend, Libtorch, Source};

pub fn version(text: &str) -> Version {
    text::version(text).unwrap()
}

pub fn torch(release: &str) -> Libtorch {
    Libtorch {
        root: "/torch".into(),
        lib_dir: "/torch/lib".into(),
        runtime_dir: "/torch/lib".into(),
        version: text::version(release),
        cxx11_abi: Some(true),
        source: Source::Variable,
        ..Libtorch::none()
    }
}

pub fn gpu_torch(backend: Backend, release: &str) -> Libtorch {
    Libtorch {
        backend,
        backend_version: Some(release.into()),
        ..torch("2.15.0")
    }
}

pub fn kind(finding: &Finding) -> (Severity, Code) {
    (finding.severity, finding.code)
}

/// Returns the fix of `finding`, after asserting that it is a fault with this code.
pub fn fix(finding: Option<Finding>, code: Code) -> Option<String> {
    finding
        .inspect(|finding| assert_eq!(kind(finding), (Severity::Fault, code)))
        .map(|finding| finding.fix)
}
