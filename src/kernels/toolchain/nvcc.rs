//! nvcc's command line.

use std::ffi::OsString;
use std::path::Path;

use super::arch::Arch;
use super::compiler::{Compiler, Unit};
use super::host::{self, Family, Host};
use super::options::{self, DebugInfo, Options};
use super::{arch_choice, host_limit, quoting};
use crate::base::{Code, Finding, Os, Result};
use crate::check;
use crate::context::{Context, Variables};
use crate::discover::Toolkit;
use crate::kernels::sources;
use crate::kernels::spec::{Output, Spec};
use crate::plan::path_text;

const TORCH_ARGUMENTS: [&str; 5] = [
    "--expt-relaxed-constexpr",
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
];

pub(crate) struct Nvcc {
    pub compiler: Compiler,
    pub toolkit: Toolkit,
    pub host: Host,
    pub architectures: Vec<Arch>,
    host_os: Os,
}

impl Nvcc {
    pub(super) fn new(context: &Context, spec: &Spec, toolkit: Toolkit) -> Result<Nvcc> {
        let program = toolkit.nvcc.clone().ok_or_else(|| {
            Finding::fault(Code::ToolkitNotFound, format!("{} cannot compile", toolkit.summary()))
                .fix("set CUDA_HOME to a toolkit that has nvcc")
        })?;
        let host = host_limit::accepted_host(context, &toolkit, &spec.flags)?;
        let asked = arch_choice::choose(context, &toolkit, &program, &spec.architectures)?;
        let compiler =
            Compiler { program, env: [host.env.clone(), flag_variables_without_ccbin(&context.env)].concat() };
        let (architectures, host_os) = (held_by(spec.output, asked)?, context.machine.host.os);
        Ok(Nvcc { compiler, toolkit, host, architectures, host_os })
    }

    /// A cubin holds one architecture; everything else holds them all.
    pub(super) fn units(&self, source: &Path, options: &Options) -> Result<Vec<Unit>> {
        let args = [self.arguments(options)?, self.language(source, options)].concat();
        let action = match options.output {
            Output::Library => "-c",
            Output::Ptx => "-ptx",
            Output::Cubin => "-cubin",
            Output::Fatbin => "-fatbin",
        };
        let can_thread = (self.toolkit.version.major, self.toolkit.version.minor) >= (11, 2);
        let unit = |architectures: &[Arch], architecture| Unit {
            source: source.to_owned(),
            architecture,
            action,
            args: args.iter().cloned().chain(architectures.iter().map(Arch::gencode)).collect(),
            // ccache caches only objects.
            launcher: self
                .host
                .launcher
                .clone()
                .filter(|own| options.output == Output::Library || host::is_sccache(own)),
            threads: match self.host.launcher {
                None if can_thread => architectures.iter().filter(|arch| !arch.is_ptx).count(),
                _ => 1,
            },
        };
        Ok(match options.output {
            Output::Cubin => self.architectures.chunks(1).map(|one| unit(one, Some(one[0].name()))).collect(),
            _ => vec![unit(&self.architectures, None)],
        })
    }

    /// The arguments that hold for any step: a compile, a device link, or a run through `cc`.
    pub fn arguments(&self, options: &Options) -> Result<Vec<String>> {
        let mut args = vec![format!("-ccbin={}", path_text(&self.host.path)?)];
        // nvcc has to see the standard itself, or host and device code would disagree.
        let is_standard =
            |flag: &String| flag.starts_with("-std") && flag.contains("++") && !flag.starts_with("-stdlib");
        let (standards, host_flags): (Vec<_>, Vec<_>) = self.host_flags(options).into_iter().partition(is_standard);
        args.extend(options.standard.as_ref().or(standards.last()).map(|own| options::standard_flag(own)));
        args.extend(self.device_arguments(options).into_iter().map(String::from));
        args.extend(host_flags.iter().map(|flag| quoting::for_host(self.host_os, flag)));

        let includes =
            options.includes.iter().map(|dir| Ok(format!("-I{}", path_text(dir)?))).collect::<Result<_>>()?;
        let defines = options.defines.iter().map(|define| format!("-D{define}")).collect();
        args.extend([includes, defines].into_iter().flat_map(|group| quoting::for_preprocessor(self.host_os, group)));
        args.extend(host::split_ccbin(&options.flags).1);
        Ok(args)
    }

