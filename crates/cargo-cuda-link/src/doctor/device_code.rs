//! Whether compiled kernels run on one GPU with one driver, by NVIDIA's rules of compatibility.

use std::collections::BTreeSet;

use cuda_link_compile::arch::dotted;
use cuda_link_core::base::{Code, Finding, Severity, text};
use cuda_link_core::binary::fatbin::{Image, Module};
use cuda_link_core::check::tch;
use cuda_link_core::context::Variables;
use cuda_link_core::discover::Backend;
use semver::Version;

use super::needs::{DeviceCode, Needs};
use super::releases;
use crate::built::Call;

/// What the driver will do with PTX.
pub(super) struct Compiler {
    /// The newest CUDA that it supports, if that is known.
    supports: Option<Version>,
    is_disabled: bool,
    /// It ignores machine code.
    is_forced: bool,
}

impl Compiler {
    pub fn new(env: &Variables, supports: Option<Version>) -> Compiler {
        let is_on = |verb| {
            let value = env
                .raw(&format!("CUDA_{verb}_PTX_JIT"))
                .or(env.raw(&format!("CUDA_{verb}_JIT")));
            value.is_some_and(|value| value == "1")
        };
        Compiler {
            supports,
            is_disabled: is_on("DISABLE"),
            is_forced: is_on("FORCE"),
        }
    }
}

/// From the best to the worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Runs,
    NeedsDriverFor(Version),
    NoCode,
}

/// Jetson's and Drive's chips share machine code with no other. CUDA 13 calls the last one 11.0.
const TEGRA: [u32; 5] = [53, 62, 72, ORIN, 101];
const ORIN: u32 = 87;

fn suits(image: &Image, gpu: u32, compiler: &Compiler) -> bool {
    let renamed = |capability| if capability == 110 { 101 } else { capability };
    // From CUDA 13.2 on, Orin also runs what was built for Arm servers.
    let runs_server_code = gpu == ORIN && compiler.supports >= Some(Version::new(13, 2, 0));
    let is_alone = (TEGRA.contains(&renamed(gpu)) && !runs_server_code)
        || TEGRA.contains(&renamed(image.capability));
    match image.suffix {
        None if image.ptx.is_some() => gpu >= image.capability,
        _ if is_alone || image.suffix == Some('a') => renamed(gpu) == renamed(image.capability),
        _ => gpu >= image.capability && gpu / 10 == image.capability / 10,
    }
}

fn fit(module: &Module, gpu: u32, compiler: &Compiler) -> Fit {
    let of_image = |image: &Image| match image.ptx.map(releases::cuda_of_ptx) {
        None if compiler.is_forced => Fit::NoCode,
        Some(_) if compiler.is_disabled => Fit::NoCode,
        Some(cuda) if compiler.supports.as_ref().is_some_and(|own| *own < cuda) => {
            Fit::NeedsDriverFor(cuda)
        }
        _ => Fit::Runs,
    };
    module
        .iter()
        .filter(|image| suits(image, gpu, compiler))
        .map(of_image)
        .min()
        .unwrap_or(Fit::NoCode)
}

/// A few files may be meant for other chips, and never be launched. That gets the severity `in_doubt`.
pub(super) fn check(
    code: &DeviceCode,
    gpu: u32,
    compiler: &Compiler,
    in_doubt: Severity,
) -> Option<Finding> {
    let mut failing = Vec::from_iter(&code.modules);
    failing.retain(|module| fit(module, gpu, compiler) != Fit::Runs);
    let (count, total) = (failing.len(), code.modules.len());
    let is_most = 2 * count > total;
    if !is_most && !code.is_own {
        return None;
    }
    let mut finding = match (
        failing
            .iter()
            .map(|module| fit(module, gpu, compiler))
            .min()?,
        &compiler.supports,
    ) {
        (Fit::NeedsDriverFor(cuda), Some(supports)) => ptx_too_new(code, gpu, &cuda, supports),
        _ => no_code(code, gpu, &failing, compiler),
    };
    if !is_most {
        finding.what += &format!(", in {count} of its {total} files of kernels");
        finding.severity = in_doubt;
    }
    Some(finding)
}

