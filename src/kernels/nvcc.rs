//! nvcc's command line.

use std::path::{Path, PathBuf};

use super::arch::Arch;
use super::compiler::{Compiler, Options};
use super::host::{self, Family, Host};
use super::{Kernels, Output, arch_choice};
use crate::check::{self, Code, Finding, Result};
use crate::context::Context;
use crate::discover::toolkit::Toolkit;
use crate::lean::Gather;
use crate::link::path_text;
use crate::target::Os;
use crate::{files, text};

/// The programs beside nvcc that shape its output, and that wheels can upgrade apart from it.
const PARTS: [&str; 4] = ["bin/ptxas", "bin/cudafe++", "bin/fatbinary", "nvvm/bin/cicc"];

const TORCH_DEFINES: [&str; 4] = [
    "__CUDA_NO_HALF_OPERATORS__",
    "__CUDA_NO_HALF_CONVERSIONS__",
    "__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "__CUDA_NO_HALF2_OPERATORS__",
];

pub(super) struct Nvcc {
    pub compiler: Compiler,
    pub architectures: Vec<Arch>,
    pub host: Host,
    skips_tracking: bool,
}

/// Whether text survives nvcc, which splits lists at commas and hands each step to a shell in double quotes.
pub(super) fn is_plain(text: &str) -> bool {
    !text.contains([',', '$', '`', '"', '\\', '\'', '\n'])
}

/// An argument that reaches the host compiler whole: quoted for the shell, then escaped for nvcc's list syntax.
pub(crate) fn for_host(host_os: Os, argument: &str) -> String {
    let escape = |text: String| text.replace('\\', r"\\").replace(',', r"\,").replace('"', "\\\"");
    let quoted = match host_os {
        Os::Windows if argument.contains(' ') => format!("\"{argument}\""),
        Os::Windows => argument.to_owned(),
        _ => text::shell_quote(argument),
    };
    format!("-Xcompiler={}", escape(quoted))
}

pub(super) fn set_up(context: &Context, kernels: &Kernels, toolkit: &Toolkit, options: &Options) -> Result<Nvcc> {
    let program = toolkit.nvcc.clone().ok_or_else(|| {
        Finding::fault(Code::ToolkitNotFound, format!("{} cannot compile", toolkit.summary()))
            .fix("set CUDA_HOME to a toolkit that has nvcc")
    })?;
    let host = host::find(context, toolkit, &kernels.flags)?;
    let mut architectures = arch_choice::choose(context, toolkit, &program, &kernels.architectures)?;
    match kernels.output {
        Output::Ptx => architectures = architectures.iter().map(Arch::as_ptx).min().into_iter().gather(),
        Output::Cubin => architectures.retain(|arch| !arch.is_ptx),
        Output::Library | Output::Fatbin => {}
    }
    if architectures.is_empty() {
        return Err(Finding::fault(
            Code::Architecture,
            "cubins were asked for, but the architecture list has only PTX",
        )
        .fix("list one such as 9.0"));
    }

    let host_os = context.env.host.os;
    let mut args = vec![format!("-ccbin={}", path_text(&host.path)?)];
    let mut host_flags = host.flags.iter().chain(&kernels.host_flags).cloned().gather();
    // nvcc has to see the standard itself, or host and device code would disagree.
    let in_flags = host_flags
        .extract_if(.., |flag| flag.starts_with("-std") && flag.contains("++") && !flag.starts_with("-stdlib"))
        .last();
    args.extend(options.standard.clone().or(in_flags).map(|standard| format!("-std=c++{}", standard_year(&standard))));
    if kernels.device_debug {
        args.push("-G".to_owned());
    } else if options.debug_info {
        args.push("-lineinfo".to_owned());
    }
    args.extend(kernels.separate.then(|| "-rdc=true".to_owned()));
    args.extend(architectures.iter().any(|arch| arch.number < 75).then(|| "-Wno-deprecated-gpu-targets".to_owned()));
    if kernels.torch {
        args.push("--expt-relaxed-constexpr".to_owned());
        args.extend(TORCH_DEFINES.map(|name| format!("-D{name}")));
    }
    if host.family == Family::Msvc {
        // CCCL refuses MSVC's traditional preprocessor, and libtorch's headers raise four dll-interface diagnostics.
        args.push("--use-local-env".to_owned());
        host_flags.extend(["-EHsc", "-Zc:preprocessor"].map(String::from));
        args.extend(kernels.torch.then(|| "-diag-suppress=1388,1390,1391,1394".to_owned()));
    }
    // nvcc preprocesses each file twice, and tracking macros is a sixth of that work. The tracking only serves
    // host warnings, so it stays wherever those are asked for.
    let asks_for_warnings =
        host_flags.iter().chain(&kernels.flags).any(|flag| flag.contains("-W") || flag.contains("-pedantic"));
    let skips_tracking = host.family == Family::Gcc && !asks_for_warnings;
    args.extend(host_flags.iter().map(|flag| for_host(host_os, flag)));

    let system_includes = context.system_path("/usr/include");
    let toolkit_includes = toolkit.include_dirs.iter().filter(|dir| **dir != system_includes);
    let includes = options.includes.iter().chain(toolkit_includes).map(|dir| Ok(format!("-I{}", path_text(dir)?)));
    for group in
        [includes.collect::<Result<Vec<_>>>()?, options.defines.iter().map(|define| format!("-D{define}")).gather()]
    {
        // The host compiler preprocesses device code too. Order matters, so a group goes one way or the other.
        let is_direct =
            group.iter().all(|argument| is_plain(argument) || (host_os == Os::Windows && !argument.contains(',')));
        args.extend(
            group.iter().map(|argument| if is_direct { argument.clone() } else { for_host(host_os, argument) }),
        );
    }
    args.extend(host::split_ccbin(&kernels.flags).1);

    let mut env = host.env.clone();
    for name in host::FLAG_VARIABLES {
        if let (Some(_), rest) = host::split_ccbin(&host::flags_in(context, name)) {
            let quoted: Vec<_> =
                rest.iter().map(|flag| if flag.contains(' ') { format!("\"{flag}\"") } else { flag.clone() }).gather();
            env.push((name.into(), quoted.join(" ").into()));
        }
    }
    let roots = [files::parent(files::parent(&program)), &toolkit.root];
    let parts = roots
        .iter()
        .flat_map(|root| PARTS.map(|part| root.join(context.env.host.program(part))))
        .filter(|part| part.is_file());
    let tools: Vec<PathBuf> = [program.clone(), host.path.clone()].into_iter().chain(parts).gather();
    let can_thread = (toolkit.version.major, toolkit.version.minor) >= (11, 2) && host.launcher.is_none();
    let compiler = Compiler {
        launcher: host.launcher.clone(),
        args,
        env,
        tools: files::unique(tools),
        version: format!("{} {:?}", toolkit.version, host.version),
        threads: if can_thread && kernels.output != Output::Cubin {
            architectures.iter().filter(|arch| !arch.is_ptx).count()
        } else {
            1
        },
        program,
    };
    Ok(Nvcc { compiler, architectures, host, skips_tracking })
}

