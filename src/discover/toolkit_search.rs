//! Chooses one CUDA toolkit: an explicit variable, or else the best guess.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use super::libtorch::Libtorch;
use super::toolkit::Toolkit;
use super::toolkit_layout as layout;
use super::{libtorch_search, nvcc, python};
use crate::check::{Code, Finding, Result};
use crate::context::Context;
use crate::environment::Setting;
use crate::lean::{self, Gather};
use crate::package::Package;
use crate::target::Os;
use crate::{files, text};

pub(crate) use super::toolkit_layout::is_tegra;

const COMPILER_VARIABLES: &[&str] = &["NVCC", "CUDACXX"];
const ROOT_VARIABLES: &[&str] = &["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDA_TOOLKIT_ROOT_DIR", "CUDAToolkit_ROOT"];
const DEFAULT_ROOTS: &[&str] = &[
    "usr/local/cuda",
    "usr/local/cuda-*",
    "opt/cuda",
    "opt/cuda-*",
    "usr",
    "usr/lib/cuda",
    "opt/nvidia/hpc_sdk/*/*/cuda/[0-9]*",
];
const WINDOWS_INSTALLS: &str = "NVIDIA GPU Computing Toolkit/CUDA/v*";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Compiler,
    /// Libraries that go with libtorch's. Here its major version counts for more than the environment.
    Libraries,
    /// A compiler if there is one.
    Anything,
}

/// The libtorch that the variables name, which steers the guess. Its faults are for `configure()` to report.
pub(crate) fn libtorch_hint(context: &Context) -> Option<Libtorch> {
    libtorch_search::selected(context, &Package::default()).ok().flatten()
}

pub(crate) fn find(context: &Context, need: Need, libtorch: Option<&Libtorch>) -> Result<Toolkit> {
    let target = &context.env.target;
    if !matches!(target.os, Os::Linux | Os::Windows) {
        return Err(Finding::fault(Code::ToolkitNotFound, format!("there is no CUDA toolkit for {}", target.triple))
            .fix("ask for CUDA only on Linux and Windows: build.rs can test CARGO_CFG_TARGET_OS"));
    }
    search(context, need, libtorch)?.ok_or_else(|| not_found(need, libtorch))
}

/// Like [`find`], where having no toolkit is no fault.
pub(crate) fn search(context: &Context, need: Need, libtorch: Option<&Libtorch>) -> Result<Option<Toolkit>> {
    let Some(toolkit) = explicit(context, need)?.or_else(|| best_guess(context, need, libtorch)) else {
        return Ok(None);
    };
    context.note(format!("toolkit: chose {}, through {}", toolkit.summary(), toolkit.found_via));
    toolkit.nvcc.iter().cloned().chain(toolkit.header("cuda_runtime_api.h")).for_each(|path| context.watch(path));
    Ok(Some(toolkit))
}

fn explicit(context: &Context, need: Need) -> Result<Option<Toolkit>> {
    for name in COMPILER_VARIABLES {
        let Some(setting) = context.env.setting(name)? else { continue };
        let fault = |state: &str| {
            Finding::fault(Code::ToolkitNotFound, format!("{setting}, which {state}"))
                .fix(format!("set {} to the full path of nvcc, or unset it", setting.name))
        };
        let named = || {
            text::words(&setting.value).iter().find(|word| word.contains("nvcc")).and_then(|word| context.program(word))
        };
        let nvcc = context
            .program(&setting.value)
            .or_else(named)
            .ok_or_else(|| fault("is not a program").why("expected nvcc"))?;
        let toolkit = complete(context, need, around_nvcc(context, &nvcc, &setting.name));
        return toolkit.map(Some).map_err(|reason| fault("is not a working nvcc").why(reason));
    }
    for name in ROOT_VARIABLES {
        match context.env.setting(name)? {
            Some(setting) if !is_installer_default(context, &setting) => {
                return named_root(context, &setting, need).map(Some);
            }
            _ => {}
        }
    }
    Ok(None)
}

/// NVIDIA's Windows installer sets `CUDA_PATH` for the whole machine, which says little about this build.
fn is_installer_default(context: &Context, setting: &Setting) -> bool {
    let same = |other: &Path| files::same(other, &context.path(&setting.value));
    let versioned = context.env.all().iter().filter(|(name, _)| name.starts_with("CUDA_PATH_V"));
    context.env.target.os == Os::Windows
        && setting.name == "CUDA_PATH"
        && (versioned.map(|(_, root)| Path::new(root)).any(same)
            || windows_installs(context).iter().any(|root| same(root)))
}

fn windows_installs(context: &Context) -> Vec<PathBuf> {
    let programs = context.env.untracked("ProgramFiles").map(PathBuf::from).filter(|_| context.sysroot.is_none());
    files::matching(&programs.unwrap_or_else(|| context.system_path("/Program Files")), WINDOWS_INSTALLS)
}

