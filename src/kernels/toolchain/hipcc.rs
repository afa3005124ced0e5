//! hipcc's command line and architectures.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use cuda_link_compile::arch::{self, GpuCode};
use cuda_link_compile::engine::{Compiler, Dialect, Threading, quoting};
use cuda_link_core::base::{Code, Finding, Os, Result, files, text};
use cuda_link_core::context::{Context, Setting};
use cuda_link_core::discover::{Libtorch, Rocm, gpu, rocm};
use cuda_link_core::package::cargo_layout;

use super::architectures::{self, Architectures};
use super::command_line::{self, CommandLine};
use super::diagnostics::Diagnostics;
use super::options::{self, DebugInfo, Options};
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

/// The architectures that the builder or the variable states. The list may be empty.
fn stated(context: &Context, file: &FileSpec) -> Result<Architectures> {
    let items = |list: &Setting| arch::split(&list.value.to_ascii_lowercase());
    // One builder can list both vendors' architectures.
    let mut names = Vec::from_iter(file.architectures.iter().flat_map(items));
    names.retain(|name| arch::parse(name, false).is_none());
    let mut source = file
        .architectures
        .first()
        .map(|list| list.name.clone())
        .unwrap_or_default();
    if let Some(list) = context.env.setting(VARIABLE)?
        && names.is_empty()
    {
        names = items(&list)
            .into_iter()
            .filter(|name| name != "native")
            .collect();
        source = list.name;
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
    Ok(Architectures::new(
        names.into_iter().map(GpuCode::Amd).collect(),
        Some(source),
    ))
}

/// The variables that keep hipcc to this ROCm.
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

pub(crate) struct Hipcc {
    pub compiler: Compiler,
    pub diagnostics: Diagnostics,
    pub rocm: Rocm,
    release: (u64, u64),
    /// The flags that the target needs.
    platform_flags: Vec<&'static str>,
}

impl Hipcc {
    pub(super) fn new(
        context: &Context,
        spec: &Spec,
        libtorch: Option<&Libtorch>,
    ) -> Result<Hipcc> {
        let Context {
            env,
            machine,
            tools,
            ..
        } = context;
        let (program, rocm) = rocm::find_compiler(context, libtorch)?;
        if spec.separate || matches!(spec.output, Output::Ptx | Output::Cubin) {
            let what = "PTX, cubins and separate compilation are for nvcc, but hipcc was chosen";
            return Err(Finding::fault(Code::UnsupportedTarget, what)
                .fix("ask for Output::Library or Output::Fatbin, or call .hip(false)"));
        }
        let overrides = variables(context, &rocm);
        let version = tools
            .ask_with(&overrides, &program, &["--version"])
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

        let mut platform_flags = vec!["-fPIC"];
        if machine.target.os == Os::Windows {
            // The C runtime has to be rustc's.
            let is_static = cargo_layout::is_static_program(env);
            let runtime = if is_static {
                "-fms-runtime-lib=static"
            } else {
                "-fms-runtime-lib=dll"
            };
            platform_flags = vec![runtime, "-fms-extensions", "-Wno-ignored-attributes"];
        }
        let mut include_dirs =
            Vec::from(["include", "include/hipccl"].map(|dir| rocm.root.join(dir)));
        include_dirs.retain(|dir| dir.is_dir() && !dir.ends_with("usr/include"));

        let diagnostics = Diagnostics::new(machine, &program, text::release(&release));
        let compiler = Compiler {
            dialect: Dialect::Hipcc,
            program,
            root: rocm.root.clone(),
            view: None,
            version,
            include_dirs,
            host: machine.host.clone(),
            working_dir: machine.package_dir.clone(),
            env: command_line::environment(env, &overrides),
        };
        Ok(Hipcc {
            compiler,
            diagnostics,
            rocm,
            release: (release.major, release.minor),
            platform_flags,
        })
    }

    /// What is stated, else the GPUs present, else a default set.
    pub(super) fn architectures(
        &self,
        context: &Context,
        spec: &Spec,
        file: &FileSpec,
    ) -> Result<Architectures> {
        let stated = stated(context, file)?;
        if !stated.list.is_empty() {
            return Ok(stated);
        }
        let mut names = gpu::amd_targets(context);
        if names.is_empty() {
            if spec.requires_architectures {
                return Err(architectures::unstated(
                    context,
                    "no GPU was found",
                    VARIABLE,
                    "gfx90a",
                ));
            }
            let newer = NEWER
                .iter()
                .filter(|(first, _)| self.release >= *first)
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
            None,
        ))
    }

    pub(super) fn command_line(&self, source: &Path, options: &Options) -> Result<CommandLine> {
        let mut fixed = vec!["-D__HIP_PLATFORM_AMD__=1", "-fno-gpu-rdc"];
        fixed.extend_from_slice(match options.debug_info {
            DebugInfo::None => &["-O3"],
            DebugInfo::Lines => &["-O3", "-g"],
            DebugInfo::Device => &["-O0", "-g"],
        });
        fixed.extend(&self.platform_flags);
        if options.per_thread_stream {
            fixed.push("-fgpu-default-stream=per-thread");
        }
        if options.is_for_torch {
            fixed.extend(TORCH_DEFINES);
        }
        let mut words = Vec::from_iter(fixed.into_iter().map(String::from));
        words.extend(options.architectures.list.iter().map(GpuCode::flag));
        words.extend(options.standard.as_deref().map(options::standard_flag));
        words.extend(options.include_flags()?);
        words.extend(options.define_flags());
        words.extend(options.host_flags.iter().chain(&options.flags).cloned());
        if sources::is_device_code(source) {
            // nvcc includes its runtime's header unasked, so a portable kernel file does not.
            words.extend(["-include", "hip/hip_runtime.h", "-x", "hip"].map(String::from));
        }
        Ok(CommandLine {
            architecture: None,
            words: quoting::for_hipcc(self.compiler.host.os, words)?,
            threading: Threading::None,
        })
    }
}
