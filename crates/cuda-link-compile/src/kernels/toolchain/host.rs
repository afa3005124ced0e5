//! The host compiler and its flags, through `cc`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use cuda_link_core::base::files::is_program;
use cuda_link_core::base::{Code, Finding, Os, Result, files, text};
use cuda_link_core::context::{Context, Setting, Variables};

use super::raw_flags::Inherited;
use super::{flag, msvc};

const LAUNCHERS: [&str; 3] = ["sccache", "ccache", "buildcache"];
const HPC_COMPILERS: [&str; 4] = ["nvc++", "nvc", "pgc++", "pgcc"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Gcc,
    Clang,
    Msvc,
}

pub struct Host {
    pub path: PathBuf,
    pub family: Family,
    /// The major version, or `_MSC_VER`.
    pub version: Option<u64>,
    pub flags: Vec<String>,
    /// A compiler cache to run nvcc through.
    pub launcher: Option<PathBuf>,
    /// What MSVC needs to run outside a developer prompt.
    pub env: Vec<(OsString, OsString)>,
    /// The setting that named it. One that the user chose is never replaced.
    pub chosen_by: Option<Setting>,
}

fn is_launcher(word: &str) -> bool {
    Path::new(word)
        .file_stem()
        .is_some_and(|stem| LAUNCHERS.iter().any(|name| stem == *name))
}

pub fn is_sccache(launcher: &Path) -> bool {
    launcher.file_stem().is_some_and(|stem| stem == "sccache")
}

/// The `sccache` in `NVCC="sccache nvcc"`.
pub(super) fn launcher_in_nvcc(env: &Variables) -> Result<Option<String>> {
    let words = env
        .setting("NVCC")?
        .map(|setting| text::words(&setting.value))
        .unwrap_or_default();
    Ok(words.into_iter().next().filter(|word| is_launcher(word)))
}

/// The compiler that the user chose for nvcc alone.
fn chosen_for_nvcc(env: &Variables, nvcc_flags: &[String]) -> Result<Option<Setting>> {
    let in_flags = |name: &str, flags: &[_]| {
        Some(Setting::new(
            format!("-ccbin in {name}"),
            &flag::host_compiler(flags)?,
        ))
    };
    let in_variables = || {
        Inherited::read(env)
            .iter()
            .rev()
            .find_map(|own| in_flags(own.name, &own.words))
    };
    let by_name = env
        .own_setting("NVCC_CCBIN")?
        .or(env.own_setting("CUDAHOSTCXX")?);
    Ok(in_flags("Kernels::flag", nvcc_flags)
        .or(by_name)
        .or_else(in_variables))
}

fn locate(context: &Context, setting: &Setting) -> Result<PathBuf> {
    let Context { machine, tools, .. } = context;
    let dir = machine.path(&setting.value);
    let in_folder = ["g++", "gcc", "cl"]
        .map(|name| dir.join(machine.host.program(name)))
        .into_iter()
        .find(|path| is_program(path));
    let in_words = || {
        text::words(&setting.value)
            .iter()
            .find(|word| !is_launcher(word))
            .and_then(|word| tools.program(word))
    };
    // Outside a developer prompt, cl is not on PATH.
    let is_cl = machine.host.os == Os::Windows
        && machine
            .host
            .program(&setting.value)
            .eq_ignore_ascii_case("cl.exe");
    let in_studio = || {
        is_cl
            .then(|| msvc::installed(context))
            .flatten()
            .map(|(cl, _)| cl)
    };
    tools
        .program(&setting.value)
        .or(in_folder)
        .or_else(in_words)
        .or_else(in_studio)
        .ok_or_else(|| {
            let wanted = if machine.host.os == Os::Windows {
                "cl.exe"
            } else {
                "a C++ compiler"
            };
            Finding::fault(
                Code::HostCompiler,
                format!("{setting}, which is not a program"),
            )
            .fix(format!("give the path of {wanted}, or remove that setting"))
        })
}

/// On Windows nvcc drives only cl. Elsewhere the HPC SDK's compilers pass for gcc, and then reject its flags.
fn require_usable(context: &Context, setting: &Setting, located: Option<&Path>) -> Result<()> {
    let host = &context.machine.host;
    let words = [text::words(&setting.value), vec![setting.value.clone()]].concat();
    let paths = words.iter().map(Path::new).chain(located);
    let mut names = paths.map(|path| {
        files::name(path)
            .to_ascii_lowercase()
            .trim_end_matches(".exe")
            .to_owned()
    });
    let (is_usable, why, usable) = match host.os {
        Os::Windows => (
            names.any(|name| name == "cl"),
            "on Windows it takes only Microsoft's cl",
            "cl",
        ),
        _ => (
            !names.any(|name| HPC_COMPILERS.contains(&&*name)),
            "the kernels' host flags are gcc's and clang's",
            "g++",
        ),
    };
    if is_usable {
        return Ok(());
    }
    Err(Finding::fault(
        Code::HostCompiler,
        format!("{setting}, which nvcc cannot be run with"),
    )
    .why(why)
    .fix(format!(
        "{}, which holds for the kernels alone",
        host.set_command("NVCC_CCBIN", usable)
    )))
}

