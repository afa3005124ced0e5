//! Finds library files by name, and lists the folders that libtorch's dependencies may be in.

use std::path::{Path, PathBuf};

use crate::base::{Code, Finding, Os, Result, Target, files, text};
use crate::binary::names::{bare_name, short_name};
use crate::context::{Context, Machine};
use crate::discover::cuda::layout::wheel_library_folders;
use crate::discover::{Backend, Libtorch, Need, cuda, python, rocm};
use crate::package::cargo_layout::is_profile_dir;

/// A library's two files. They differ on Windows, and for the driver.
#[derive(Clone, Debug)]
pub struct LibraryFiles {
    /// The file that the loader opens. `None` for the driver, since each machine has its own.
    pub shared: Option<PathBuf>,
    /// The file that the linker opens.
    pub link: PathBuf,
    /// The contents of `link`, if that is a stub which has yet to be written.
    pub made: Option<Vec<u8>>,
}

impl LibraryFiles {
    /// A library that the linker and the loader open by the same path.
    pub fn one(path: PathBuf) -> LibraryFiles {
        LibraryFiles {
            shared: Some(path.clone()),
            link: path,
            made: None,
        }
    }

    pub fn of_libtorch(libtorch: &Libtorch, target: &Target, name: &str) -> LibraryFiles {
        LibraryFiles {
            shared: Some(libtorch.shared_library(target, name)),
            link: libtorch.lib_dir.join(target.link_library(name)),
            made: None,
        }
    }
}

/// Returns the folders of libtorch's libraries, and of those that were installed with it.
pub fn installed_with(machine: &Machine, libtorch: &Libtorch) -> Vec<PathBuf> {
    let mut dirs = vec![libtorch.runtime_dir.clone()];
    // conda fills torch/lib with symlinks into the environment's lib.
    let torch_cpu = libtorch.shared_library(&machine.target, "torch_cpu");
    if torch_cpu.is_symlink() {
        dirs.push(files::parent(&files::real(&torch_cpu)).to_owned());
    }
    for site in &libtorch.sites {
        dirs.extend(wheel_library_folders(machine, site));
    }
    // Only on Windows does a wheel need its environment's libraries. Elsewhere an old libstdc++
    // among them would break the link.
    if machine.target.os == Os::Windows
        && let Some(prefix) = libtorch.environment()
    {
        dirs.extend(environment_folders(machine, &prefix));
    }
    dirs
}

fn environment_folders(machine: &Machine, prefix: &Path) -> Vec<PathBuf> {
    match machine.target.os {
        Os::Windows => files::matching_any(prefix, &["Library/bin/x64", "Library/bin", "bin"]),
        _ => files::matching(prefix, "lib"),
    }
}

/// Returns the other folders that a dependency may be in: `sys.path`, the environments, the toolkit
/// and the loader's variable. Reading those makes the build depend on more variables, so this is
/// called only if a library is missing.
///
/// Having no toolkit is fine, but a variable that names a wrong one may be why the library is
/// missing. That fault is added to `findings`.
pub(super) fn fallback_dirs(
    context: &Context,
    libtorch: Option<&Libtorch>,
    findings: &mut Vec<Finding>,
) -> Vec<PathBuf> {
    let Context { env, machine, .. } = context;
    let mut sites = libtorch.map_or(Vec::new(), |libtorch| libtorch.sites.clone());
    sites.extend(python::active_sites(env));
    let with_pth = sites.iter().flat_map(|site| python::with_pth_folders(site));
    let mut dirs = Vec::new();
    for site in with_pth.chain(env.folders("PYTHONPATH")) {
        dirs.extend(wheel_library_folders(machine, &site));
    }
    if let Some(prefix) = libtorch.and_then(Libtorch::environment) {
        dirs.extend(environment_folders(machine, &prefix));
    }
    for (_, prefix) in python::active_environments(env) {
        dirs.extend(environment_folders(machine, &prefix));
    }
    match toolkit_dirs(context, libtorch) {
        Ok(found) => dirs.extend(found.unwrap_or_default()),
        Err(fault) => findings.push(fault),
    }
    for name in ["CUDNN_PATH", "CUDNN_HOME", "NCCL_HOME"] {
        if let Some(root) = env.folder(name) {
            dirs.extend(["lib", "lib64", "bin"].map(|dir| root.join(dir)));
        }
    }
    if machine.is_native() {
        // Cargo adds its output folders, where DLLs that an earlier build staged would pass for
        // installed ones.
        let is_output = |dir: &PathBuf| dir.ancestors().take(2).any(is_profile_dir);
        let listed = env.folders(machine.target.library_path_variable());
        dirs.extend(listed.into_iter().filter(|dir| !is_output(dir)));
    }
    dirs
}

