//! Checks whether CUDA kernels run on a given GPU and driver, by NVIDIA's compatibility rules.
//!
//! A module is the code of one source file. It has several images, each of them machine code or PTX
//! for one architecture, and the driver picks one. A GPU is given by its compute capability: 86
//! stands for 8.6.

use std::collections::BTreeSet;

use cuda_link_compile::arch::dotted;
use cuda_link_core::base::{Code, Finding, Severity, text};
use cuda_link_core::binary::fatbin::{Image, Module};
use cuda_link_core::check::tch;
use cuda_link_core::context::Variables;
use itertools::Itertools;
use semver::Version;

use super::releases;
use super::requirements::{DeviceCode, Requirements};

/// The chips of Jetson and Drive, which share machine code with no other chip.
const TEGRA: [u32; 5] = [53, 62, 72, ORIN, THOR];
const ORIN: u32 = 87;
const THOR: u32 = 101;
const THOR_FROM_CUDA_13: u32 = 110;
const OLDEST_IN_CUDA_12: u32 = 50;
const OLDEST_IN_CUDA_13: u32 = 75;

/// The driver's just-in-time compiler for PTX.
pub(super) struct Jit {
    /// The newest CUDA that the driver supports, if that is known.
    max_cuda: Option<Version>,
    is_disabled: bool,
    /// The driver ignores machine code, and uses only PTX.
    is_forced: bool,
}

impl Jit {
    pub fn new(env: &Variables, max_cuda: Option<Version>) -> Jit {
        let is_on = |name, alias| env.raw(name).or(env.raw(alias)) == Some("1".as_ref());
        Jit {
            max_cuda,
            is_disabled: is_on("CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT"),
            is_forced: is_on("CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"),
        }
    }
}

/// Whether a module runs, ordered from best to worst.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Runs,
    /// The module has PTX that suits the GPU, but only a driver for this CUDA can compile it.
    NeedsDriverFor(Version),
    NoCode,
}

/// Returns whether the image's architecture suits the GPU.
fn suits(image: &Image, gpu: u32, jit: &Jit) -> bool {
    if image.ptx.is_some() && image.suffix.is_none() {
        return gpu >= image.capability;
    }
    let chip = |number| {
        if number == THOR_FROM_CUDA_13 {
            THOR
        } else {
            number
        }
    };
    // From CUDA 13.2 on, Orin also runs code that was built for Arm servers.
    let runs_server_code = gpu == ORIN && jit.max_cuda >= Some(Version::new(13, 2, 0));
    let needs_exact_chip = image.suffix == Some('a')
        || TEGRA.contains(&chip(image.capability))
        || (TEGRA.contains(&chip(gpu)) && !runs_server_code);
    if needs_exact_chip {
        chip(gpu) == chip(image.capability)
    } else {
        gpu >= image.capability && gpu / 10 == image.capability / 10
    }
}

fn fit(module: &Module, gpu: u32, jit: &Jit) -> Fit {
    let is_too_new = |cuda: &Version| jit.max_cuda.as_ref().is_some_and(|max| cuda > max);
    let fit_of_image = |image: &Image| match image.ptx.map(releases::cuda_of_ptx) {
        None if jit.is_forced => Fit::NoCode,
        Some(_) if jit.is_disabled => Fit::NoCode,
        Some(cuda) if is_too_new(&cuda) => Fit::NeedsDriverFor(cuda),
        _ => Fit::Runs,
    };
    let suitable = module.iter().filter(|image| suits(image, gpu, jit));
    suitable.map(fit_of_image).min().unwrap_or(Fit::NoCode)
}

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
    } else if gpu < OLDEST_IN_CUDA_13 {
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
    if TEGRA.contains(&gpu) {
        "use NVIDIA's torch for Jetson".to_owned()
    } else if (OLDEST_IN_CUDA_12..OLDEST_IN_CUDA_13).contains(&gpu) {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how one image fits a GPU whose driver supports CUDA 13.0.
    fn fit_of(capability: u32, suffix: Option<char>, ptx: Option<(u16, u16)>, gpu: u32) -> Fit {
        let jit = Jit {
            max_cuda: Some(Version::new(13, 0, 0)),
            is_disabled: false,
            is_forced: false,
        };
        let image = Image {
            ptx,
            capability,
            suffix,
        };
        fit(&vec![image], gpu, &jit)
    }

    #[test]
    fn machine_code_runs_on_later_minors_except_on_tegra() {
        assert_eq!(fit_of(80, None, None, 89), Fit::Runs);
        assert_eq!(fit_of(80, None, None, 90), Fit::NoCode);
        assert_eq!(fit_of(80, None, None, ORIN), Fit::NoCode);
        assert_eq!(fit_of(THOR, None, None, THOR_FROM_CUDA_13), Fit::Runs);
    }

    #[test]
    fn plain_ptx_runs_on_later_gpus_if_the_driver_is_new_enough() {
        assert_eq!(fit_of(90, None, Some((9, 0)), 120), Fit::Runs);
        assert_eq!(fit_of(90, Some('a'), Some((9, 0)), 120), Fit::NoCode);
        let too_new = Fit::NeedsDriverFor(Version::new(13, 2, 0));
        assert_eq!(fit_of(90, None, Some((9, 2)), 120), too_new);
    }
}
