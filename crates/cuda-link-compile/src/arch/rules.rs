//! What runs where, by NVIDIA's compatibility rules. All that chooses or checks architectures asks here.
//!
//! A module is the code of one source file. It has several images, each of them machine code or PTX
//! for one architecture, and the driver picks one. A GPU is given by its compute capability: 86
//! stands for 8.6.

use cuda_link_core::binary::fatbin::Image;
use cuda_link_core::context::Variables;
use semver::Version;

use super::releases;
use super::spelling::Arch;

/// The chips of Jetson and Drive, which share machine code with no other chip.
pub(super) const TEGRA: [u32; 6] = [53, 62, 72, ORIN, THOR, THOR_FROM_CUDA_13];
const ORIN: u32 = 87;
const THOR: u32 = 101;
const THOR_FROM_CUDA_13: u32 = 110;
/// From this CUDA on, Orin also runs code that was built for Arm servers.
const ORIN_AS_SERVER: Version = Version::new(13, 2, 0);

/// The driver's just-in-time compiler for PTX.
#[derive(Default)]
pub struct Jit {
    /// The newest CUDA that the driver supports, if that is known.
    pub max_cuda: Option<Version>,
    pub is_disabled: bool,
    /// The driver ignores machine code, and uses only PTX.
    pub is_forced: bool,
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
pub enum Fit {
    Runs,
    /// The module has PTX that suits the GPU, but only a driver for this CUDA can compile it.
    NeedsDriverFor(Version),
    NoCode,
}

/// Returns whether the image's architecture suits the GPU.
pub(super) fn suits(image: &Image, gpu: u32, jit: &Jit) -> bool {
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
    let runs_server_code = gpu == ORIN && jit.max_cuda >= Some(ORIN_AS_SERVER);
    let needs_exact_chip = image.suffix == Some('a')
        || is_tegra(image.capability)
        || (is_tegra(gpu) && !runs_server_code);
    if needs_exact_chip {
        chip(gpu) == chip(image.capability)
    } else {
        gpu >= image.capability && gpu / 10 == image.capability / 10
    }
}

pub fn fit(module: &[Image], gpu: u32, jit: &Jit) -> Fit {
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

pub fn is_tegra(capability: u32) -> bool {
    TEGRA.contains(&capability)
}

/// Whether the GPU runs the libraries that pip and conda have for this CUDA. Other Jetsons need JetPack's.
pub fn runs_packages(gpu: u32, cuda: &Version) -> bool {
    match gpu {
        ORIN => *cuda >= ORIN_AS_SERVER,
        THOR | THOR_FROM_CUDA_13 => cuda.major >= 13,
        _ => !is_tegra(gpu),
    }
}

/// What the nvcc of this CUDA release makes for `arch`.
pub fn image(arch: &Arch, cuda: &Version) -> Image {
    Image {
        ptx: arch.is_ptx.then(|| releases::ptx_of_cuda(cuda)),
        capability: arch.number,
        suffix: arch.suffix.chars().next(),
    }
}

/// A CUDA runtime works with any driver of its major version, or a later one.
pub fn runtime_fits(runtime: &Version, max_cuda: &Version) -> bool {
    runtime.major <= max_cuda.major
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
        fit(&[image], gpu, &jit)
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
