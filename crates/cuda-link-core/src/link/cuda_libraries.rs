//! Finds a CUDA library by its name, and the version of the copy that was found.

use std::path::{Path, PathBuf};

use semver::Version;

use super::driver_stub;
use super::locate::{LibraryFiles, installed_with, shared_in};
use crate::base::{Code, Finding, Os, Result, files, text};
use crate::binary::names::bare_name;
use crate::check;
use crate::context::{Context, Machine};
use crate::discover::cuda::layout::wheel_library_folders;
use crate::discover::cuda::parts::{self, Release};
use crate::discover::{Libtorch, Need, Toolkit, cuda, python, torch};
use crate::loader::{System, provider};

/// The libraries that are released apart from the toolkit, and the variables that name their folders.
pub const COMPANIONS: [(&str, &[&str]); 3] = [
    ("cudnn", &["CUDNN_PATH", "CUDNN_HOME"]),
    ("nccl", &["NCCL_HOME"]),
    ("cutensor", &["CUTENSOR_PATH"]),
];

/// A CUDA library from where libtorch has its own, or else from the toolkit.
pub fn find(
    context: &Context,
    libtorch: Option<&Libtorch>,
    beside: &[PathBuf],
    name: &str,
) -> Result<LibraryFiles> {
    match files_in(&context.machine, name, beside, &import_folders(beside)) {
        Some(found) => Ok(found),
        None => in_toolkit(context, &toolkit_for(context, libtorch)?, beside, name),
    }
}

/// A CUDA library from the folders `beside`, or else from this toolkit.
pub(super) fn in_toolkit(
    context: &Context,
    toolkit: &Toolkit,
    beside: &[PathBuf],
    name: &str,
) -> Result<LibraryFiles> {
    let machine = &context.machine;
    let shared_dirs = [beside, &folders(context, toolkit, name)].concat();
    let link_dirs = [toolkit.lib_dirs.clone(), import_folders(&shared_dirs)].concat();
    let stub = || {
        (name == "cuda" && machine.target.os == Os::Linux)
            .then(|| driver_stub::make(machine, toolkit))?
    };
    files_in(machine, name, &shared_dirs, &link_dirs)
        .or_else(stub)
        .ok_or_else(|| {
            absent(
                toolkit,
                name,
                &[shared_dirs, toolkit.lib_dirs.clone()].concat(),
            )
        })
}

/// The toolkit whose libraries may join libtorch's.
pub(super) fn toolkit_for(context: &Context, libtorch: Option<&Libtorch>) -> Result<Toolkit> {
    // A libtorch that is not linked steers this search too, as it does the one for a compiler.
    let hint = libtorch.cloned().or_else(|| torch::search::hint(context));
    let toolkit = cuda::search::find(context, Need::Libraries, hint.as_ref())?;
    libtorch
        .map(|libtorch| check::toolkit::same_major(&toolkit, libtorch))
        .transpose()?;
    Ok(toolkit)
}

/// Where `name` is sought, in order.
pub fn folders(context: &Context, toolkit: &Toolkit, name: &str) -> Vec<PathBuf> {
    let Context { env, machine, .. } = context;
    let mut dirs = toolkit.shared_folders(&machine.target).to_vec();
    dirs.extend(
        toolkit
            .site_packages()
            .iter()
            .flat_map(|site| wheel_library_folders(machine, site)),
    );
    let Some((companion, variables)) = COMPANIONS.iter().find(|(own, _)| name.starts_with(own))
    else {
        return dirs;
    };

    let below = |root: PathBuf| ["lib", "lib64", "bin"].map(|dir| root.join(dir));
    let mut named: Vec<_> = variables
        .iter()
        .filter_map(|own| env.folder(own))
        .flat_map(below)
        .collect();
    named.append(&mut dirs);
    let active = python::active_environments(env)
        .into_iter()
        .flat_map(|(_, prefix)| python::site_packages(&prefix));
    for site in toolkit
        .site_packages()
        .map(Path::to_owned)
        .into_iter()
        .chain(active)
    {
        named.extend(
            [site.join("nvidia").join(companion), site.join(companion)]
                .into_iter()
                .flat_map(below),
        );
    }
    let in_system = [
        &format!("usr/lib/{}", machine.target.multiarch()),
        "usr/lib64",
        "usr/lib",
    ];
    named.extend(in_system.iter().flat_map(|dir| machine.system_matches(dir)));
    named.retain(|dir| dir.is_dir());
    named
}

/// On Windows the import libraries are in `lib` or `lib/x64`, one or two folders above the DLLs.
fn import_folders(shared_dirs: &[PathBuf]) -> Vec<PathBuf> {
    let above = shared_dirs.iter().flat_map(|dir| dir.ancestors().take(3));
    above
        .flat_map(|dir| [dir.join("lib").join("x64"), dir.join("lib")])
        .collect()
}

