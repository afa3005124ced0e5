//! nvcc's command line.

use std::path::Path;
use std::rc::Rc;

use cuda_link_core::base::{Code, Encoding, Finding, Os, Result, text};
use cuda_link_core::context::{Context, Tools};
use cuda_link_core::discover::Toolkit;
use cuda_link_core::plan::path_text;

use super::architecture::GpuCode;
use super::compiler::{Compiler, Threading, Unit};
use super::host::{self, Family, Host};
use super::locations::Locations;
use super::options::{self, DebugInfo, Options};
use super::raw_flags::Inherited;
use super::{flag, host_limit, msvc, quoting};
use crate::kernels::sources;
use crate::kernels::spec::Output;

pub const TORCH_ARGUMENTS: [&str; 5] = [
    "--expt-relaxed-constexpr",
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
];

pub struct Nvcc {
    pub compiler: Compiler,
    pub toolkit: Toolkit,
    pub host: Host,
    pub shortcuts: Shortcuts,
    host_os: Os,
    /// What nvcc and cl add to their command lines themselves.
    flags_in_variables: Vec<String>,
}

/// The ways to a quicker compile that the user wants and this nvcc has.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Shortcuts {
    optimises_less: bool,
    splits: bool,
}

/// What nvcc prints for an option that every release has.
pub(super) fn ask(tools: &Tools, nvcc: &Path, option: &str) -> Result<String> {
    tools.ask(nvcc, &[option]).map_err(|error| {
        Finding::fault(
            Code::NoAnswer,
            format!("`{} {option}` gave no answer", nvcc.display()),
        )
        .why(error.to_string())
        .fix("install that toolkit again, or set CUDA_HOME to another")
    })
}

impl Nvcc {
    /// `flags` are the builder's, which may choose the host compiler.
    pub(super) fn new(context: &Context, toolkit: Toolkit, flags: &[String]) -> Result<Nvcc> {
        let Context {
            env,
            machine,
            tools,
            ..
        } = context;
        let program = toolkit.nvcc.clone().ok_or_else(|| {
            Finding::fault(
                Code::ToolkitNotFound,
                format!("{} cannot compile", toolkit.summary()),
            )
            .fix("set CUDA_HOME to a toolkit that has nvcc")
        })?;
        let host = host_limit::accepted_host(context, &toolkit, flags)?;
        let help = if options::is_quick(env)? {
            ask(tools, &program, "--help")?
        } else {
            String::new()
        };
        let inherited = Inherited::read(env);
        let shortcuts = Shortcuts {
            optimises_less: help.contains("--Ofast-compile")
                && !inherited
                    .iter()
                    .any(|own| flag::sets_optimisation(&own.words)),
            splits: help.contains("--split-compile"),
        };
        let mut variables = host.env.clone();
        variables.extend(inherited.iter().filter_map(Inherited::remainder));
        let release = text::release(&toolkit.version);
        let compiler = Compiler {
            program,
            release,
            env: variables,
            encoding: Encoding::Local,
            asks_for_launcher: host::launcher_in_nvcc(env)?.is_some(),
            locations: Locations::new(machine),
        };
        let of_cl = ["CL", "_CL_"]
            .into_iter()
            .filter_map(|name| Some(env.raw(name)?.to_string_lossy().into_owned()));
        let flags_in_variables = inherited
            .into_iter()
            .flat_map(|own| own.words)
            .chain(of_cl)
            .collect();
        Ok(Nvcc {
            compiler,
            toolkit,
            host,
            shortcuts,
            host_os: machine.host.os,
            flags_in_variables,
        })
    }

    /// A cubin holds one architecture; everything else holds them all.
    pub(super) fn units(&self, source: &Path, options: &Rc<Options>) -> Result<Vec<Unit>> {
        let args = [self.arguments(options)?, self.language(source, options)].concat();
        let action = match options.output {
            Output::Library => "-c",
            Output::Ptx => "-ptx",
            Output::Cubin => "-cubin",
            Output::Fatbin => "-fatbin",
        };
        let can_thread = (self.toolkit.version.major, self.toolkit.version.minor) >= (11, 2);
        let encoding = msvc::encoding_of_names(args.iter().chain(&self.flags_in_variables));
        let unit = |architectures: &[GpuCode], architecture| Unit {
            source: source.to_owned(),
            architecture,
            action,
            args: args
                .iter()
                .cloned()
                .chain(architectures.iter().map(GpuCode::flag))
                .collect(),
            // ccache caches only objects.
            launcher: self
                .host
                .launcher
                .clone()
                .filter(|own| options.output == Output::Library || host::is_sccache(own)),
            threading: match self.host.launcher {
                None if self.shortcuts.splits => Threading::Split,
                _ if can_thread => Threading::ByArchitecture(
                    architectures.iter().filter(|own| !own.is_ptx()).count(),
                ),
                _ => Threading::None,
            },
            has_one_pass: matches!(options.output, Output::Ptx | Output::Cubin)
                && self.host.family != Family::Msvc,
            encoding,
            options: options.clone(),
        };
        let all = &options.architectures.list;
        Ok(match options.output {
            Output::Cubin => all
                .chunks(1)
                .map(|one| unit(one, Some(one[0].name())))
                .collect(),
            _ => vec![unit(all, None)],
        })
    }

