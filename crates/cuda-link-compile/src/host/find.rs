//! Finds the host compiler and its flags, through the `cc` crate.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use cuda_link_core::base::{Code, Finding, Os, Result, files, text};
use cuda_link_core::context::{Context, Setting, Variables};

use super::msvc;
use crate::engine::flags::{self, Kind};
use crate::nvcc::FlagVariable;

const LAUNCHERS: [&str; 3] = ["sccache", "ccache", "buildcache"];
const HPC_COMPILERS: [&str; 4] = ["nvc++", "nvc", "pgc++", "pgcc"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Gcc,
    Clang,
    Msvc,
}

#[derive(Clone)]
pub struct HostCompiler {
    pub path: PathBuf,
    pub family: Family,
    /// The major version, or `_MSC_VER`.
    pub version: Option<u64>,
    pub flags: Vec<String>,
    /// A compiler cache to run nvcc through.
    pub launcher: Option<PathBuf>,
    /// What MSVC needs to run outside a developer prompt.
    pub env: Vec<(OsString, OsString)>,
    /// The setting that named it. A compiler that the user chose is never replaced.
    pub chosen_by: Option<Setting>,
}

/// The compiler that the user has chosen, or else the default. `nvcc_flags` may have `-ccbin`.
pub(super) fn find(context: &Context, nvcc_flags: &[String]) -> Result<HostCompiler> {
    let env = &context.env;
    let cxx = env.user_setting("CXX")?;
    // cc reads these itself. Reading them here makes cargo watch them.
    for name in ["CXXFLAGS", "CPPFLAGS", "AR"] {
        env.setting(name)?;
    }
    let for_nvcc = chosen_for_nvcc(env, nvcc_flags)?;
    // In a build script cc reads CXX itself. Elsewhere it would not see what cargo's `[env]` says.
    let leaves_it_to_cc = for_nvcc.is_none() && context.machine.out_dir().is_ok();
    let chosen_by = for_nvcc.or(cxx);
    let mut program = None;
    if let Some(setting) = &chosen_by {
        if !leaves_it_to_cc {
            program = Some(locate(context, setting)?);
        }
        require_usable(context, setting, program.as_deref())?;
    }
    let host = through_cc(context, program.as_deref())?;

    let launcher = named_launcher(context)?.or(host.launcher);
    Ok(HostCompiler {
        chosen_by,
        launcher,
        ..host
    })
}

/// The compiler cache that `NVCC` or `RUSTC_WRAPPER` names.
pub fn named_launcher(context: &Context) -> Result<Option<PathBuf>> {
    let env = &context.env;
    // RUSTC_WRAPPER needs no watching, since a cache does not change the result.
    let name = launcher_in_nvcc(env)?.unwrap_or(env.cargo("RUSTC_WRAPPER").to_owned());
    Ok(find_launcher(context, &name))
}

/// Whether `word` names a compiler cache.
pub fn is_launcher(word: &str) -> bool {
    Path::new(word)
        .file_stem()
        .is_some_and(|stem| LAUNCHERS.iter().any(|name| stem == *name))
}

fn find_launcher(context: &Context, word: &str) -> Option<PathBuf> {
    if is_launcher(word) {
        context.tools.program(word)
    } else {
        None
    }
}

/// The `sccache` in `NVCC="sccache nvcc"`.
pub fn launcher_in_nvcc(env: &Variables) -> Result<Option<String>> {
    let words = env
        .setting("NVCC")?
        .map(|setting| text::words(&setting.value))
        .unwrap_or_default();
    Ok(words.into_iter().next().filter(|word| is_launcher(word)))
}

/// The compiler that the user has chosen for nvcc alone. conda's activation does so with `-ccbin`.
fn chosen_for_nvcc(env: &Variables, nvcc_flags: &[String]) -> Result<Option<Setting>> {
    let in_flags = |source: &str, words: &[String]| {
        let mut all = flags::parse(words).into_iter();
        let flag = all.rfind(|flag| flag.kind == Kind::HostCompiler && !flag.value().is_empty())?;
        Some(Setting::new(format!("-ccbin in {source}"), flag.value()))
    };
    let by_name = env
        .user_setting("NVCC_CCBIN")?
        .or(env.user_setting("CUDAHOSTCXX")?);
    let variables = FlagVariable::read_both(env);
    let in_variables = variables
        .iter()
        .rev()
        .find_map(|variable| in_flags(variable.name, &variable.words));
    Ok(in_flags("Kernels::flag", nvcc_flags)
        .or(by_name)
        .or(in_variables))
}

/// The program that a setting names: by its path or name, by its folder, or after a launcher.
fn locate(context: &Context, setting: &Setting) -> Result<PathBuf> {
    let Context { machine, tools, .. } = context;
    let is_windows = machine.host.os == Os::Windows;
    let in_folder = || {
        let dir = machine.path(&setting.value);
        let paths = ["g++", "gcc", "cl"].map(|name| dir.join(machine.host.program(name)));
        paths.into_iter().find(|path| files::is_program(path))
    };
    let in_words = || {
        tools.program(
            text::words(&setting.value)
                .iter()
                .find(|word| !is_launcher(word))?,
        )
    };
    if let Some(path) = tools
        .program(&setting.value)
        .or_else(in_folder)
        .or_else(in_words)
    {
        return Ok(path);
    }
    // Outside a developer prompt, cl is not on PATH.
    if is_windows
        && machine
            .host
            .program(&setting.value)
            .eq_ignore_ascii_case("cl.exe")
        && let Some((cl, _)) = msvc::installed(context)
    {
        return Ok(cl);
    }
    let wanted = if is_windows {
        "cl.exe"
    } else {
        "a C++ compiler"
    };
    Err(Finding::fault(
        Code::HostCompiler,
        format!("{setting}, which is not a program"),
    )
    .fix(format!("give the path of {wanted}, or remove that setting")))
}

