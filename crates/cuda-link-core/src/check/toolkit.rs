//! Checks that a toolkit is compatible with the libtorch in the same program.

use crate::base::{Code, Finding, Result};
use crate::discover::{Libtorch, Toolkit};

/// Fails if libtorch is built for another major version of CUDA.
pub fn same_major(toolkit: &Toolkit, libtorch: &Libtorch) -> Result<()> {
    let has = toolkit.version.major;
    let wanted = libtorch.cuda_version().map_or(has, |cuda| cuda.major);
    if wanted == has {
        return Ok(());
    }
    let (cuda, via, torch) = (toolkit.summary(), &toolkit.found_via, libtorch.summary());
    let what = format!("{cuda} (through {via}) does not go with {torch}");
    let fix =
        format!("set CUDA_HOME to a CUDA {wanted} toolkit, or use a torch built for CUDA {has}");
    Err(Finding::fault(Code::ToolkitVersion, what)
        .why("two major versions of CUDA cannot share one runtime")
        .fix(fix))
}

/// Warns of a toolkit with a newer minor version than libtorch's CUDA runtime, which may lack
/// functions that the toolkit's code calls. An older toolkit is safe.
pub fn newer_minor(toolkit: &Toolkit, libtorch: &Libtorch) -> Option<Finding> {
    let release = libtorch.backend_version.as_deref()?;
    if !release.contains('.') || toolkit.version.minor <= libtorch.cuda_version()?.minor {
        return None;
    }
    let what = format!("{} is newer than {}", toolkit.summary(), libtorch.summary());
    let finding = Finding::warning(Code::ToolkitVersion, what)
        .why("kernels share libtorch's CUDA runtime, which may lack the newest functions")
        .fix(format!("if the link fails, use a CUDA {release} toolkit"));
    Some(finding)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Severity;
    use crate::discover::Backend;
    use crate::testing::checks::{fix, gpu_torch, kind, version};

    #[test]
    fn a_toolkit_must_have_libtorch_s_major_and_should_not_have_a_newer_minor() {
        let toolkit = Toolkit {
            root: "/cuda".into(),
            version: version("12.6.85"),
            found_via: "PATH".into(),
            ..Toolkit::none()
        };
        let other_major = "set CUDA_HOME to a CUDA 13 toolkit, or use a torch built for CUDA 12";
        for (backend, release, fault, warning) in [
            (Backend::Cuda, "12.6", None, None),
            (Backend::Cuda, "12.8", None, None),
            (Backend::Cuda, "12", None, None),
            (
                Backend::Cuda,
                "12.4",
                None,
                Some("if the link fails, use a CUDA 12.4 toolkit"),
            ),
            (Backend::Cuda, "13", Some(other_major), None),
            (Backend::Hip, "7.1", None, None),
        ] {
            let libtorch = gpu_torch(backend, release);
            let found = same_major(&toolkit, &libtorch).err();
            assert_eq!(fix(found, Code::ToolkitVersion).as_deref(), fault);
            let found =
                newer_minor(&toolkit, &libtorch).map(|warning| (kind(&warning), warning.fix));
            assert_eq!(
                found,
                warning.map(|fix| ((Severity::Warning, Code::ToolkitVersion), fix.to_owned()))
            );
        }
    }
}