    fn device_arguments(&self, options: &Options) -> Vec<&'static str> {
        let mut args = match options.debug_info {
            DebugInfo::None => Vec::new(),
            DebugInfo::Lines => vec!["-lineinfo"],
            DebugInfo::Device => vec!["-G"],
        };
        args.extend(options.is_relocatable.then_some("-rdc=true"));
        args.extend(self.architectures.iter().any(|arch| arch.number < 75).then_some("-Wno-deprecated-gpu-targets"));
        args.extend(TORCH_ARGUMENTS.iter().filter(|_| options.is_for_torch));
        if self.host.family == Family::Msvc {
            args.push("--use-local-env");
            // libtorch's headers raise four dll-interface diagnostics.
            args.extend(options.is_for_torch.then_some("-diag-suppress=1388,1390,1391,1394"));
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
        flags.extend(debugging.iter().map(|&flag| flag.to_owned()).chain(options.host_flags.iter().cloned()));
        if self.host.family == Family::Msvc {
            // CCCL refuses MSVC's traditional preprocessor.
            flags.extend(["-EHsc", "-Zc:preprocessor"].map(String::from));
        }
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
            let asks_for_warnings = flags
                .iter()
                .any(|flag| !flag.contains("prefix-map=") && (flag.contains("-W") || flag.contains("-pedantic")));
            if self.host.family == Family::Gcc && !asks_for_warnings {
                args.push("-Xcompiler=-ftrack-macro-expansion=0");
            }
        }
        args.into_iter().map(String::from).collect()
    }
}

/// Those of the architectures that this kind of output can hold.
fn held_by(output: Output, mut architectures: Vec<Arch>) -> Result<Vec<Arch>> {
    match output {
        Output::Ptx => architectures = Vec::from_iter(architectures.iter().map(Arch::as_ptx).min()),
        Output::Cubin => architectures.retain(|arch| !arch.is_ptx),
        Output::Library | Output::Fatbin => {}
    }
    if architectures.is_empty() {
        let what = "cubins were asked for, but the architecture list has only PTX";
        return Err(Finding::fault(Code::Architecture, what).fix("list one such as 9.0"));
    }
    Ok(architectures)
}

/// New values for the variables that hold a `-ccbin`, which is on our own command line already.
fn flag_variables_without_ccbin(env: &Variables) -> Vec<(OsString, OsString)> {
    let mut variables = Vec::new();
    for name in host::FLAG_VARIABLES {
        if let (Some(_), rest) = host::split_ccbin(&host::flags_in(env, name)) {
            let quote = |flag: String| if flag.contains(' ') { format!("\"{flag}\"") } else { flag };
            variables.push((name.into(), rest.into_iter().map(quote).collect::<Vec<_>>().join(" ").into()));
        }
    }
    variables
}

/// `cc` has no supported way to be handed an nvcc, so this replaces its defaults with our own arguments.
pub(crate) fn cc_build(context: &Context, toolkit: &Toolkit) -> Result<cc::Build> {
    check::libtorch::supported_target(&context.machine.target)?;
    let spec = Spec::default();
    let nvcc = Nvcc::new(context, &spec, toolkit.clone())?;
    let mut build = cc::Build::new();
    build.compiler(&nvcc.compiler.program).cuda(true).cudart("none");
    build.no_default_flags(true).inherit_rustflags(false).warnings(false);
    // cc adds CXXFLAGS as they stand.
    build.flag("-forward-unknown-to-host-compiler");
    let mut options = Options::new(&context.env, &context.machine, &spec, None)?;
    options.add_installed(&context.machine, &toolkit.include_dirs);
    build.flags(nvcc.arguments(&options)?);
    build.flags(nvcc.architectures.iter().map(Arch::gencode));
    for (name, value) in &nvcc.compiler.env {
        build.env(name, value);
    }
    Ok(build)
}
