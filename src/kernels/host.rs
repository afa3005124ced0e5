//! The host compiler and its flags, through `cc`, within the limits that the toolkit's own header states.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::check::{Code, Finding, Result};
use crate::context::{Context, PROBE_TIMEOUT};
use crate::discover::toolkit::Toolkit;
use crate::environment::Setting;
use crate::lean::Gather;
use crate::target::Os;
use crate::{files, process, text};

pub(super) const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
const LAUNCHERS: [&str; 3] = ["sccache", "ccache", "buildcache"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Gcc,
    Clang,
    Msvc,
}

pub(crate) struct Host {
    pub path: PathBuf,
    pub family: Family,
    /// The major version, or `_MSC_VER`.
    pub version: Option<u64>,
    pub flags: Vec<String>,
    /// A compiler cache to run nvcc through.
    pub launcher: Option<PathBuf>,
    /// What MSVC needs to run outside a developer prompt.
    pub env: Vec<(OsString, OsString)>,
}

/// Splits `-ccbin` off a list of nvcc flags. nvcc objects to getting it twice, and conda's activation sets one.
pub(super) fn split_ccbin(flags: &[String]) -> (Option<String>, Vec<String>) {
    let (mut ccbin, mut rest) = (None, Vec::new());
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        match flag.strip_prefix("-ccbin").or(flag.strip_prefix("--compiler-bindir")) {
            Some("") => ccbin = flags.next().cloned(),
            Some(value) => ccbin = Some(value.trim_start_matches(['=', ' ']).to_owned()),
            None => rest.push(flag.clone()),
        }
    }
    (ccbin, rest)
}

pub(super) fn flags_in(context: &Context, variable: &str) -> Vec<String> {
    text::words(&context.env.raw(variable).unwrap_or_default().to_string_lossy())
}

fn is_launcher(word: &str) -> bool {
    Path::new(word).file_stem().is_some_and(|stem| LAUNCHERS.iter().any(|name| stem == *name))
}

/// The compiler that the user chose for nvcc alone.
fn chosen_for_nvcc(context: &Context, nvcc_flags: &[String]) -> Result<Option<Setting>> {
    let in_flags = |name: &str, flags: &[String]| {
        split_ccbin(flags).0.map(|value| Setting::new(format!("-ccbin in {name}"), &value))
    };
    let in_variables = || FLAG_VARIABLES.iter().rev().find_map(|name| in_flags(name, &flags_in(context, name)));
    let by_name = context.env.setting("NVCC_CCBIN")?.or(context.env.setting("CUDAHOSTCXX")?);
    Ok(in_flags("Kernels::flag", nvcc_flags).or(by_name).or_else(in_variables))
}

fn locate(context: &Context, setting: &Setting) -> Result<PathBuf> {
    let dir = context.path(&setting.value);
    let in_folder = ["g++", "gcc", "cl"]
        .map(|name| dir.join(context.env.host.program(name)))
        .into_iter()
        .find(|path| path.is_file());
    let in_words =
        || text::words(&setting.value).iter().find(|word| !is_launcher(word)).and_then(|word| context.program(word));
    context.program(&setting.value).or(in_folder).or_else(in_words).ok_or_else(|| {
        Finding::fault(Code::HostCompiler, format!("{setting}, which is not a program"))
            .fix("give the path of a C++ compiler, or remove that setting")
    })
}

/// Asks `cc` for the compiler, or only for the flags that suit `program`.
fn through_cc(context: &Context, program: Option<&Path>) -> Result<Host> {
    let fault = |what: &str, why: String| {
        let install = if context.env.target.os == Os::Windows { "the C++ build tools of Visual Studio" } else { "g++" };
        Finding::fault(Code::HostCompiler, what)
            .why(why)
            .fix(format!("install {install}, or set CXX to a C++ compiler"))
    };
    let mut build = cc::Build::new();
    build.cpp(true).pic(true).warnings(false).cargo_metadata(false).cargo_warnings(false);
    // In a debug build cc would test-compile a frame-pointer flag on every run.
    build.force_frame_pointer(false);
    if context.out_dir().is_err() {
        build.target(&context.env.target.triple).host(&context.env.host.triple).opt_level(0).debug(false);
    }
    if let Some(program) = program {
        build.compiler(program);
    }
    let tool = process::within(context.timeout(PROBE_TIMEOUT), move || build.try_get_compiler());
    let tool = tool.map_err(|error| fault("the host C++ compiler could not be set up", error.to_string()))?;
    let name = tool.path().to_string_lossy();
    let path = context
        .program(&name)
        .ok_or_else(|| fault("nvcc's host compiler was not found", format!("there is no `{name}`")))?;

    let command = tool.to_command();
    let is_wrapped = command.get_program() != tool.path();
    let mut flags: Vec<_> =
        command.get_args().skip(is_wrapped.into()).map(|flag| flag.to_string_lossy().into_owned()).gather();
    // `warnings(false)` was only to leave out -Wall, and `crt-static` adds -static, which nvcc rejects.
    flags.retain(|flag| !["-w", "-W0", "-static"].contains(&flag.as_str()));
    let (family, version) = if tool.is_like_msvc() {
        let toolset =
            path.iter().filter_map(|part| part.to_str()).find(|part| part.starts_with("14.")).and_then(text::version);
        (Family::Msvc, toolset.map(|toolset| 1900 + toolset.minor))
    } else {
        let answer = context
            .ask(&path, &["-dumpversion"])
            .map_err(|error| fault(&format!("{} does not run", path.display()), error.to_string()))?;
        (
            if tool.is_like_clang() { Family::Clang } else { Family::Gcc },
            text::version(&answer).map(|version| version.major),
        )
    };
    let launcher = is_wrapped.then(|| command.get_program().to_string_lossy()).filter(|name| is_launcher(name));
    let env = tool.get_envs().map(|(name, value)| (name.to_owned(), value.to_owned())).gather();
    Ok(Host { path, family, version, flags, launcher: launcher.and_then(|name| context.program(&name)), env })
}