fn ptx_too_new(code: &DeviceCode, gpu: u32, cuda: &Version, supports: &Version) -> Finding {
    let (has, needs, name) = (text::release(supports), text::release(cuda), dotted(gpu));
    let what = format!(
        "the driver supports CUDA {has}, and cannot compile the PTX of CUDA {needs} in {}",
        code.owner
    );
    Finding::fault(Code::DriverTooOld, what)
        .why(format!(
            "there is no machine code for this GPU ({name}), so the driver has to compile it"
        ))
        .fix(format!(
            "install {}, or build machine code for {name}",
            releases::driver_for(cuda)
        ))
}

fn no_code(code: &DeviceCode, gpu: u32, failing: &[&Module], compiler: &Compiler) -> Finding {
    let mut images = BTreeSet::from_iter(failing.iter().copied().flatten());
    if !code.is_own {
        // What most of libtorch's files have is what it was built for.
        images.retain(|image| {
            2 * failing
                .iter()
                .filter(|module| module.contains(image))
                .count()
                >= failing.len()
        });
    }
    let name = dotted(gpu);
    let fix = match images.first() {
        _ if compiler.is_disabled || compiler.is_forced => {
            "unset CUDA_DISABLE_PTX_JIT and CUDA_FORCE_PTX_JIT, also in their forms without PTX"
                .to_owned()
        }
        _ if code.is_own && gpu < 75 => {
            format!("add {name} to its architectures, with a toolkit older than CUDA 13")
        }
        _ if code.is_own => format!("add {name} to its architectures, as in TORCH_CUDA_ARCH_LIST"),
        _ if TEGRA.contains(&gpu) => "use NVIDIA's torch for Jetson".to_owned(),
        _ if (50..75).contains(&gpu) => tch::way_to_older_cuda(12).unwrap_or_default(),
        Some(oldest) if oldest.capability > gpu => {
            "build torch from its source, with this GPU in TORCH_CUDA_ARCH_LIST".to_owned()
        }
        _ => "use a torch built with a newer CUDA".to_owned(),
    };
    Finding::fault(
        Code::GpuUnsupported,
        format!("{} has no code for this GPU ({name})", code.owner),
    )
    .why(format!(
        "it was built for {}",
        Vec::from_iter(images.into_iter().map(spelled)).join(" ")
    ))
    .fix(fix)
}

/// What the user's own kernels ask of the machine that a bundle goes to.
pub(crate) fn demands(needs: &Needs) -> Vec<String> {
    let mut demands = Vec::new();
    for code in needs.code.iter().filter(|code| code.is_own) {
        let images = BTreeSet::from_iter(code.modules.iter().flatten());
        let targets = Vec::from_iter(images.iter().copied().map(spelled)).join(" ");
        let cuda = images
            .iter()
            .filter_map(|image| image.ptx)
            .max()
            .map(releases::cuda_of_ptx);
        let for_ptx = cuda
            .map(|cuda| format!(". Its PTX takes {}", releases::driver_for(&cuda)))
            .unwrap_or_default();
        demands.push(format!(
            "a GPU that runs one of {targets}, for {}{for_ptx}",
            code.owner
        ));
    }
    demands
}

fn spelled(image: &Image) -> String {
    let (suffix, kind) = (
        String::from_iter(image.suffix),
        if image.ptx.is_some() { "(PTX)" } else { "" },
    );
    format!("{}{suffix}{kind}", dotted(image.capability))
}

/// Adds what a call of `compile()` says that it made with nvcc.
pub(super) fn add_recorded(needs: &mut Needs, call: &Call) {
    let (Some(name), Some(cuda)) = (call.text("kernels.name"), call.version("toolkit.version"))
    else {
        return;
    };
    let owner = format!("the kernels \"{name}\"");
    let image = |name: &str| {
        let is_ptx = name.starts_with("compute_") || call.text("kernels.output") == Some("ptx");
        Some(Image {
            ptx: is_ptx.then(|| releases::ptx_of_cuda(&cuda)),
            capability: (*text::numbers(name).first()?).try_into().ok()?,
            suffix: name.chars().last().filter(char::is_ascii_alphabetic),
        })
    };
    let module = Vec::from_iter(
        call.list("kernels.architectures")
            .into_iter()
            .filter_map(image),
    );
    needs.require_runtime(
        call.text("kernels.cudart")
            .filter(|kind| *kind != "none")
            .map(|_| cuda.major),
        &owner,
    );
    needs.backend.get_or_insert(Backend::Cuda);
    needs.code.push(DeviceCode {
        owner,
        is_own: true,
        modules: vec![module],
    });
}
