//! nvcc's command lines.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cuda_link_compile::arch::GpuCode;
use cuda_link_compile::engine::flags::{self, Kind};
use cuda_link_compile::engine::{Compiler, Dialect, Threading, quoting};
use cuda_link_compile::host::{self, Family, HostCompiler, glibc, msvc};
use cuda_link_compile::nvcc::{self, FlagVariable};
use cuda_link_core::base::{Code, Finding, Result, files, text};
use cuda_link_core::context::Context;
use cuda_link_core::discover::Toolkit;
use cuda_link_core::plan::path_text;

use super::command_line::{self, CommandLine};
use super::diagnostics::Diagnostics;
use super::options::{self, DebugInfo, Options};
use super::raw_flags;
use crate::kernels::sources;
use crate::kernels::spec::Output;

/// What PyTorch compiles its own extensions with.
pub(crate) const TORCH_ARGUMENTS: [&str; 5] = [
    "--expt-relaxed-constexpr",
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
];

pub(crate) struct Nvcc {
    pub compiler: Compiler,
    pub diagnostics: Diagnostics,
    pub toolkit: Toolkit,
    pub host: HostCompiler,
    pub shortcuts: Shortcuts,
    /// The variables that nvcc gets in place of the script's own.
    pub env_overrides: Vec<(OsString, OsString)>,
    /// The include folder with [`glibc::CURE`], where that is needed.
    glibc_cure: Option<PathBuf>,
}

/// The ways to a quicker compile that the user wants and this nvcc has.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Shortcuts {
    optimises_less: bool,
    splits: bool,
}

/// Whether the flags say how far device code is optimised. nvcc then objects to `-Ofc`.
fn sets_optimisation(words: &[String]) -> bool {
    flags::parse(words).iter().any(|flag| match flag.kind {
        Kind::ForPtxas => flag
            .items()
            .any(|item| item.starts_with("-O") || item.contains("-opt-level")),
        kind => kind == Kind::DeviceDebug || kind == Kind::FastCompile,
    })
}

/// Whether this host flag chooses the C++ standard.
fn is_standard(flag: &str) -> bool {
    (flag.starts_with("-std") || flag.starts_with("/std:"))
        && flag.contains("++")
        && !flag.starts_with("-stdlib")
}