/// The newest version that `host_config.h` accepts. It has special cases first, and the general condition last.
pub(crate) fn newest_accepted(header: &str, family: Family) -> Option<u64> {
    let name = match family {
        Family::Gcc => "__GNUC__ >",
        Family::Clang => "__clang_major__ >",
        Family::Msvc => "|| _MSC_VER >",
    };
    let lines = header.lines().map(str::trim).filter(|line| !line.is_empty()).gather();
    let guards_error = lines.windows(2).filter(|pair| pair[0].starts_with("#if") && pair[1].starts_with("#error"));
    guards_error.rev().find_map(|pair| {
        let rest = pair[0].split_once(name)?.1;
        text::numbers(rest).first()?.checked_sub(rest.starts_with('=').into())
    })
}

pub(crate) fn find(context: &Context, toolkit: &Toolkit, nvcc_flags: &[String]) -> Result<Host> {
    let cxx = context.env.setting("CXX")?;
    for name in ["CXXFLAGS", "CPPFLAGS", "AR"] {
        context.env.setting(name)?;
    }
    let chosen = chosen_for_nvcc(context, nvcc_flags)?;
    let program = chosen.as_ref().map(|setting| locate(context, setting)).transpose()?;
    let mut host = through_cc(context, program.as_deref())?;

    let header = toolkit.header("crt/host_config.h").and_then(|path| files::read_text(&path).ok()).unwrap_or_default();
    let too_new = |host: &Host| newest_accepted(&header, host.family).filter(|&newest| host.version > Some(newest));
    let all_flags = FLAG_VARIABLES.iter().flat_map(|name| flags_in(context, name)).chain(nvcc_flags.iter().cloned());
    let is_overridden = all_flags.gather().iter().any(|flag| flag.ends_with("-allow-unsupported-compiler"));
    if let Some(newest) = too_new(&host).filter(|_| !is_overridden) {
        let stem = match host.family {
            Family::Clang => "clang++".to_owned(),
            _ if files::name(&host.path).ends_with("-g++") => files::name(&host.path),
            _ => "g++".to_owned(),
        };
        let older = (5..=newest.min(99)).rev().flat_map(|major| context.on_path(&format!("{stem}-{major}")));
        let fitting =
            older.filter_map(|path| through_cc(context, Some(&path)).ok()).find(|other| too_new(other).is_none());
        match (fitting, chosen.or(cxx)) {
            (Some(fitting), None) => host = Host { launcher: host.launcher, ..fitting },
            (fitting, setting) => {
                let fix = match fitting {
                    Some(fitting) => context.env.host.set_command("NVCC_CCBIN", fitting.path.display()),
                    None if host.family == Family::Msvc => {
                        format!("install the MSVC 14.{} toolset or an older one, or a newer CUDA", newest % 100)
                    }
                    None => format!("install {stem}-{newest}, or a newer CUDA"),
                };
                let origin = setting.map(|setting| format!("; {setting}")).unwrap_or_default();
                return Err(Finding::fault(
                    Code::HostCompiler,
                    format!("{} is too new for {}", host.path.display(), toolkit.summary()),
                )
                .why(format!(
                    "it is version {}, and this toolkit accepts up to {newest}{origin}",
                    host.version.unwrap_or_default()
                ))
                .fix(fix));
            }
        }
    }
    // Cargo passes RUSTC_WRAPPER on itself, and a cache does not change the result.
    let in_nvcc = context.env.setting("NVCC")?.and_then(|setting| text::words(&setting.value).into_iter().next());
    let named =
        in_nvcc.into_iter().chain([context.env.cargo("RUSTC_WRAPPER").to_owned()]).find(|word| is_launcher(word));
    host.launcher = named.and_then(|name| context.program(&name)).or(host.launcher);
    context.note(format!("kernels: host compiler {} ({:?} {:?})", host.path.display(), host.family, host.version));
    Ok(host)
}

impl Host {
    /// The C++ runtime that came with a compiler outside the system, such as conda's. Its code may need that copy.
    pub(super) fn own_runtime(&self) -> Option<PathBuf> {
        let prefix = files::parent(files::parent(&self.path));
        ["lib64", "lib"].map(|dir| prefix.join(dir).join("libstdc++.so.6")).into_iter().find(|path| path.is_file())
    }
}