/// `20` for `c++20`, `gnu++2a`, `-std=c++20` and `20`.
pub(super) fn standard_year(standard: &str) -> &str {
    match standard.trim().rsplit('+').next().unwrap_or_default() {
        "1z" => "17",
        "2a" => "20",
        "2b" => "23",
        year => year,
    }
}

impl Nvcc {
    /// The arguments that choose what one source file becomes.
    pub fn action(&self, output: Output, source: &Path, architectures: &[Arch]) -> Vec<String> {
        let kind = match output {
            Output::Library => "-c",
            Output::Ptx => "-ptx",
            Output::Cubin => "-cubin",
            Output::Fatbin => "-fatbin",
        };
        let is_device_code = super::sources::is_device_code(source);
        let language =
            (is_device_code && source.extension().is_none_or(|extension| extension != "cu")).then_some(["-x", "cu"]);
        let tracking = (is_device_code && self.skips_tracking).then_some("-Xcompiler=-ftrack-macro-expansion=0");
        let words = [kind].into_iter().chain(language.into_iter().flatten()).chain(tracking).map(String::from);
        words.chain(architectures.iter().map(Arch::gencode)).gather()
    }
}

/// `cc` has no supported way to be handed an nvcc, so this replaces its defaults with our own arguments.
pub(crate) fn cc_build(context: &Context, toolkit: &Toolkit) -> Result<cc::Build> {
    check::libtorch::supported_target(&context.env.target)?;
    let kernels = Kernels::new();
    let Nvcc { compiler, architectures, .. } =
        set_up(context, &kernels, toolkit, &Options::new(context, &kernels, None)?)?;
    let mut build = cc::Build::new();
    build
        .compiler(&compiler.program)
        .cuda(true)
        .cudart("none")
        .no_default_flags(true)
        .inherit_rustflags(false)
        .warnings(false);
    // cc adds CXXFLAGS as they stand.
    build
        .flag("-forward-unknown-to-host-compiler")
        .flags(&compiler.args)
        .flags(architectures.iter().map(Arch::gencode));
    for (name, value) in &compiler.env {
        build.env(name, value);
    }
    Ok(build)
}
