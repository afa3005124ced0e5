//! hipcc's command line and architectures.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cuda_link_core::base::{Code, Encoding, Finding, Os, Result, files, text};
use cuda_link_core::context::{Context, Setting};
use cuda_link_core::discover::{Libtorch, Rocm, gpu, rocm};
use cuda_link_core::package::cargo_layout;
use cuda_link_core::plan::path_text;

use super::architecture::{Architectures, GpuCode};
use super::compiler::{Compiler, Threading, Unit};
use super::footprint::Footprint;
use super::locations::Locations;
use super::options::{self, DebugInfo, Options};
use super::{arch, arch_choice, quoting};
use crate::kernels::sources;
use crate::kernels::spec::{FileSpec, Output, Spec};

pub(super) const VARIABLE: &str = "PYTORCH_ROCM_ARCH";
const COMMON: &[&str] = &["gfx906", "gfx908", "gfx90a", "gfx1030"];
/// Each with the first release whose compiler is sure to know them.
const NEWER: [((u64, u64), &[&str]); 2] = [
    ((6, 0), &["gfx942", "gfx1100", "gfx1101", "gfx1102"]),
    ((6, 4), &["gfx1151", "gfx1200", "gfx1201"]),
];
const DEVICE_LIBRARIES: &str = "HIP_DEVICE_LIB_PATH";

const TORCH_DEFINES: [&str; 6] = [
    "-DUSE_ROCM=1",
    "-DHIPBLAS_V2",
    "-DCUDA_HAS_FP16=1",
    "-D__HIP_NO_HALF_OPERATORS__=1",
    "-D__HIP_NO_HALF_CONVERSIONS__=1",
    "-DHIP_ENABLE_WARP_SYNC_BUILTINS=1",
];

pub(super) fn architectures(
    context: &Context,
    spec: &Spec,
    file: &FileSpec,
    release: (u64, u64),
) -> Result<Architectures> {
    let items = |list: &Setting| arch::split(&list.value.to_ascii_lowercase());
    // One builder can list both vendors' architectures.
    let mut names: Vec<_> = file.architectures.iter().flat_map(items).collect();
    names.retain(|name| arch::parse(name, false).is_none());
    let mut source = file
        .architectures
        .first()
        .map(|list| list.name.clone())
        .unwrap_or_default();
    if let Some(list) = context.env.setting(VARIABLE)?.filter(|_| names.is_empty()) {
        (names, source) = (
            items(&list)
                .into_iter()
                .filter(|name| name != "native")
                .collect(),
            list.name,
        );
    }
    let is_plain = |c: u8| c.is_ascii_alphanumeric() || b":+-".contains(&c);
    if let Some(name) = names
        .iter()
        .find(|name| !name.starts_with("gfx") || !name.bytes().all(is_plain))
    {
        let what = format!("\"{name}\" in {source} is not an AMD GPU architecture");
        return Err(
            Finding::fault(Code::Architecture, what).fix("write items such as gfx90a or gfx1100")
        );
    }
    let stated_in = (!names.is_empty()).then_some(source);
    if names.is_empty() {
        names = gpu::amd_targets(context);
    }
    if names.is_empty() && spec.requires_architectures {
        return Err(arch_choice::unstated(
            context,
            "no GPU was found",
            VARIABLE,
            "gfx90a",
        ));
    }
    if names.is_empty() {
        let newer = NEWER
            .iter()
            .filter(|(first, _)| release >= *first)
            .flat_map(|(_, names)| *names);
        names = COMMON
            .iter()
            .chain(newer)
            .map(|&name| name.to_owned())
            .collect();
        let what = format!(
            "no GPU was found; compiling for {}. {VARIABLE} narrows this",
            names.join(" ")
        );
        context
            .journal
            .warn(Finding::warning(Code::Architecture, what));
    }
    Ok(Architectures::new(
        names.into_iter().map(GpuCode::Amd).collect(),
        stated_in,
    ))
}

/// What keeps hipcc to this ROCm.
fn variables(Context { env, machine, .. }: &Context, rocm: &Rocm) -> Vec<(OsString, OsString)> {
    let mut variables = vec![("HIP_PLATFORM".into(), "amd".into())];
    // hipcc takes its version and its clang from there, wherever it is itself.
    let is_elsewhere =
        |dir: &OsStr| !files::real(&machine.path(dir)).starts_with(files::real(&rocm.root));
    if env.raw("HIP_PATH").is_some_and(is_elsewhere) {
        variables.push(("HIP_PATH".into(), rocm.root.clone().into()));
    }
    // With ROCM_PATH set to a wheel, clang misses its device libraries.
    let bitcode = rocm.root.join("lib/llvm/amdgcn/bitcode");
    if bitcode.is_dir() && env.raw(DEVICE_LIBRARIES).is_none() {
        variables.push((DEVICE_LIBRARIES.into(), bitcode.into()));
    }
    variables
}

pub struct Hipcc {
    pub compiler: Compiler,
    pub rocm: Rocm,
    pub release: (u64, u64),
    version: String,
    host_os: Os,
    /// What the target needs.
    platform_flags: &'static [&'static str],
}

