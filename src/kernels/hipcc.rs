//! hipcc's command line and architectures.

use std::path::{Path, PathBuf};

use super::compiler::{Compiler, Options};
use super::{Kernels, Output, arch, nvcc, sources};
use crate::check::{Code, Finding, Result};
use crate::context::Context;
use crate::discover::gpu;
use crate::discover::rocm::Rocm;
use crate::lean::{self, Gather};
use crate::link::path_text;
use crate::target::Os;
use crate::text;

const VARIABLE: &str = "PYTORCH_ROCM_ARCH";
const COMMON: &[&str] = &["gfx906", "gfx908", "gfx90a", "gfx1030"];
const SINCE_ROCM_6: &[&str] = &["gfx942", "gfx1100"];

const TORCH_DEFINES: [&str; 6] = [
    "USE_ROCM=1",
    "HIPBLAS_V2",
    "CUDA_HAS_FP16=1",
    "__HIP_NO_HALF_OPERATORS__=1",
    "__HIP_NO_HALF_CONVERSIONS__=1",
    "HIP_ENABLE_WARP_SYNC_BUILTINS=1",
];

fn architectures(context: &Context, kernels: &Kernels, hip_major: u64) -> Result<Vec<String>> {
    let (source, list) = match context.env.setting(VARIABLE)? {
        Some(setting) if kernels.architectures.is_empty() => (setting.name, setting.value),
        _ => ("Kernels::arch".to_owned(), kernels.architectures.join(" ")),
    };
    // Here a `+` ends a feature, as in gfx90a:xnack+, and joins nothing.
    let words = list.split(|c: char| c.is_whitespace() || ";,\"'".contains(c)).filter(|word| !word.is_empty());
    let mut names = words.map(str::to_ascii_lowercase).gather();
    // One builder can list both vendors' architectures.
    names.retain(|name| name != "native" && (kernels.architectures.is_empty() || arch::parse(name, false).is_none()));
    let is_valid = |name: &&String| {
        name.starts_with("gfx") && name.bytes().all(|c| c.is_ascii_alphanumeric() || b":+-".contains(&c))
    };
    if let Some(name) = names.iter().find(|name| !is_valid(name)) {
        return Err(Finding::fault(
            Code::Architecture,
            format!("\"{name}\" in {source} is not an AMD GPU architecture"),
        )
        .fix("write items such as gfx90a or gfx1100"));
    }
    if names.is_empty() {
        names = gpu::amd_targets(context);
    }
    if names.is_empty() {
        names =
            COMMON.iter().chain(SINCE_ROCM_6.iter().filter(|_| hip_major >= 6)).map(|&name| name.to_owned()).gather();
        context.report(Finding::warning(
            Code::Architecture,
            format!("no GPU was found; compiling for {}. {VARIABLE} narrows this", names.join(" ")),
        ));
    }
    let mut names = lean::sorted(names);
    names.dedup();
    Ok(names)
}

pub(super) fn set_up(
    context: &Context,
    kernels: &Kernels,
    program: PathBuf,
    rocm: &Rocm,
    options: &Options,
) -> Result<(Compiler, Vec<String>)> {
    if kernels.separate || matches!(kernels.output, Output::Ptx | Output::Cubin) {
        return Err(Finding::fault(
            Code::UnsupportedTarget,
            "PTX, cubins and separate compilation are for nvcc, but hipcc was chosen",
        )
        .fix("ask for Output::Library or Output::Fatbin, or call .hip(false)"));
    }
    let version = context.ask(&program, &["--version"]).map_err(|error| {
        Finding::fault(Code::ToolkitNotFound, format!("{} does not run", program.display()))
            .why(error.to_string())
            .fix("repair ROCm, or set ROCM_PATH to another")
    })?;
    let release = version.split_once("HIP version:").and_then(|(_, rest)| text::version(rest));
    let architectures = architectures(context, kernels, release.map_or(0, |release| release.major))?;

    let mut args = vec!["-D__HIP_PLATFORM_AMD__=1".to_owned(), "-fno-gpu-rdc".to_owned()];
    args.extend(architectures.iter().map(|name| format!("--offload-arch={name}")));
    args.extend(options.standard.iter().map(|standard| format!("-std=c++{}", nvcc::standard_year(standard))));
    let tuning: &[&str] = match (kernels.device_debug, options.debug_info) {
        (true, _) => &["-O0", "-g"],
        (false, true) => &["-O3", "-gline-tables-only"],
        (false, false) => &["-O3"],
    };
    args.extend(
        tuning.iter().chain((context.env.target.os != Os::Windows).then_some(&"-fPIC")).map(|&flag| flag.to_owned()),
    );
    let own_includes = ["include", "include/hipccl"].map(|dir| rocm.root.join(dir));
    let own_includes = own_includes.iter().filter(|dir| dir.is_dir() && !dir.ends_with("usr/include"));
    for dir in options.includes.iter().chain(own_includes) {
        args.push(format!("-I{}", path_text(dir)?));
    }
    let defines =
        TORCH_DEFINES.iter().copied().filter(|_| kernels.torch).chain(options.defines.iter().map(String::as_str));
    args.extend(defines.map(|define| format!("-D{define}")));
    args.extend(kernels.host_flags.iter().chain(&kernels.flags).cloned());
    let env = vec![("HIP_PLATFORM".into(), "amd".into())];
    Ok((
        Compiler { tools: vec![program.clone()], program, launcher: None, args, env, version, threads: 1 },
        architectures,
    ))
}

/// The arguments that choose what one source file becomes.
pub(super) fn action(output: Output, source: &Path) -> Vec<String> {
    let kind = if output == Output::Library { "-c" } else { "--genco" };
    // nvcc includes its runtime's header unasked, so a portable kernel file does not.
    let language: &[&str] =
        if sources::is_device_code(source) { &["-include", "hip/hip_runtime.h", "-x", "hip"] } else { &[] };
    [kind].iter().chain(language).map(|&word| word.to_owned()).gather()
}