/// Asks `cc` for the compiler, or only for the flags that suit `program`.
pub(super) fn through_cc(context: &Context, program: Option<&Path>) -> Result<Host> {
    let fault = |what: &str, why: String| {
        let install = if context.machine.target.os == Os::Windows {
            "the C++ build tools of Visual Studio"
        } else {
            "g++"
        };
        Finding::fault(Code::HostCompiler, what)
            .why(why)
            .fix(format!("install {install}, or set CXX to a C++ compiler"))
    };
    // Clones share what cc has learnt by running the compiler.
    static UNUSED: LazyLock<cc::Build> = LazyLock::new(cc::Build::new);
    let mut build = UNUSED.clone();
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
    if context.machine.out_dir().is_err() {
        build
            .target(&context.machine.target.triple)
            .host(&context.machine.host.triple);
    }
    if let Some(program) = program {
        build.compiler(program);
    }
    let tool = context
        .tools
        .probe_with("the host C++ compiler", move || build.try_get_compiler());
    let tool = tool.map_err(|error| {
        fault(
            "the host C++ compiler could not be set up",
            error.to_string(),
        )
    })?;
    let name = tool.path().to_string_lossy();
    let absent = || {
        fault(
            "nvcc's host compiler was not found",
            format!("there is no `{name}`"),
        )
    };
    let path = context.tools.program(&name).ok_or_else(absent)?;

    let command = tool.to_command();
    let is_wrapped = command.get_program() != tool.path();
    let mut flags: Vec<_> = command
        .get_args()
        .skip(is_wrapped.into())
        .map(|flag| flag.to_string_lossy().into_owned())
        .collect();
    // `warnings(false)` was only to leave out -Wall, and `crt-static` adds -static, which nvcc rejects.
    flags.retain(|flag| !["-w", "-W0", "-static"].contains(&flag.as_str()));
    let (family, version) = if tool.is_like_msvc() {
        (Family::Msvc, msvc::version(&path))
    } else {
        let answer = context.tools.ask(&path, &["-dumpversion"]);
        let answer = answer.map_err(|error| {
            fault(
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
    let launcher = is_wrapped
        .then(|| command.get_program().to_string_lossy())
        .filter(|name| is_launcher(name));
    let mut env: Vec<_> = tool
        .get_envs()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    if family == Family::Msvc && context.machine.host.os == Os::Windows {
        env = msvc::environment(context, &path, env);
    }
    let launcher = launcher.and_then(|name| context.tools.program(&name));
    Ok(Host {
        path,
        family,
        version,
        flags,
        launcher,
        env,
        chosen_by: None,
    })
}

pub(super) fn find(context: &Context, nvcc_flags: &[String]) -> Result<Host> {
    let env = &context.env;
    let cxx = env.setting("CXX")?;
    // cc reads these itself. Reading them here makes cargo watch them.
    for name in ["CXXFLAGS", "CPPFLAGS", "AR"] {
        env.setting(name)?;
    }
    let chosen = chosen_for_nvcc(env, nvcc_flags)?;
    // Outside a build, cc does not see what cargo's `[env]` says.
    let named = chosen
        .as_ref()
        .or(cxx.as_ref().filter(|_| context.machine.out_dir().is_err()));
    let program = named.map(|setting| locate(context, setting)).transpose()?;
    let setting = chosen.or(cxx);
    setting
        .iter()
        .try_for_each(|setting| require_usable(context, setting, program.as_deref()))?;
    let host = through_cc(context, program.as_deref())?;
    // Cargo passes RUSTC_WRAPPER on itself, and a cache does not change the result.
    let named = launcher_in_nvcc(env)?
        .into_iter()
        .chain([env.cargo("RUSTC_WRAPPER").to_owned()])
        .find(|word| is_launcher(word));
    let launcher = named
        .and_then(|name| context.tools.program(&name))
        .or(host.launcher);
    Ok(Host {
        chosen_by: setting,
        launcher,
        ..host
    })
}