/// Returns the library folders of the CUDA toolkit or ROCm that goes with libtorch's backend.
fn toolkit_dirs(context: &Context, libtorch: Option<&Libtorch>) -> Result<Option<Vec<PathBuf>>> {
    Ok(match libtorch.map(|libtorch| libtorch.backend) {
        Some(Backend::Cuda) => cuda::search::search(context, Need::Libraries, libtorch)?
            .map(|toolkit| toolkit.shared_folders(&context.machine.target).to_vec()),
        Some(Backend::Hip) => rocm::search(context, false, libtorch)?.map(|rocm| rocm.lib_dirs),
        _ => None,
    })
}

/// Finds the shared library `name` in the first of `dirs` that has it, with or without a version in
/// its file name.
pub fn shared_in(target: &Target, dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
    let escaped = glob::Pattern::escape(name);
    let pattern = match target.os {
        Os::Windows => format!("{escaped}*.dll"),
        Os::Apple => format!("lib{escaped}.*dylib"),
        Os::Linux | Os::Other => format!("lib{escaped}.so*"),
    };
    dirs.iter().find_map(|dir| {
        let mut found = files::matching(dir, &pattern);
        found.retain(|path| {
            let file = files::name(path);
            short_name(&file).eq_ignore_ascii_case(name) || file == target.shared_library(name)
        });
        // The shortest name is the symlink that the package points at its current version.
        found.into_iter().min_by_key(|path| files::name(path).len())
    })
}

/// Finds the library that a `keep` setting names: by its path, as a library beside libtorch, or as
/// a Python package beside torch.
pub(super) fn to_keep(
    machine: &Machine,
    libtorch: Option<&Libtorch>,
    name: &Path,
) -> Result<LibraryFiles> {
    let is_windows = machine.target.os == Os::Windows;
    let text = name.to_string_lossy();
    let path = machine.path(name);
    let mut dirs = Vec::new();
    let mut found = None;
    if name.components().count() > 1 || path.is_file() {
        dirs.push(files::parent(&path).to_owned());
        found = path.is_file().then_some(path);
    } else if let Some(libtorch) = libtorch {
        let packages = Vec::from_iter(libtorch.sites.iter().map(|site| site.join(name)));
        dirs = installed_with(machine, libtorch);
        for package in &packages {
            dirs.extend([package.clone(), package.join("lib")]);
        }
        let pattern = if is_windows { "_C*.pyd" } else { "_C*.so" };
        let mut extensions = packages
            .iter()
            .flat_map(|dir| files::matching(dir, pattern));
        found = shared_in(&machine.target, &dirs, bare_name(&text)).or_else(|| extensions.next());
    }
    match found {
        Some(dll) if is_windows => with_import_library(dll),
        Some(shared) => Ok(LibraryFiles::one(shared)),
        None => {
            let what = format!("the library to keep, \"{text}\", was not found");
            Err(Finding::fault(Code::MissingLibrary, what)
                .why(format!("it was sought in {}", text::join_paths(&dirs)))
                .fix("install it beside torch, or give `keep` the path of its shared library"))
        }
    }
}

fn with_import_library(dll: PathBuf) -> Result<LibraryFiles> {
    let name = files::name(&dll.with_extension("lib"));
    let folder = files::parent(&dll);
    let dirs = [folder.to_owned(), files::parent(folder).join("lib")];
    let Some(link) = files::find_in(&dirs, &name) else {
        let what = format!("{} cannot be kept: it has no import library", dll.display());
        return Err(Finding::fault(Code::MissingLibrary, what)
            .why(format!("{name} was sought in {}", text::join_paths(&dirs)))
            .fix("use a C++ build of the library, which has one, or open the DLL at run time"));
    };
    Ok(LibraryFiles {
        link,
        shared: Some(dll),
        made: None,
    })
}
