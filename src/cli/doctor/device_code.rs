//! Whether compiled kernels run on one GPU with one driver, by NVIDIA's rules of compatibility.

use std::collections::BTreeSet;

use semver::Version;

use super::needs::{DeviceCode, Needs};
use super::releases;
use crate::base::{Code, Finding, Severity, text};
use crate::binary::fatbin::{Image, Module};
use crate::cli::built::Call;
use crate::context::Variables;
use crate::discover::Backend;
use crate::kernels::toolchain::arch::dotted;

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
        let is_on = |name| env.raw(name).is_some_and(|value| value == "1");
        Compiler { supports, is_disabled: is_on("CUDA_DISABLE_PTX_JIT"), is_forced: is_on("CUDA_FORCE_PTX_JIT") }
    }
}

/// From the best to the worst.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Runs,
    NeedsDriverFor(Version),
    NoCode,
}

fn suits(image: &Image, gpu: u32) -> bool {
    let is_later_minor = gpu >= image.capability && gpu / 10 == image.capability / 10;
    match image.suffix {
        Some('a') => gpu == image.capability,
        // 10.1, which CUDA 13 calls 11.0, is a family of its own.
        Some(_) => is_later_minor && (gpu == 101) == (image.capability == 101),
        None if image.ptx.is_some() => gpu >= image.capability,
        None => is_later_minor,
    }
}

fn fit(module: &Module, gpu: u32, compiler: &Compiler) -> Fit {
    let of_image = |image: &Image| match image.ptx.map(releases::cuda_of_ptx) {
        None if compiler.is_forced => Fit::NoCode,
        Some(_) if compiler.is_disabled => Fit::NoCode,
        Some(cuda) if compiler.supports.as_ref().is_some_and(|own| *own < cuda) => Fit::NeedsDriverFor(cuda),
        _ => Fit::Runs,
    };
    module.iter().filter(|image| suits(image, gpu)).map(of_image).min().unwrap_or(Fit::NoCode)
}

/// A few files may be meant for other chips, so only most of them failing is a fault.
pub(super) fn check(code: &DeviceCode, gpu: u32, compiler: &Compiler) -> Option<Finding> {
    let fits = code.modules.iter().map(|module| (fit(module, gpu, compiler), module));
    let failing = Vec::from_iter(fits.filter(|(fit, _)| *fit != Fit::Runs));
    let (count, total, owner, name) = (failing.len(), code.modules.len(), &code.owner, dotted(gpu));
    let is_most = 2 * count > total;
    let (best, _) = failing.iter().min().filter(|_| is_most || code.is_own)?;
    let severity = if is_most { Severity::Fault } else { Severity::Warning };
    let share = if is_most { String::new() } else { format!(", in {count} of its {total} files of kernels") };

    if let (Fit::NeedsDriverFor(cuda), Some(supports)) = (best, &compiler.supports) {
        let (has, needs) = (text::release(supports), text::release(cuda));
        let what =
            format!("the driver supports CUDA {has}, and cannot compile the PTX of CUDA {needs} in {owner}{share}");
        let finding = Finding::new(severity, Code::DriverTooOld, what)
            .why(format!("there is no machine code for this GPU ({name}), so the driver has to compile it"))
            .fix(format!("install {}, or build machine code for {name}", releases::driver_for(cuda)));
        return Some(finding);
    }
    let images = failing.iter().flat_map(|(_, module)| module.iter().copied());
    let is_usual = |image: &Image| 2 * failing.iter().filter(|(_, module)| module.contains(image)).count() >= count;
    let images = BTreeSet::from_iter(images.filter(|image| code.is_own || is_usual(image)));
    let fix = match images.first() {
        _ if compiler.is_disabled || compiler.is_forced => {
            "unset CUDA_DISABLE_PTX_JIT and CUDA_FORCE_PTX_JIT".to_owned()
        }
        _ if code.is_own => format!("add {name} to its architectures, as in TORCH_CUDA_ARCH_LIST"),
        Some(oldest) if oldest.capability > gpu => "use a torch built with an older CUDA".to_owned(),
        _ => "use a torch built with a newer CUDA".to_owned(),
    };
    let finding =
        Finding::new(severity, Code::GpuUnsupported, format!("{owner} has no code for this GPU ({name}){share}"));
    Some(finding.why(format!("it was built for {}", Vec::from_iter(images.iter().map(spelled)).join(" "))).fix(fix))
}

fn spelled(image: &Image) -> String {
    let (suffix, kind) = (String::from_iter(image.suffix), if image.ptx.is_some() { "(PTX)" } else { "" });
    format!("{}{suffix}{kind}", dotted(image.capability))
}

/// Adds what a call of `compile()` says that it made with nvcc.
pub(super) fn add_recorded(needs: &mut Needs, call: &Call) {
    let (Some(name), Some(cuda)) = (call.text("kernels.name"), call.version("toolkit.version")) else { return };
    let owner = format!("the kernels \"{name}\"");
    let image = |name: &str| {
        let is_ptx = name.starts_with("compute_") || call.text("kernels.output") == Some("ptx");
        Some(Image {
            ptx: is_ptx.then(|| releases::ptx_of_cuda(&cuda)),
            capability: (*text::numbers(name).first()?).try_into().ok()?,
            suffix: name.chars().last().filter(char::is_ascii_alphabetic),
        })
    };
    let module = Vec::from_iter(call.list("kernels.architectures").into_iter().filter_map(image));
    needs.require_runtime(call.text("kernels.cudart").filter(|kind| *kind != "none").map(|_| cuda.major), &owner);
    needs.backend.get_or_insert(Backend::Cuda);
    needs.code.push(DeviceCode { owner, is_own: true, modules: vec![module] });
}
