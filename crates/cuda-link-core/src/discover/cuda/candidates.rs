//! The toolkits that can be found without being told. This only finds: search.rs ranks.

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

/// How much a toolkit's place says about what the user wants, from less to more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    /// It is merely on the machine.
    Installed,
    /// It is in the active environment, beside libtorch, or first on `PATH`.
    Active,
}

pub(super) struct Candidate {
    pub toolkit: Toolkit,
    pub standing: Standing,
}

/// Each place that may hold a toolkit, whether or not it does.
pub(super) fn all(context: &Context, libtorch: Option<&Libtorch>) -> Vec<Candidate> {
    let Context {
        env,
        machine,
        tools,
        ..
    } = context;
    let at = |root: &Path, via, standing| Candidate {
        toolkit: layout::read(machine, root, via),
        standing,
    };
    let mut found = Vec::new();
    for (via, prefix) in environments(context, libtorch) {
        let wheels = python::site_packages(&prefix)
            .into_iter()
            .flat_map(|site| layout::wheel_roots(&site));
        let roots = wheels
            .chain([prefix.join("Library"), prefix])
            .filter(|root| root.is_dir());
        found.extend(roots.map(|root| at(&root, via, Standing::Active)));
    }
    for root in libtorch
        .iter()
        .flat_map(|libtorch| &libtorch.sites)
        .flat_map(|site| layout::wheel_roots(site))
    {
        found.push(at(&root, "the wheels beside libtorch", Standing::Active));
    }
    for (position, nvcc) in tools.on_path("nvcc").iter().enumerate() {
        let toolkit = layout::around_nvcc(machine, nvcc, "PATH");
        // The Windows installer puts every toolkit on PATH, which is no more a choice than its CUDA_PATH.
        let is_installer_s = windows_installs(env, machine)
            .iter()
            .any(|root| files::same(root, &toolkit.root));
        let standing = if position == 0 && !is_installer_s {
            Standing::Active
        } else {
            Standing::Installed
        };
        found.push(Candidate { toolkit, standing });
    }
    found.extend(
        default_roots(env, machine)
            .into_iter()
            .map(|(via, root)| at(&root, via, Standing::Installed)),
    );
    found
}

/// The Python and conda environments in use, each with what led to it.
pub(super) fn environments(
    context: &Context,
    libtorch: Option<&Libtorch>,
) -> Vec<(&'static str, PathBuf)> {
    let mut environments = python::active_environments(&context.env);
    let of_libtorch = libtorch.and_then(Libtorch::environment);
    environments.extend(of_libtorch.map(|prefix| ("libtorch's environment", prefix)));
    let interpreter = python::interpreter(context).1;
    let on_path = interpreter
        .as_deref()
        .and_then(python::prefix_of_interpreter);
    environments.extend(on_path.map(|prefix| ("the Python on PATH", prefix.to_owned())));
    environments
}

pub(super) fn windows_installs(env: &Variables, machine: &Machine) -> Vec<PathBuf> {
    let programs = env
        .untracked("ProgramFiles")
        .map(PathBuf::from)
        .filter(|_| machine.sysroot.is_none());
    let programs = programs.unwrap_or_else(|| machine.system_path("/Program Files"));
    files::matching(&programs, "NVIDIA GPU Computing Toolkit/CUDA/v*")
}

fn default_roots(env: &Variables, machine: &Machine) -> Vec<(&'static str, PathBuf)> {
    let (variable, named, defaults) = if machine.target.os == Os::Windows {
        (
            "CUDA_PATH",
            Vec::from_iter(env.folder("CUDA_PATH")),
            windows_installs(env, machine),
        )
    } else {
        let in_sdk = env
            .folder("NVHPC_ROOT")
            .map(|root| files::matching(&root, "cuda/[0-9]*"))
            .unwrap_or_default();
        (
            "NVHPC_ROOT",
            in_sdk,
            DEFAULT_ROOTS
                .iter()
                .flat_map(|pattern| machine.system_matches(pattern))
                .collect(),
        )
    };
    let named = named.into_iter().map(|root| (variable, root));
    named
        .chain(
            defaults
                .into_iter()
                .map(|root| ("the default folders", root)),
        )
        .collect()
}

pub(super) fn from_pkg_config(context: &Context) -> Option<Toolkit> {
    let package = pkg_config::probe(context, "cudart")?;
    let is_root =
        |dir: &&Path| !dir.ends_with("targets") && !files::parent(dir).ends_with("targets");
    let root = package
        .link_paths
        .first()?
        .ancestors()
        .skip(1)
        .find(is_root)?;
    let mut toolkit = layout::read(&context.machine, root, "pkg-config");
    layout::add_folders(&mut toolkit, package.include_paths, package.link_paths);
    Some(toolkit)
}
