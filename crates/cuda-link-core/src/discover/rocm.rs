//! Finds ROCm, for its compiler and its libraries.

use std::path::{Path, PathBuf};

use super::torch::Libtorch;
use super::{pkg_config, python};
use crate::base::{Code, Finding, Os, Result, files};
use crate::context::{Context, Journal, Machine};

#[derive(Clone, Debug)]
pub struct Rocm {
    pub root: PathBuf,
    pub hipcc: Option<PathBuf>,
    pub lib_dirs: Vec<PathBuf>,
    pub found_via: String,
}

fn read(machine: &Machine, journal: &Journal, root: &Path, found_via: &str) -> Option<Rocm> {
    let compilers = [machine.host.program("hipcc"), "hipcc.bat".to_owned()]
        .map(|name| root.join("bin").join(name));
    let folders = [
        "lib",
        "lib64",
        &format!("lib/{}", machine.target.multiarch()),
        "bin",
    ]
    .map(|dir| files::matching(root, dir));
    let mut lib_dirs = folders.concat();
    lib_dirs.retain(|dir| !files::matching(dir, "*amdhip64*").is_empty());
    let hipcc = compilers.into_iter().find(|path| files::is_program(path));
    if hipcc.is_none() && lib_dirs.is_empty() {
        journal.note(format!(
            "rocm: no hipcc and no amdhip64 in {} ({found_via})",
            root.display()
        ));
        return None;
    }
    Some(Rocm {
        root: root.to_owned(),
        hipcc,
        lib_dirs,
        found_via: found_via.to_owned(),
    })
}

/// Fails only for a variable that names something else.
pub fn search(
    context: &Context,
    needs_compiler: bool,
    libtorch: Option<&Libtorch>,
) -> Result<Option<Rocm>> {
    let Context {
        env,
        machine,
        tools,
        journal,
    } = context;
    let usable = |root: &Path, via: &str| {
        read(machine, journal, root, via).filter(|rocm| !needs_compiler || rocm.hipcc.is_some())
    };
    let chosen = |rocm: Rocm| {
        journal.note(format!(
            "rocm: chose {}, through {}",
            rocm.root.display(),
            rocm.found_via
        ));
        rocm
    };
    let environments = python::active_environments(env);
    let mut sites: Vec<_> = environments
        .iter()
        .flat_map(|(_, prefix)| python::site_packages(prefix))
        .collect();
    sites.extend(
        libtorch
            .into_iter()
            .flat_map(|libtorch| libtorch.sites.clone()),
    );
    let wheels = sites
        .iter()
        .flat_map(|site| ["_rocm_sdk_devel", "_rocm_sdk_core"].map(|name| site.join(name)));
    let mut roots: Vec<_> = wheels
        .filter(|root| root.is_dir())
        .map(|root| (root, "the ROCm wheels"))
        .collect();
    // AMD's Windows installer sets HIP_PATH for the whole machine, which says less than wheels do.
    let has_wheels = machine.host.os == Os::Windows
        && roots.iter().any(|(root, via)| usable(root, via).is_some());
    for name in ["ROCM_PATH", "ROCM_HOME"]
        .into_iter()
        .chain((!has_wheels).then_some("HIP_PATH"))
    {
        let Some(setting) = env.setting(name)? else {
            continue;
        };
        let root = machine.path(&setting.value);
        return usable(&root, name).map(chosen).map(Some).ok_or_else(|| {
            Finding::fault(
                Code::ToolkitNotFound,
                format!("{setting}, which holds no ROCm"),
            )
            .why(setting.expected(root.join("bin").join("hipcc").display()))
            .fix(format!(
                "set {name} to the folder that has ROCm's `bin` and `lib` in it, or unset it"
            ))
        });
    }
    roots.extend(
        environments
            .into_iter()
            .map(|(variable, prefix)| (prefix, variable)),
    );
    for hipcc in tools.on_path("hipcc") {
        let root = files::parent(files::parent(&files::real(&hipcc))).to_owned();
        roots.push((
            if root.ends_with("hip") {
                files::parent(&root).to_owned()
            } else {
                root
            },
            "PATH",
        ));
    }
    let defaults = ["opt/rocm", "opt/rocm-*"]
        .iter()
        .flat_map(|pattern| machine.system_matches(pattern));
    roots.extend(defaults.map(|root| (root, "the default folders")));
    let from_pkg_config = || {
        usable(
            files::parent(pkg_config::probe(context, "amdhip64")?.link_paths.first()?),
            "pkg-config",
        )
    };
    Ok(roots
        .iter()
        .find_map(|(root, via)| usable(root, via))
        .or_else(from_pkg_config)
        .map(chosen))
}

/// ROCm and its compiler.
pub fn find_compiler(context: &Context, libtorch: Option<&Libtorch>) -> Result<(PathBuf, Rocm)> {
    search(context, true, libtorch)?.and_then(|rocm| Some((rocm.hipcc.clone()?, rocm))).ok_or_else(|| {
        Finding::fault(Code::ToolkitNotFound, "no HIP compiler (hipcc) was found")
            .why("ROCM_PATH is not set, and no hipcc is in the active environment, on PATH or in /opt/rocm")
            .fix("install ROCm's HIP SDK, or set ROCM_PATH to it")
    })
}