fn files_in(
    machine: &Machine,
    name: &str,
    shared_dirs: &[PathBuf],
    link_dirs: &[PathBuf],
) -> Option<LibraryFiles> {
    let target = &machine.target;
    let shared = if provider::is_driver(name) {
        None
    } else {
        Some(shared_in(target, shared_dirs, name)?)
    };
    let link = if target.os == Os::Windows {
        link_dirs
            .iter()
            .map(|dir| dir.join(target.link_library(name)))
            .find(|path| path.is_file())?
    } else if let Some(shared) = &shared {
        shared.clone()
    } else {
        let stubs: Vec<_> = link_dirs.iter().map(|dir| dir.join("stubs")).collect();
        let installed = System::new(machine, target).candidates(&format!("lib{name}.so.1"));
        shared_in(target, &stubs, name)
            .or_else(|| installed.into_iter().find(|path| path.is_file()))?
    };
    Some(LibraryFiles {
        shared,
        link,
        made: None,
    })
}

fn absent(toolkit: &Toolkit, name: &str, sought: &[PathBuf]) -> Finding {
    let archive = format!("*{}_static.*", glob::Pattern::escape(name));
    let fix = if toolkit
        .lib_dirs
        .iter()
        .any(|dir| !files::matching(dir, &archive).is_empty())
    {
        format!("only its static form is there: ask for that with `cuda_lib_static(\"{name}\")`")
    } else if let Some(part) = parts::with_library(name) {
        format!(
            "install {} with {}",
            part.title,
            Release::of(toolkit).commands(part)
        )
    } else {
        "check the library's name, or install that part of the toolkit".to_owned()
    };
    Finding::fault(
        Code::MissingLibrary,
        format!(
            "the CUDA library \"{name}\" is not in {}",
            toolkit.summary()
        ),
    )
    .why(format!(
        "it was sought in {}",
        text::join_paths(&files::unique(sought.to_vec()))
    ))
    .fix(fix)
}

/// The version of the copy that `cuda_lib` would link, from the header that was installed with it.
pub fn version(context: &Context, toolkit: &Toolkit, name: &str) -> Result<Version> {
    let Context {
        machine, journal, ..
    } = context;
    let name = bare_name(name);
    let beside = torch::search::hint(context).map(|libtorch| installed_with(machine, &libtorch));
    let dirs = [beside.unwrap_or_default(), folders(context, toolkit, name)].concat();
    let library =
        shared_in(&machine.target, &dirs, name).ok_or_else(|| absent(toolkit, name, &dirs))?;
    journal.watch(&library);

    let (stem, header_dirs) = (
        glob::Pattern::escape(name),
        header_folders(machine, &library),
    );
    for pattern in [
        format!("{stem}_version*.h"),
        format!("{stem}.h"),
        format!("{stem}_api.h"),
    ] {
        for header in header_dirs
            .iter()
            .flat_map(|dir| files::matching(dir, &pattern))
        {
            if let Some(version) = version_in(&header, name) {
                journal.watch(header);
                return Ok(version);
            }
        }
    }
    // A runtime package has no header, and often the whole version in its file's name.
    let real_name = files::name(&files::real(&library));
    let in_name = real_name
        .split_once(".so.")
        .filter(|(_, version)| version.contains('.'));
    in_name
        .and_then(|(_, version)| text::version(version))
        .ok_or_else(|| {
            Finding::fault(
                Code::MissingLibrary,
                format!("nothing states the version of {}", library.display()),
            )
            .why(format!(
                "its header was sought in {}",
                text::join_paths(&header_dirs)
            ))
            .fix("install its development package")
        })
}

/// Where the headers that were installed with this library may be.
pub fn header_folders(machine: &Machine, library: &Path) -> Vec<PathBuf> {
    let (roots, multiarch) = (
        library.ancestors().skip(2).take(2),
        machine.target.multiarch(),
    );
    roots
        .flat_map(|root| [root.join("include"), root.join("include").join(&multiarch)])
        .collect()
}

fn version_in(header: &Path, name: &str) -> Option<Version> {
    let (header, name) = (files::read_text(header).ok()?, name.to_ascii_uppercase());
    let part = |part: &str| {
        ["", "VER_"]
            .iter()
            .find_map(|ver| text::defined_number(&header, &format!("{name}_{ver}{part}")))
    };
    Some(Version::new(
        part("MAJOR")?,
        part("MINOR")?,
        part("PATCH").or_else(|| part("PATCHLEVEL")).unwrap_or(0),
    ))
}
