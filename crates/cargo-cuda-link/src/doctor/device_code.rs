//! Checks whether the CUDA kernels in a binary run on a given GPU and driver, and says what to do.

use std::collections::BTreeSet;

use cuda_link_compile::arch::rules::{Fit, Jit, fit, is_tegra};
use cuda_link_compile::arch::{dotted, releases};
use cuda_link_core::base::{Code, Finding, Severity, text};
use cuda_link_core::binary::fatbin::{Image, Module};
use cuda_link_core::check::tch;
use itertools::Itertools;
use semver::Version;

use super::requirements::{DeviceCode, Requirements};

/// Returns a fault if most modules cannot run on the GPU.
///
/// A few modules may be meant for other chips, and never be launched. They get `minority_severity`
/// in the user's code, and are ignored in libtorch.
pub(super) fn check(
    code: &DeviceCode,
    gpu: u32,
    jit: &Jit,
    minority_severity: Severity,
) -> Option<Finding> {
    let mut failing = Vec::from_iter(&code.modules);
    failing.retain(|module| fit(module, gpu, jit) != Fit::Runs);
    let (count, total) = (failing.len(), code.modules.len());
    let is_minority = 2 * count <= total;
    if is_minority && code.is_libtorch {
        return None;
    }
    let best = failing.iter().map(|module| fit(module, gpu, jit)).min()?;
    let mut finding = match (best, &jit.max_cuda) {
        (Fit::NeedsDriverFor(cuda), Some(max_cuda)) => ptx_too_new(code, gpu, &cuda, max_cuda),
        _ => no_code(code, gpu, &failing, jit),
    };
    if is_minority {
        finding.what += &format!(", in {count} of its {total} files of kernels");
        finding.severity = minority_severity;
    }
    Some(finding)
}

fn ptx_too_new(code: &DeviceCode, gpu: u32, cuda: &Version, max_cuda: &Version) -> Finding {
    let what = format!(
        "the driver supports CUDA {}, and cannot compile the PTX of CUDA {} in {}",
        text::release(max_cuda),
        text::release(cuda),
        code.owner
    );
    let gpu = dotted(gpu);
    let driver = releases::driver_for(cuda);
    let why =
        format!("there is no machine code for this GPU ({gpu}), so the driver has to compile it");
    let fix = format!("install {driver}, or build machine code for {gpu}");
    Finding::fault(Code::DriverTooOld, what).why(why).fix(fix)
}

fn no_code(code: &DeviceCode, gpu: u32, failing: &[&Module], jit: &Jit) -> Finding {
    let mut images = BTreeSet::from_iter(failing.iter().copied().flatten());
    if code.is_libtorch {
        // libtorch's architectures are those that at least half of its modules have.
        images.retain(|image| {
            let modules = failing.iter().filter(|module| module.contains(image));
            2 * modules.count() >= failing.len()
        });
    }
    let name = dotted(gpu);
    let fix = if jit.is_disabled || jit.is_forced {
        "unset CUDA_DISABLE_PTX_JIT and CUDA_FORCE_PTX_JIT, also in their forms without PTX".into()
    } else if code.is_libtorch {
        other_torch(gpu, images.first().map(|image| image.capability))
    } else if gpu < releases::oldest_gpu(13) {
        format!("add {name} to its architectures, with a toolkit older than CUDA 13")
    } else {
        format!("add {name} to its architectures, as in TORCH_CUDA_ARCH_LIST")
    };
    let what = format!("{} has no code for this GPU ({name})", code.owner);
    let why = format!("it was built for {}", describe_images(&images));
    Finding::fault(Code::GpuUnsupported, what).why(why).fix(fix)
}

/// Says how to get a torch for this GPU. `oldest` is the present torch's oldest architecture.
fn other_torch(gpu: u32, oldest: Option<u32>) -> String {
    if is_tegra(gpu) {
        "use NVIDIA's torch for Jetson".to_owned()
    } else if (releases::oldest_gpu(12)..releases::oldest_gpu(13)).contains(&gpu) {
        tch::way_to_older_cuda(12).unwrap_or_default()
    } else if oldest.is_some_and(|oldest| gpu < oldest) {
        "build torch from its source, with this GPU in TORCH_CUDA_ARCH_LIST".to_owned()
    } else {
        "use a torch built with a newer CUDA".to_owned()
    }
}

/// Describes the GPU and driver that the user's kernels need, in one line for each binary.
pub(crate) fn describe_user_kernels(requirements: &Requirements) -> Vec<String> {
    let mut lines = Vec::new();
    for code in requirements
        .cuda_code
        .iter()
        .filter(|code| !code.is_libtorch)
    {
        let images = BTreeSet::from_iter(code.modules.iter().flatten());
        let targets = describe_images(&images);
        let mut line = format!("a GPU that runs one of {targets}, for {}", code.owner);
        if let Some(ptx) = images.iter().filter_map(|image| image.ptx).max() {
            let driver = releases::driver_for(&releases::cuda_of_ptx(ptx));
            line += &format!(". Its PTX takes {driver}");
        }
        lines.push(line);
    }
    lines
}

/// Returns a list such as `8.6 9.0a 9.0(PTX)`.
fn describe_images(images: &BTreeSet<&Image>) -> String {
    let describe = |image: &&Image| {
        let suffix = String::from_iter(image.suffix);
        let kind = if image.ptx.is_some() { "(PTX)" } else { "" };
        format!("{}{suffix}{kind}", dotted(image.capability))
    };
    images.iter().map(describe).join(" ")
}
