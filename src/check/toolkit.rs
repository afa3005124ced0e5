//! Whether a toolkit goes with the libtorch in the same program.

use super::{Code, Finding, Result};
use crate::discover::libtorch::Libtorch;
use crate::discover::toolkit::Toolkit;

fn mismatch(toolkit: &Toolkit, libtorch: &Libtorch) -> String {
    format!("{} (through {}) does not go with {}", toolkit.summary(), toolkit.found_via, libtorch.summary())
}

pub(crate) fn same_major(toolkit: &Toolkit, libtorch: &Libtorch) -> Result<()> {
    match libtorch.cuda_version() {
        Some(wanted) if wanted.major != toolkit.version.major => {
            Err(Finding::fault(Code::ToolkitVersion, mismatch(toolkit, libtorch))
                .why("two major versions of CUDA cannot share one runtime")
                .fix(format!(
                    "set CUDA_HOME to a CUDA {} toolkit, or use a torch built for CUDA {}",
                    wanted.major, toolkit.version.major
                )))
        }
        _ => Ok(()),
    }
}

/// Code from a newer toolkit may call what libtorch's older runtime lacks. The other way round is safe.
pub(crate) fn newer_minor(toolkit: &Toolkit, libtorch: &Libtorch) -> Option<Finding> {
    let release = libtorch.backend_version().filter(|release| release.contains('.'))?;
    (toolkit.version.minor > libtorch.cuda_version()?.minor).then(|| {
        Finding::warning(Code::ToolkitVersion, format!("{} is newer than {}", toolkit.summary(), libtorch.summary()))
            .why("kernels share libtorch's CUDA runtime, which may lack the newest functions")
            .fix(format!("if the link fails, use a CUDA {release} toolkit"))
    })
}