fn named_root(context: &Context, setting: &Setting, need: Need) -> Result<Toolkit> {
    let named = context.path(&setting.value);
    let is_part =
        |path: &&Path| ["nvcc", "nvcc.exe", "bin", "lib", "lib64", "include"].iter().any(|part| path.ends_with(part));
    let root = named.ancestors().find(|path| !is_part(path)).unwrap_or(&named);
    let roots = [root.to_owned(), root.join("Library")].into_iter();
    let roots = roots.chain(python::site_packages(root).into_iter().flat_map(|site| layout::wheel_roots(&site)));
    let found = roots.map(|root| layout::read(context, &root, &setting.name)).find(|toolkit| is_usable(toolkit, need));
    let fault = |state: &str, why: String| {
        let fix =
            format!("set {} to the folder that has the toolkit's `bin` and `include` in it, or unset it", setting.name);
        Finding::fault(Code::ToolkitNotFound, format!("{setting}, which {state}")).why(why).fix(fix)
    };
    match found.filter(|_| named.exists()) {
        Some(toolkit) => complete(context, need, toolkit).map_err(|reason| fault("is not a working toolkit", reason)),
        None => {
            context.watch(&named);
            let nvcc = named.join("bin").join(context.env.host.program("nvcc"));
            let or_runtime = if need == Need::Compiler { "" } else { ", or the cudart library" };
            let expected = format!("expected {}{or_runtime}", nvcc.display());
            let state = if named.exists() { "holds no CUDA toolkit that can do this" } else { "does not exist" };
            Err(fault(state, setting.list_hint().map_or(expected.clone(), |hint| format!("{hint}; {expected}"))))
        }
    }
}

fn is_usable(toolkit: &Toolkit, need: Need) -> bool {
    toolkit.nvcc.is_some() || (need != Need::Compiler && toolkit.has_runtime())
}

fn around_nvcc(context: &Context, nvcc: &Path, found_via: &str) -> Toolkit {
    let nvcc = layout::real_nvcc(nvcc);
    Toolkit { nvcc: Some(nvcc.clone()), ..layout::read(context, files::parent(files::parent(&nvcc)), found_via) }
}

/// Adds what nvcc says about itself, which outranks what the layout suggests.
fn complete(context: &Context, need: Need, mut toolkit: Toolkit) -> std::result::Result<Toolkit, String> {
    let Some(nvcc) = toolkit.nvcc.clone() else { return Ok(toolkit) };
    let version = nvcc::version(context, &nvcc).map_err(|error| format!("{}: {error}", nvcc.display()))?;
    // A real nvcc adds its own folders when it compiles, so where the layout has the rest it need not be asked.
    let is_real = files::real(&nvcc).with_file_name("nvcc.profile").is_file();
    if need == Need::Compiler && is_real && toolkit.has_runtime() && toolkit.header("cuda_runtime.h").is_some() {
        return Ok(Toolkit { version, ..toolkit });
    }
    let description = nvcc::describe(context, &nvcc);
    // A wrapper script can stand far from the toolkit that it runs.
    if let Some(top) =
        description.top.filter(|top| top.join("bin").is_dir() && !files::parent(top).ends_with("targets"))
    {
        let own = layout::read(context, &top, &toolkit.found_via);
        if own.has_runtime() && !files::same(&top, &toolkit.root) {
            toolkit = Toolkit { nvcc: toolkit.nvcc, ..own };
        }
    }
    // In a cross build nvcc describes the host's folders, not the target's.
    if context.env.is_native() {
        layout::add_folders(&mut toolkit, description.include_dirs, description.lib_dirs);
    }
    Ok(Toolkit { version, ..toolkit })
}