/// On Windows nvcc drives only cl. Elsewhere the HPC SDK's compilers pass for gcc, and then reject
/// its flags.
fn require_usable(context: &Context, setting: &Setting, located: Option<&Path>) -> Result<()> {
    let host = &context.machine.host;
    let words = [text::words(&setting.value), vec![setting.value.clone()]].concat();
    let paths = words.iter().map(Path::new).chain(located);
    let mut names = paths.map(|path| files::name(path).to_ascii_lowercase().replace(".exe", ""));
    let refuse = |why: &str, usable: &str| {
        let command = host.set_command("NVCC_CCBIN", usable);
        Err(Finding::fault(
            Code::HostCompiler,
            format!("{setting}, which nvcc cannot be run with"),
        )
        .why(why)
        .fix(format!("{command}, which holds for the kernels alone")))
    };
    if host.os == Os::Windows && !names.any(|name| name == "cl") {
        return refuse("on Windows it takes only Microsoft's cl", "cl");
    }
    if host.os != Os::Windows && names.any(|name| HPC_COMPILERS.contains(&name.as_str())) {
        return refuse("the kernels' host flags are gcc's and clang's", "g++");
    }
    Ok(())
}

/// Asks `cc` for the compiler, or only for the flags that suit `program`.
pub(super) fn through_cc(context: &Context, program: Option<&Path>) -> Result<HostCompiler> {
    let tool = cc_tool(context, program)?;
    let name = tool.path().to_string_lossy();
    let Some(path) = context.tools.program(&name) else {
        return Err(fault(
            context,
            "nvcc's host compiler was not found",
            format!("there is no `{name}`"),
        ));
    };
    let (family, version) = if tool.is_like_msvc() {
        (Family::Msvc, msvc::version(&path))
    } else {
        let answer = context.tools.ask(&path, &["-dumpversion"]);
        let answer = answer.map_err(|error| {
            fault(
                context,
                &format!("{} does not run", path.display()),
                error.to_string(),
            )
        })?;
        let family = if tool.is_like_clang() {
            Family::Clang
        } else {
            Family::Gcc
        };
        (family, text::version(&answer).map(|version| version.major))
    };

    // With a wrapper such as ccache, the compiler is the command's first argument.
    let command = tool.to_command();
    let is_wrapped = command.get_program() != tool.path();
    let args = command.get_args().skip(is_wrapped.into());
    let mut flags = Vec::from_iter(args.map(|flag| flag.to_string_lossy().into_owned()));
    // `warnings(false)` was only to leave out -Wall, and `crt-static` adds -static, which nvcc
    // rejects.
    flags.retain(|flag| !["-w", "-W0", "-static"].contains(&flag.as_str()));
    let launcher = find_launcher(context, &command.get_program().to_string_lossy());

    let mut env = Vec::from_iter(
        tool.get_envs()
            .map(|(name, value)| (name.to_owned(), value.to_owned())),
    );
    if family == Family::Msvc && context.machine.host.os == Os::Windows {
        env = msvc::environment(context, &path, env);
    }
    Ok(HostCompiler {
        path,
        family,
        version,
        flags,
        launcher,
        env,
        chosen_by: None,
    })
}

fn cc_tool(context: &Context, program: Option<&Path>) -> Result<cc::Tool> {
    let machine = &context.machine;
    // Clones share what cc has learnt by running the compiler.
    static TEMPLATE: LazyLock<cc::Build> = LazyLock::new(cc::Build::new);
    let mut build = TEMPLATE.clone();
    build
        .cpp(true)
        .pic(true)
        .warnings(false)
        .cargo_metadata(false)
        .cargo_warnings(false);
    // The flags are the same in every profile, so that one result serves them all.
    build
        .opt_level(3)
        .debug(false)
        .force_frame_pointer(false)
        .inherit_trim_paths(false);
    if machine.out_dir().is_err() {
        build
            .target(&machine.target.triple)
            .host(&machine.host.triple);
    }
    if let Some(program) = program {
        build.compiler(program);
    }
    let tool = context
        .tools
        .probe_with("the host C++ compiler", move || build.try_get_compiler());
    tool.map_err(|error| {
        fault(
            context,
            "the host C++ compiler could not be set up",
            error.to_string(),
        )
    })
}

fn fault(context: &Context, what: &str, why: String) -> Finding {
    let package = match context.machine.target.os {
        Os::Windows => "the C++ build tools of Visual Studio",
        _ => "g++",
    };
    Finding::fault(Code::HostCompiler, what)
        .why(why)
        .fix(format!("install {package}, or set CXX to a C++ compiler"))
}