impl Hipcc {
    pub(super) fn new(
        context: &Context,
        spec: &Spec,
        libtorch: Option<&Libtorch>,
    ) -> Result<Hipcc> {
        let (program, rocm) = rocm::find_compiler(context, libtorch)?;
        if spec.separate || matches!(spec.output, Output::Ptx | Output::Cubin) {
            let what = "PTX, cubins and separate compilation are for nvcc, but hipcc was chosen";
            return Err(Finding::fault(Code::UnsupportedTarget, what)
                .fix("ask for Output::Library or Output::Fatbin, or call .hip(false)"));
        }
        let env = variables(context, &rocm);
        let version = context
            .tools
            .ask_with(&env, &program, &["--version"])
            .map_err(|error| {
                Finding::fault(
                    Code::ToolkitNotFound,
                    format!("{} does not run", program.display()),
                )
                .why(error.to_string())
                .fix("repair ROCm, or set ROCM_PATH to another")
            })?;
        let release = version
            .split_once("HIP version:")
            .and_then(|(_, rest)| text::version(rest));
        let release = release.unwrap_or(semver::Version::new(0, 0, 0));
        let platform_flags: &[_] = match (
            context.machine.target.os,
            cargo_layout::is_static_program(&context.env),
        ) {
            // The C runtime has to be rustc's.
            (Os::Windows, false) => &[
                "-fms-runtime-lib=dll",
                "-fms-extensions",
                "-Wno-ignored-attributes",
            ],
            (Os::Windows, true) => &[
                "-fms-runtime-lib=static",
                "-fms-extensions",
                "-Wno-ignored-attributes",
            ],
            _ => &["-fPIC"],
        };
        let compiler = Compiler {
            program,
            release: text::release(&release),
            env,
            encoding: Encoding::Utf8,
            asks_for_launcher: false,
            locations: Locations::new(&context.machine),
        };
        Ok(Hipcc {
            compiler,
            rocm,
            release: (release.major, release.minor),
            version,
            host_os: context.machine.host.os,
            platform_flags,
        })
    }

    pub(super) fn include_dirs(&self) -> Vec<PathBuf> {
        let dirs = ["include", "include/hipccl"].map(|dir| self.rocm.root.join(dir));
        dirs.into_iter()
            .filter(|dir| dir.is_dir() && !dir.ends_with("usr/include"))
            .collect()
    }

    pub(super) fn footprint(&self, context: &Context, options: &Options) -> Footprint {
        let Context {
            env,
            machine,
            tools,
            ..
        } = context;
        let mut footprint = Footprint::of_flags(
            env,
            machine,
            [options.host_flags.as_slice(), &options.flags].concat(),
        );
        footprint.parts.push(self.compiler.program.clone());
        footprint.settings.push(self.version.clone());
        let mut command = self.compiler.command(tools, None);
        command
            .args(options.architectures.list.iter().map(GpuCode::flag))
            .args(["-x", "hip"]);
        // Its commands name temporary files, so they cannot go into a key, as a host compiler's do.
        footprint.ask(tools, machine, &mut command);
        let native = footprint
            .native_flags
            .first()
            .map(|flag| format!("the flags have {flag}"));
        // Each pass writes the list of headers anew.
        Footprint {
            parts: files::unique(footprint.parts),
            unknowable: footprint.unknowable.or(native),
            maps_prefixes: true,
            omits_headers: true,
            ..footprint
        }
    }

    pub(super) fn unit(&self, source: &Path, options: &Rc<Options>) -> Result<Unit> {
        let mut fixed = vec!["-D__HIP_PLATFORM_AMD__=1", "-fno-gpu-rdc"];
        fixed.extend_from_slice(match options.debug_info {
            DebugInfo::None => &["-O3"],
            DebugInfo::Lines => &["-O3", "-g"],
            DebugInfo::Device => &["-O0", "-g"],
        });
        fixed.extend_from_slice(self.platform_flags);
        fixed.extend(
            options
                .per_thread_stream
                .then_some("-fgpu-default-stream=per-thread"),
        );
        fixed.extend(TORCH_DEFINES.iter().filter(|_| options.is_for_torch));
        let mut args: Vec<_> = fixed.into_iter().map(String::from).collect();
        args.extend(options.architectures.list.iter().map(GpuCode::flag));
        args.extend(options.standard.as_deref().map(options::standard_flag));
        for dir in &options.includes {
            args.push(format!("-I{}", path_text(dir)?));
        }
        args.extend(options.defines.iter().map(|define| format!("-D{define}")));
        args.extend(options.host_flags.iter().chain(&options.flags).cloned());
        let action = if options.output == Output::Library {
            "-c"
        } else {
            "--genco"
        };
        if sources::is_device_code(source) {
            // nvcc includes its runtime's header unasked, so a portable kernel file does not.
            args.extend(["-include", "hip/hip_runtime.h", "-x", "hip"].map(String::from));
        }
        Ok(Unit {
            source: source.to_owned(),
            architecture: None,
            action,
            args: quoting::for_hipcc(self.host_os, args)?.into(),
            launcher: None,
            threading: Threading::None,
            has_one_pass: false,
            encoding: Encoding::Utf8,
            options: options.clone(),
        })
    }
}
