//! Lists the places that may hold a toolkit when no variable names one. search.rs ranks them.

use std::path::{Path, PathBuf};

use super::layout;
use super::toolkit::Toolkit;
use crate::base::{Os, files};
use crate::context::{Context, Machine, Variables};
use crate::discover::torch::Libtorch;
use crate::discover::{pkg_config, python};

const DEFAULT_ROOTS: &[&str] = &[
    "usr/local/cuda",
    "usr/local/cuda-*",
    "opt/cuda",
    "opt/cuda-*",
    "usr",
    "usr/lib/cuda",
    "opt/nvidia/hpc_sdk/*/*/cuda/[0-9]*",
];

/// How strongly a toolkit's place suggests that the user wants it, from weak to strong.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    /// The toolkit is merely on the machine.
    Installed,
    /// The toolkit is in the active environment, beside libtorch, or first on `PATH`.
    Active,
}

pub(super) struct Candidate {
    pub toolkit: Toolkit,
    pub standing: Standing,
}

/// Returns a candidate for each place, even if the place holds nothing.
pub(super) fn all(context: &Context, libtorch: Option<&Libtorch>) -> Vec<Candidate> {
    let Context { env, machine, .. } = context;
    let at = |root: &Path, via, standing| Candidate {
        toolkit: layout::read(machine, root, via),
        standing,
    };
    let mut found = Vec::new();
    for (via, prefix) in environments(context, libtorch) {
        let sites = python::site_packages(&prefix);
        let mut roots = Vec::from_iter(sites.iter().flat_map(|site| layout::wheel_roots(site)));
        roots.extend([prefix.join("Library"), prefix]);
        roots.retain(|root| root.is_dir());
        found.extend(roots.iter().map(|root| at(root, via, Standing::Active)));
    }
    for site in libtorch.iter().flat_map(|libtorch| &libtorch.sites) {
        for root in layout::wheel_roots(site) {
            found.push(at(&root, "the wheels beside libtorch", Standing::Active));
        }
    }
    for (position, nvcc) in context.tools.on_path("nvcc").iter().enumerate() {
        let toolkit = layout::around_nvcc(machine, nvcc, "PATH");
        // The Windows installer puts every toolkit on PATH, so that is not the user's choice.
        let installs = windows_installs(env, machine);
        let is_from_installer = installs.iter().any(|root| files::same(root, &toolkit.root));
        let standing = if position == 0 && !is_from_installer {
            Standing::Active
        } else {
            Standing::Installed
        };
        found.push(Candidate { toolkit, standing });
    }
    for (via, root) in default_roots(env, machine) {
        found.push(at(&root, via, Standing::Installed));
    }
    found
}

/// Returns the Python and conda environments in use, each after the words for what led to it.
pub(super) fn environments(
    context: &Context,
    libtorch: Option<&Libtorch>,
) -> Vec<(&'static str, PathBuf)> {
    let mut environments = python::active_environments(&context.env);
    if let Some(prefix) = libtorch.and_then(Libtorch::environment) {
        environments.push(("libtorch's environment", prefix));
    }
    if let Some(interpreter) = python::interpreter(context)
        && let Some(prefix) = python::prefix_of_interpreter(&interpreter)
    {
        environments.push(("the Python on PATH", prefix.to_owned()));
    }
    environments
}

/// Returns the roots that NVIDIA's Windows installer has made, newest first.
pub(super) fn windows_installs(env: &Variables, machine: &Machine) -> Vec<PathBuf> {
    let programs = match env.untracked("ProgramFiles") {
        Some(dir) if machine.sysroot.is_none() => dir.into(),
        _ => machine.system_path("/Program Files"),
    };
    files::matching(&programs, "NVIDIA GPU Computing Toolkit/CUDA/v*")
}

fn default_roots(env: &Variables, machine: &Machine) -> Vec<(&'static str, PathBuf)> {
    let mut roots = Vec::new();
    let defaults = if machine.target.os == Os::Windows {
        roots.extend(env.folder("CUDA_PATH").map(|root| ("CUDA_PATH", root)));
        windows_installs(env, machine)
    } else {
        if let Some(sdk) = env.folder("NVHPC_ROOT") {
            let in_sdk = files::matching(&sdk, "cuda/[0-9]*").into_iter();
            roots.extend(in_sdk.map(|root| ("NVHPC_ROOT", root)));
        }
        files::matching_any(&machine.system_path("/"), DEFAULT_ROOTS)
    };
    for root in defaults {
        roots.push(("the default folders", root));
    }
    roots
}

pub(super) fn from_pkg_config(context: &Context) -> Option<Toolkit> {
    let package = pkg_config::probe(context, "cudart")?;
    // The library folder is ROOT/lib64 or ROOT/targets/NAME/lib.
    let is_root =
        |dir: &&Path| !dir.ends_with("targets") && !files::parent(dir).ends_with("targets");
    let lib_dir = package.link_paths.first()?;
    let root = lib_dir.ancestors().skip(1).find(is_root)?;
    let mut toolkit = layout::read(&context.machine, root, "pkg-config");
    layout::add_folders(&mut toolkit, package.include_paths, package.link_paths);
    Some(toolkit)
}
