//! Whether a toolkit goes with the libtorch in the same program.

use crate::base::{Code, Finding, Result};
use crate::discover::{Libtorch, Toolkit};

pub fn same_major(toolkit: &Toolkit, libtorch: &Libtorch) -> Result<()> {
    let has = toolkit.version.major;
    let Some(wanted) = libtorch
        .cuda_version()
        .map(|own| own.major)
        .filter(|&wanted| wanted != has)
    else {
        return Ok(());
    };
    let what = format!(
        "{} (through {}) does not go with {}",
        toolkit.summary(),
        toolkit.found_via,
        libtorch.summary()
    );
    Err(Finding::fault(Code::ToolkitVersion, what)
        .why("two major versions of CUDA cannot share one runtime")
        .fix(format!(
            "set CUDA_HOME to a CUDA {wanted} toolkit, or use a torch built for CUDA {has}"
        )))
}

/// Code from a newer toolkit may call what libtorch's older runtime lacks. The other way round is safe.
pub fn newer_minor(toolkit: &Toolkit, libtorch: &Libtorch) -> Option<Finding> {
    let release = libtorch
        .backend_version
        .as_deref()
        .filter(|release| release.contains('.'))?;
    (toolkit.version.minor > libtorch.cuda_version()?.minor).then(|| {
        Finding::warning(
            Code::ToolkitVersion,
            format!("{} is newer than {}", toolkit.summary(), libtorch.summary()),
        )
        .why("kernels share libtorch's CUDA runtime, which may lack the newest functions")
        .fix(format!("if the link fails, use a CUDA {release} toolkit"))
    })
}
