//! Finds ROCm, for its compiler and its libraries.

use std::path::{Path, PathBuf};

use super::torch::Libtorch;
use super::{pkg_config, python};
use crate::base::{Code, Finding, Os, Result, files};
use crate::context::{Context, Machine, Setting};

#[derive(Clone, Debug)]
pub struct Rocm {
    pub root: PathBuf,
    pub hipcc: Option<PathBuf>,
    pub lib_dirs: Vec<PathBuf>,
    /// The variable or place that led to it, for messages.
    pub found_via: String,
}

/// Returns the path of hipcc, and the ROCm that it belongs to.
pub fn find_compiler(context: &Context, libtorch: Option<&Libtorch>) -> Result<(PathBuf, Rocm)> {
    if let Some(rocm) = search(context, true, libtorch)?
        && let Some(hipcc) = rocm.hipcc.clone()
    {
        return Ok((hipcc, rocm));
    }
    let why =
        "ROCM_PATH is not set, and no hipcc is in the active environment, on PATH or in /opt/rocm";
    Err(
        Finding::fault(Code::ToolkitNotFound, "no HIP compiler (hipcc) was found")
            .why(why)
            .fix("install ROCm's HIP SDK, or set ROCM_PATH to it"),
    )
}

/// Tries the variables, wheels, active environments, `PATH`, `/opt` and pkg-config, in that order.
/// Fails only if a variable names a folder that holds no usable ROCm.
pub fn search(
    context: &Context,
    needs_compiler: bool,
    libtorch: Option<&Libtorch>,
) -> Result<Option<Rocm>> {
    let machine = &context.machine;
    let usable = |root: &Path, via: &str| {
        read(context, root, via).filter(|rocm| !needs_compiler || rocm.hipcc.is_some())
    };
    let chosen = |rocm: Rocm| {
        let note = format!(
            "rocm: chose {}, through {}",
            rocm.root.display(),
            rocm.found_via
        );
        context.journal.note(note);
        rocm
    };
    let wheels = wheel_roots(context, libtorch);
    let in_wheels = || {
        wheels
            .iter()
            .find_map(|root| usable(root, "the ROCm wheels"))
    };

    let mut variables = vec!["ROCM_PATH", "ROCM_HOME"];
    // AMD's Windows installer sets HIP_PATH for the whole machine, so there wheels take precedence.
    if machine.host.os != Os::Windows || in_wheels().is_none() {
        variables.push("HIP_PATH");
    }
    for name in variables {
        if let Some(setting) = context.env.setting(name)? {
            let root = machine.path(&setting.value);
            let rocm = usable(&root, name).ok_or_else(|| wrong_variable(name, &setting, &root))?;
            return Ok(Some(chosen(rocm)));
        }
    }

    let roots = other_roots(context);
    let from_pkg_config = || {
        let package = pkg_config::probe(context, "amdhip64")?;
        usable(files::parent(package.link_paths.first()?), "pkg-config")
    };
    Ok(in_wheels()
        .or_else(|| roots.iter().find_map(|(via, root)| usable(root, via)))
        .or_else(from_pkg_config)
        .map(chosen))
}

fn wheel_roots(context: &Context, libtorch: Option<&Libtorch>) -> Vec<PathBuf> {
    let mut sites = python::active_sites(&context.env);
    if let Some(libtorch) = libtorch {
        sites.extend(libtorch.sites.iter().cloned());
    }
    sites
        .iter()
        .flat_map(|site| [site.join("_rocm_sdk_devel"), site.join("_rocm_sdk_core")])
        .filter(|root| root.is_dir())
        .collect()
}

/// Returns the roots to try after the wheels, each after the words for where it came from.
fn other_roots(context: &Context) -> Vec<(&'static str, PathBuf)> {
    let mut roots = python::active_environments(&context.env);
    for hipcc in context.tools.on_path("hipcc") {
        let hipcc = files::real(&hipcc);
        let mut root = files::parent(files::parent(&hipcc));
        if root.ends_with("hip") {
            root = files::parent(root);
        }
        roots.push(("PATH", root.to_owned()));
    }
    for pattern in ["opt/rocm", "opt/rocm-*"] {
        let defaults = context.machine.system_matches(pattern).into_iter();
        roots.extend(defaults.map(|root| ("the default folders", root)));
    }
    roots
}

/// Returns `None` if `root` has neither hipcc nor the HIP runtime.
fn read(context: &Context, root: &Path, found_via: &str) -> Option<Rocm> {
    let Machine { host, target, .. } = &*context.machine;
    let multiarch = format!("lib/{}", target.multiarch());
    let mut lib_dirs = files::matching_any(root, &["lib", "lib64", &multiarch, "bin"]);
    lib_dirs.retain(|dir| files::has_match(dir, "*amdhip64*"));
    let compilers = [&host.program("hipcc"), "hipcc.bat"].map(|name| root.join("bin").join(name));
    let hipcc = compilers.into_iter().find(|path| files::is_program(path));
    if hipcc.is_none() && lib_dirs.is_empty() {
        let root = root.display();
        let note = format!("rocm: no hipcc and no amdhip64 in {root} ({found_via})");
        context.journal.note(note);
        return None;
    }
    Some(Rocm {
        root: root.to_owned(),
        hipcc,
        lib_dirs,
        found_via: found_via.to_owned(),
    })
}

fn wrong_variable(name: &str, setting: &Setting, root: &Path) -> Finding {
    let what = format!("{setting}, which holds no ROCm");
    let fix =
        format!("set {name} to the folder that has ROCm's `bin` and `lib` in it, or unset it");
    Finding::fault(Code::ToolkitNotFound, what)
        .why(setting.expected(root.join("bin").join("hipcc").display()))
        .fix(fix)
}