/// Every toolkit that can be found without being told, best first.
pub(crate) fn guesses(context: &Context, need: Need, libtorch: Option<&Libtorch>) -> Vec<Toolkit> {
    let mut active: Vec<Toolkit> = Vec::new();
    let mut in_environment = |prefix: &Path, via: &str| {
        let wheels = python::site_packages(prefix).into_iter().flat_map(|site| layout::wheel_roots(&site));
        let roots = wheels.chain([prefix.join("Library"), prefix.to_owned()]).filter(|root| root.is_dir());
        active.extend(roots.map(|root| layout::read(context, &root, via)));
    };
    for (variable, prefix) in python::active_environments(context) {
        in_environment(&prefix, variable);
    }
    if let Some(prefix) = libtorch.and_then(|libtorch| python::prefix_of(&libtorch.root)) {
        in_environment(prefix, "libtorch's environment");
    }
    if let Some(prefix) = python::interpreter(context).1.as_deref().and_then(python::prefix_of_interpreter) {
        in_environment(prefix, "the Python on PATH");
    }
    let beside = libtorch.iter().flat_map(|libtorch| &libtorch.sites).flat_map(|site| layout::wheel_roots(site));
    active.extend(beside.map(|root| layout::read(context, &root, "the wheels beside libtorch")));
    let mut others = Vec::new();
    for (position, nvcc) in context.on_path("nvcc").iter().enumerate() {
        let toolkit = around_nvcc(context, nvcc, "PATH");
        // The Windows installer puts every toolkit on PATH, which is no more a choice than its CUDA_PATH.
        let chosen = position == 0 && !windows_installs(context).iter().any(|root| files::same(root, &toolkit.root));
        if chosen { &mut active } else { &mut others }.push(toolkit);
    }
    others.extend(default_roots(context).iter().map(|(root, via)| layout::read(context, root, via)));
    let others = lean::sorted_by(others, |toolkit| Reverse((toolkit.version.major, toolkit.version.minor)));

    let major = libtorch.and_then(Libtorch::cuda_version).map(|version| version.major);
    let mut found: Vec<(bool, Toolkit)> = Vec::new();
    for (is_active, toolkit) in
        active.into_iter().map(|own| (true, own)).chain(others.into_iter().map(|other| (false, other)))
    {
        if found.iter().any(|(_, known)| files::same(&known.root, &toolkit.root)) {
            continue;
        }
        let is_usable = is_usable(&toolkit, need);
        let verdict = match (is_usable, toolkit.has_runtime()) {
            (true, _) => format!("found {}", toolkit.summary()),
            (false, true) => format!("passed over {}", toolkit.summary()),
            (false, false) => format!("no nvcc and no cudart in {}", toolkit.root.display()),
        };
        context.note(format!("toolkit: {verdict} ({})", toolkit.found_via));
        found.extend(is_usable.then_some((is_active, toolkit)));
    }
    let found = lean::sorted_by(found, |(is_active, toolkit)| {
        let fits = major == Some(toolkit.version.major);
        Reverse((if need == Need::Libraries { fits } else { toolkit.nvcc.is_some() }, *is_active, fits))
    });
    let mut found = found.into_iter().map(|(_, toolkit)| toolkit).gather();
    if found.is_empty() {
        found.extend(from_pkg_config(context).filter(|toolkit| is_usable(toolkit, need)));
    }
    found
}

fn default_roots(context: &Context) -> Vec<(PathBuf, &'static str)> {
    const DEFAULTS: &str = "the default folders";
    if context.env.target.os == Os::Windows {
        let named = context.env.folder("CUDA_PATH").map(|root| (root, "CUDA_PATH"));
        return named.into_iter().chain(windows_installs(context).into_iter().map(|root| (root, DEFAULTS))).gather();
    }
    let sdk = context.env.folder("NVHPC_ROOT").map(|root| files::matching(&root, "cuda/[0-9]*")).unwrap_or_default();
    let defaults = DEFAULT_ROOTS.iter().flat_map(|pattern| context.system_matches(pattern));
    sdk.into_iter().map(|root| (root, "NVHPC_ROOT")).chain(defaults.map(|root| (root, DEFAULTS))).gather()
}

fn from_pkg_config(context: &Context) -> Option<Toolkit> {
    let (includes, libs) = super::pkg_config::folders(context, "cudart")?;
    let root = libs
        .first()?
        .ancestors()
        .skip(1)
        .find(|dir| !dir.ends_with("targets") && !files::parent(dir).ends_with("targets"))?;
    let mut toolkit = layout::read(context, root, "pkg-config");
    layout::add_folders(&mut toolkit, includes, libs);
    Some(toolkit)
}

fn best_guess(context: &Context, need: Need, libtorch: Option<&Libtorch>) -> Option<Toolkit> {
    guesses(context, need, libtorch).into_iter().find_map(|toolkit| {
        // Linking needs no word from nvcc unless the layout shows no libraries.
        if need == Need::Libraries && toolkit.has_runtime() {
            return Some(toolkit);
        }
        complete(context, need, toolkit)
            .inspect_err(|reason| context.note(format!("toolkit: passed over {reason}")))
            .ok()
    })
}

fn not_found(need: Need, libtorch: Option<&Libtorch>) -> Finding {
    let what = if need == Need::Compiler { "no CUDA compiler (nvcc) was found" } else { "no CUDA toolkit was found" };
    let release = libtorch
        .filter(|own| own.cuda_version().is_some())
        .and_then(Libtorch::backend_version)
        .map_or("13".to_owned(), String::from);
    let install = match text::version(&release) {
        Some(version) if version.major < 13 => {
            format!("`conda install -c conda-forge cuda-nvcc={release} cuda-cudart-dev`")
        }
        _ => {
            format!("`pip install \"cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]=={release}.*\"` in the active environment")
        }
    };
    Finding::fault(Code::ToolkitNotFound, what)
        .why("CUDA_HOME is not set, and no working one is in the active environment, on PATH or in the default folders")
        .fix(format!("set CUDA_HOME to a toolkit, or install one with {install}"))
}
