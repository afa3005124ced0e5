//! Finds the libraries that a user names, and the folders that libtorch's dependencies may be in.

use std::path::{Path, PathBuf};

use crate::base::{Code, Finding, Os, Result, Target, files, text};
use crate::binary::names::{bare_name, short_name};
use crate::context::{Context, Machine};
use crate::discover::cuda::layout::wheel_library_folders;
use crate::discover::{Backend, Libtorch, Need, cuda, python, rocm};
use crate::package::cargo_layout::is_profile_dir;

/// A library's files, which are one and the same outside Windows.
#[derive(Clone, Debug)]
pub struct LibraryFiles {
    /// What the loader opens. The driver has none here: each machine has its own.
    pub shared: Option<PathBuf>,
    /// What the linker opens.
    pub link: PathBuf,
    /// The contents of `link`, if it is ours to write.
    pub made: Option<Vec<u8>>,
}

impl LibraryFiles {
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

/// The folders of the libraries that libtorch was installed with.
pub fn installed_with(machine: &Machine, libtorch: &Libtorch) -> Vec<PathBuf> {
    let target = &machine.target;
    // conda fills torch/lib with links into the environment's own folder.
    let behind_links = libtorch.shared_library(target, "torch_cpu");
    let mut dirs = vec![libtorch.runtime_dir.clone()];
    dirs.extend(
        behind_links
            .is_symlink()
            .then(|| files::parent(&files::real(&behind_links)).to_owned()),
    );
    dirs.extend(
        libtorch
            .sites
            .iter()
            .flat_map(|site| wheel_library_folders(machine, site)),
    );
    // Elsewhere a wheel does not need its environment's libraries, and an old libstdc++ there would break the link.
    if let Some(prefix) = libtorch.environment().filter(|_| target.os == Os::Windows) {
        dirs.extend(environment_folders(machine, &prefix));
    }
    dirs
}

fn environment_folders(machine: &Machine, prefix: &Path) -> Vec<PathBuf> {
    let dirs: &[&str] = if machine.target.os == Os::Windows {
        &["Library/bin/x64", "Library/bin", "bin"]
    } else {
        &["lib"]
    };
    dirs.iter()
        .flat_map(|dir| files::matching(prefix, dir))
        .collect()
}

/// Where else a dependency may be: other `sys.path` folders, the toolkit, and the loader's variable.
/// Looking here makes the build depend on more variables, so it is done only for what is missing.
pub(super) fn further_afield(
    context: &Context,
    libtorch: Option<&Libtorch>,
) -> (Vec<PathBuf>, Option<Finding>) {
    let target = &context.machine.target;
    let environments = python::active_environments(&context.env);
    let mut sites: Vec<_> = libtorch
        .iter()
        .flat_map(|libtorch| libtorch.sites.clone())
        .collect();
    sites.extend(
        environments
            .iter()
            .flat_map(|(_, prefix)| python::site_packages(prefix)),
    );
    let sites = sites
        .iter()
        .flat_map(|site| python::with_pth_folders(site))
        .chain(context.env.folders("PYTHONPATH"));
    let mut dirs: Vec<_> = sites
        .flat_map(|site| wheel_library_folders(&context.machine, &site))
        .collect();
    let own = libtorch.and_then(Libtorch::environment);
    let prefixes = own
        .as_deref()
        .into_iter()
        .chain(environments.iter().map(|(_, prefix)| prefix.as_path()));
    dirs.extend(prefixes.flat_map(|prefix| environment_folders(&context.machine, prefix)));
    let from_toolkit = match libtorch.map(|libtorch| libtorch.backend) {
        Some(Backend::Cuda) => cuda::search::search(context, Need::Libraries, libtorch)
            .map(|found| found.map(|toolkit| toolkit.shared_folders(target).to_vec())),
        Some(Backend::Hip) => {
            rocm::search(context, false, libtorch).map(|found| found.map(|rocm| rocm.lib_dirs))
        }
        _ => Ok(None),
    };
    // Having no toolkit is fine here, but a variable that names a wrong one may be the whole cause.
    let fault = from_toolkit.as_ref().err().cloned();
    dirs.extend(from_toolkit.into_iter().flatten().flatten());
    for root in ["CUDNN_PATH", "CUDNN_HOME", "NCCL_HOME"]
        .iter()
        .filter_map(|name| context.env.folder(name))
    {
        dirs.extend(["lib", "lib64", "bin"].map(|dir| root.join(dir)));
    }
    if context.machine.is_native() {
        // Cargo adds its own output folders, where DLLs that an earlier build staged would pass for installed ones.
        let listed = context
            .env
            .folders(target.library_path_variable())
            .into_iter();
        dirs.extend(listed.filter(|dir| !dir.ancestors().take(2).any(is_profile_dir)));
    }
    (dirs, fault)
}

/// The shared library `name` in the first of `dirs` that has one, whatever version its file name carries.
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
            short_name(&files::name(path)).eq_ignore_ascii_case(name)
                || files::name(path) == target.shared_library(name)
        });
        // The shortest name is the link that the package itself points at its current version.
        found.into_iter().min_by_key(|path| files::name(path).len())
    })
}

/// The library that `keep` names: a path, a Python package beside torch, or a library beside libtorch.
pub(super) fn kept(
    machine: &Machine,
    libtorch: Option<&Libtorch>,
    name: &Path,
) -> Result<LibraryFiles> {
    let target = &machine.target;
    let text = name.to_string_lossy();
    let mut dirs = libtorch
        .map(|libtorch| installed_with(machine, libtorch))
        .unwrap_or_default();
    let found = if name.components().count() > 1 || machine.path(name).is_file() {
        dirs = vec![files::parent(&machine.path(name)).to_owned()];
        Some(machine.path(name)).filter(|path| path.is_file())
    } else {
        let packages: Vec<_> = libtorch
            .iter()
            .flat_map(|own| &own.sites)
            .map(|site| site.join(name))
            .collect();
        let extension = if target.os == Os::Windows {
            "_C*.pyd"
        } else {
            "_C*.so"
        };
        dirs.extend(
            packages
                .iter()
                .flat_map(|package| [package.clone(), package.join("lib")]),
        );
        let in_package = || {
            packages
                .iter()
                .flat_map(|package| files::matching(package, extension))
                .next()
        };
        shared_in(target, &dirs, bare_name(&text)).or_else(in_package)
    };
    let shared = found.ok_or_else(|| {
        Finding::fault(
            Code::MissingLibrary,
            format!("the library to keep, \"{text}\", was not found"),
        )
        .why(format!("it was sought in {}", text::join_paths(&dirs)))
        .fix("install it beside torch, or give `keep` the path of its shared library")
    })?;
    if target.os != Os::Windows {
        return Ok(LibraryFiles::one(shared));
    }
    let import_library = files::name(&shared.with_extension("lib"));
    let beside = [
        files::parent(&shared).to_owned(),
        files::parent(files::parent(&shared)).join("lib"),
    ];
    if let Some(link) = beside
        .iter()
        .map(|dir| dir.join(&import_library))
        .find(|path| path.is_file())
    {
        return Ok(LibraryFiles {
            link,
            shared: Some(shared),
            made: None,
        });
    }
    Err(Finding::fault(
        Code::MissingLibrary,
        format!(
            "{} cannot be kept: it has no import library",
            shared.display()
        ),
    )
    .why(format!(
        "{import_library} was sought in {}",
        text::join_paths(&beside)
    ))
    .fix("use a C++ build of the library, which has one, or open the DLL at run time"))
}