    /// The arguments that hold for any step: a compile, a device link, or a run through `cc`.
    pub fn arguments(&self, options: &Options) -> Result<Vec<String>> {
        let mut args = vec![format!("-ccbin={}", path_text(&self.host.path)?)];
        // nvcc has to see the standard itself, or host and device code would disagree.
        let is_standard = |flag: &String| {
            (flag.starts_with("-std") || flag.starts_with("/std:"))
                && flag.contains("++")
                && !flag.starts_with("-stdlib")
        };
        let (standards, host_flags): (Vec<_>, Vec<_>) =
            self.host_flags(options).into_iter().partition(is_standard);
        let stated = options
            .standard
            .as_ref()
            .or(standards.last())
            .map(String::as_str);
        args.extend(
            stated
                .or((self.host.family == Family::Msvc).then_some(msvc::STANDARD))
                .map(options::standard_flag),
        );
        args.extend(self.device_arguments(options).into_iter().map(String::from));
        let includes: Vec<_> = options
            .includes
            .iter()
            .map(|dir| Ok(format!("-I{}", path_text(dir)?)))
            .collect::<Result<_>>()?;
        let defines: Vec<_> = options
            .defines
            .iter()
            .map(|define| format!("-D{define}"))
            .collect();
        for text in [&args, &host_flags, &includes, &defines, &options.flags]
            .into_iter()
            .flatten()
        {
            quoting::require_whole(text)?;
        }
        args.extend(
            host_flags
                .iter()
                .map(|flag| quoting::for_host(self.host_os, flag)),
        );
        args.extend(
            [includes, defines]
                .into_iter()
                .flat_map(|group| quoting::for_preprocessor(self.host_os, group)),
        );
        args.extend_from_slice(&options.flags);
        Ok(args)
    }

    fn device_arguments(&self, options: &Options) -> Vec<&'static str> {
        let mut args = match options.debug_info {
            DebugInfo::None => Vec::new(),
            DebugInfo::Lines => vec!["-lineinfo"],
            DebugInfo::Device => vec!["-G"],
        };
        args.extend(options.is_relocatable.then_some("-rdc=true"));
        args.extend(
            options
                .per_thread_stream
                .then_some("--default-stream=per-thread"),
        );
        let has_level =
            options.debug_info == DebugInfo::Device || flag::sets_optimisation(&options.flags);
        args.extend((self.shortcuts.optimises_less && !has_level).then_some("-Ofc=max"));
        let has_old_target = options
            .architectures
            .list
            .iter()
            .any(|own| own.number() < 75);
        args.extend(has_old_target.then_some("-Wno-deprecated-gpu-targets"));
        args.extend(TORCH_ARGUMENTS.iter().filter(|_| options.is_for_torch));
        if self.host.family == Family::Msvc {
            args.push("--use-local-env");
            // libtorch's headers raise four dll-interface diagnostics.
            args.extend(
                options
                    .is_for_torch
                    .then_some("-diag-suppress=1388,1390,1391,1394"),
            );
        }
        args
    }

    fn host_flags(&self, options: &Options) -> Vec<String> {
        let debugging: &[&str] = match (options.debug_info, self.host.family) {
            (DebugInfo::None, _) => &[],
            (DebugInfo::Lines, Family::Msvc) => &["-Z7"],
            (DebugInfo::Device, Family::Msvc) => &["-Z7", "-Od"],
            (DebugInfo::Lines, _) => &["-g"],
            (DebugInfo::Device, _) => &["-g", "-O0"],
        };
        let mut flags = self.host.flags.clone();
        if self.host.family == Family::Msvc {
            let for_torch = msvc::TORCH_FLAGS.iter().filter(|_| options.is_for_torch);
            flags.extend(
                msvc::FLAGS
                    .iter()
                    .chain(for_torch)
                    .map(|&flag| flag.to_owned()),
            );
        }
        flags.extend(
            debugging
                .iter()
                .map(|&flag| flag.to_owned())
                .chain(options.host_flags.iter().cloned()),
        );
        flags.extend(flag::antidotes(&flags).into_iter().map(String::from));
        flags
    }

    /// The arguments that depend on the kind of source.
    fn language(&self, source: &Path, options: &Options) -> Vec<String> {
        let mut args = Vec::new();
        if sources::is_device_code(source) {
            if source.extension().is_none_or(|extension| extension != "cu") {
                args.extend(["-x", "cu"]);
            }
            // nvcc preprocesses each file twice, and tracking macros is a sixth of that work. The tracking only
            // serves host warnings, so it stays wherever those are asked for.
            let flags = [self.host_flags(options), options.flags.clone()].concat();
            let asks_for_warnings = flags.iter().any(|flag| {
                !flag.contains("prefix-map=") && (flag.contains("-W") || flag.contains("-pedantic"))
            });
            if self.host.family == Family::Gcc && !asks_for_warnings {
                args.push("-Xcompiler=-ftrack-macro-expansion=0");
            }
        }
        args.into_iter().map(String::from).collect()
    }
}