fn glibc_cure(
    context: &Context,
    toolkit: &Toolkit,
    host: &HostCompiler,
) -> Result<Option<PathBuf>> {
    if !glibc::needs_cure(context, toolkit, || Some(host.clone())) {
        return Ok(None);
    }
    let dir = context.machine.work_dir()?.join("glibc");
    let header = dir.join(glibc::CURE_PATH);
    files::write(&header, glibc::CURE.as_bytes())
        .map_err(|error| Finding::unwritable(&header, &error))?;
    Ok(Some(dir))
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
        let Some(program) = toolkit.nvcc.clone() else {
            let what = format!("{} cannot compile", toolkit.summary());
            return Err(Finding::fault(Code::ToolkitNotFound, what)
                .fix("set CUDA_HOME to a toolkit that has nvcc"));
        };
        let host = host::accepted_host(context, &toolkit, flags)?;
        let variables = FlagVariable::read_both(env);
        let mut shortcuts = Shortcuts::default();
        if options::is_quick(env)? {
            let help = nvcc::ask(tools, &program, "--help")?;
            let has_level = variables
                .iter()
                .any(|variable| sets_optimisation(&variable.words));
            shortcuts.optimises_less = help.contains("--Ofast-compile") && !has_level;
            shortcuts.splits = help.contains("--split-compile");
        }
        let mut env_overrides = host.env.clone();
        env_overrides.extend(variables.iter().filter_map(raw_flags::new_value));

        let diagnostics = Diagnostics::new(machine, &program, text::release(&toolkit.version));
        let compiler = Compiler {
            dialect: Dialect::Nvcc,
            program,
            root: toolkit.root.clone(),
            view: None,
            version: format!("{} {}", toolkit.version, host.version.unwrap_or_default()),
            include_dirs: toolkit.include_dirs.clone(),
            host: machine.host.clone(),
            working_dir: machine.package_dir.clone(),
            env: command_line::environment(env, &env_overrides),
        };
        Ok(Nvcc {
            glibc_cure: glibc_cure(context, &toolkit, &host)?,
            compiler,
            diagnostics,
            toolkit,
            host,
            shortcuts,
            env_overrides,
        })
    }

    /// A cubin holds one architecture, so each gets a command line. Any other output holds them
    /// all.
    pub(super) fn command_lines(
        &self,
        source: &Path,
        options: &Options,
    ) -> Result<Vec<CommandLine>> {
        let common = [
            self.arguments(options)?,
            self.language_arguments(source, options),
        ]
        .concat();
        let line = |codes: &[GpuCode], architecture| CommandLine {
            architecture,
            words: common
                .iter()
                .cloned()
                .chain(codes.iter().map(GpuCode::flag))
                .collect(),
            threading: self.threading(codes),
        };
        let all = &options.architectures.list;
        Ok(match options.output {
            Output::Cubin => all
                .chunks(1)
                .map(|one| line(one, Some(one[0].name())))
                .collect(),
            _ => vec![line(all, None)],
        })
    }

    fn threading(&self, codes: &[GpuCode]) -> Threading {
        let version = &self.toolkit.version;
        if self.shortcuts.splits && self.host.launcher.is_none() {
            Threading::Split
        } else if (version.major, version.minor) >= (11, 2) {
            Threading::ByArchitecture(codes.iter().filter(|code| !code.is_ptx()).count())
        } else {
            Threading::None
        }
    }

    /// The arguments that hold for any step: a compile, a device link, or a run through `cc`.
    pub fn arguments(&self, options: &Options) -> Result<Vec<String>> {
        let mut args = vec![format!("-ccbin={}", path_text(&self.host.path)?)];
        // nvcc has to see the standard itself, or host and device code would disagree.
        let (standards, host_flags): (Vec<_>, Vec<_>) = self
            .host_flags(options)
            .into_iter()
            .partition(|flag| is_standard(flag));
        match options.standard.as_ref().or(standards.last()) {
            Some(standard) => args.push(options::standard_flag(standard)),
            None if self.host.family == Family::Msvc => {
                args.push(options::standard_flag(msvc::STANDARD))
            }
            None => {}
        }
        args.extend(self.device_arguments(options).into_iter().map(String::from));
        let (mut includes, defines) = (options.include_flags()?, options.define_flags());
        if let Some(dir) = &self.glibc_cure {
            includes.push(format!("-I{}", path_text(dir)?));
        }
        for text in [&args, &host_flags, &includes, &defines, &options.flags]
            .into_iter()
            .flatten()
        {
            quoting::require_passable(text)?;
        }
        let host_os = self.compiler.host.os;
        args.extend(
            host_flags
                .iter()
                .map(|flag| quoting::for_host(host_os, flag)),
        );
        args.extend(quoting::for_preprocessor(host_os, includes));
        args.extend(quoting::for_preprocessor(host_os, defines));
        args.extend_from_slice(&options.flags);
        Ok(args)
    }

    fn device_arguments(&self, options: &Options) -> Vec<&'static str> {
        let mut args = match options.debug_info {
            DebugInfo::None => Vec::new(),
            DebugInfo::Lines => vec!["-lineinfo"],
            DebugInfo::Device => vec!["-G"],
        };
        if options.is_relocatable {
            args.push("-rdc=true");
        }
        if options.per_thread_stream {
            args.push("--default-stream=per-thread");
        }
        let has_level =
            options.debug_info == DebugInfo::Device || sets_optimisation(&options.flags);
        if self.shortcuts.optimises_less && !has_level {
            args.push("-Ofc=max");
        }
        if options
            .architectures
            .list
            .iter()
            .any(|code| code.number() < 75)
        {
            args.push("-Wno-deprecated-gpu-targets");
        }
        if options.is_for_torch {
            args.extend(TORCH_ARGUMENTS);
        }
        if self.host.family == Family::Msvc {
            args.push("--use-local-env");
            if options.is_for_torch {
                // libtorch's headers raise four dll-interface diagnostics.
                args.push("-diag-suppress=1388,1390,1391,1394");
            }
        }
        args
    }

    fn host_flags(&self, options: &Options) -> Vec<String> {
        let mut fixed = Vec::new();
        if self.host.family == Family::Msvc {
            fixed.extend(msvc::FLAGS);
            if options.is_for_torch {
                fixed.extend(msvc::TORCH_FLAGS);
            }
        }
        fixed.extend_from_slice(match (options.debug_info, self.host.family) {
            (DebugInfo::None, _) => &[],
            (DebugInfo::Lines, Family::Msvc) => &["-Z7"],
            (DebugInfo::Device, Family::Msvc) => &["-Z7", "-Od"],
            (DebugInfo::Lines, _) => &["-g"],
            (DebugInfo::Device, _) => &["-g", "-O0"],
        });
        let mut flags = self.host.flags.clone();
        flags.extend(fixed.into_iter().map(String::from));
        flags.extend_from_slice(&options.host_flags);
        flags.extend(
            raw_flags::host_overrides(&flags)
                .into_iter()
                .map(String::from),
        );
        flags
    }

    /// The arguments that depend on the kind of source.
    fn language_arguments(&self, source: &Path, options: &Options) -> Vec<String> {
        if !sources::is_device_code(source) {
            return Vec::new();
        }
        let mut args = Vec::new();
        if source.extension().is_none_or(|extension| extension != "cu") {
            args.extend(["-x", "cu"]);
        }
        // nvcc preprocesses each file twice, and tracking macros is a sixth of that work. The
        // tracking only serves host warnings, so it stays wherever those are asked for.
        let is_warning = |flag: &String| {
            !flag.contains("prefix-map=") && (flag.contains("-W") || flag.contains("-pedantic"))
        };
        let asks_for_warnings = self
            .host_flags(options)
            .iter()
            .chain(&options.flags)
            .any(is_warning);
        if self.host.family == Family::Gcc && !asks_for_warnings {
            args.push("-Xcompiler=-ftrack-macro-expansion=0");
        }
        args.into_iter().map(String::from).collect()
    }
}
