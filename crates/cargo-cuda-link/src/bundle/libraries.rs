//! The libraries that a program loads, at its start or later, and the files that those read.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use cuda_link_core::base::{Code, Finding, Os, Severity, files, text};
use cuda_link_core::binary::{self, Binary};
use cuda_link_core::check;
use cuda_link_core::context::Context;
use cuda_link_core::discover::torch::BACKENDS;
use cuda_link_core::link::cuda_libraries;
use cuda_link_core::loader::{Closure, Loaded, Loader, Missing, Provider, System, first_use};

use super::build::Built;
use super::contents::Contents;
use super::licences;
use crate::doctor;

pub(super) const LICENCES: &str = "licenses";

/// cuDNN opens these by name, from wherever the loader finds them.
const OPENED_BY_CUDNN: [&str; 2] = ["cublasLt", "nvrtc"];

/// From the folders that the program was linked from.
pub(super) fn resolve(
    context: &Context,
    system: &System,
    built: &Built,
    notes: &mut Vec<Finding>,
) -> Result<Closure> {
    let mut program = binary::read(&built.program, system.target.cpu)
        .map_err(Finding::reading(&built.program))?;
    if let Some(pinned) = program.needed.iter().find(|name| name.contains('/')) {
        bail!("the program needs {pinned} by its full path, which another machine will not have");
    }
    // Its own rpath leads into the target folder, where anything may lie.
    (program.rpath, program.runpath) = (Vec::new(), None);
    let mut loader = Loader::new(system);
    loader.search.preferred = system.usable(built.linked_from.clone());
    loader.search.last_resort = system.usable(built.search_dirs.clone());
    let mut roots = vec![program];
    let mut closure = loader.resolve_with_parts(&roots);
    let named = text::join_paths(&built.linked_from);
    let mut fix = |missing: &Missing| match doctor::naming_cuda_libraries(&closure, missing, &[]) {
        Some(advice) => advice,
        None => format!("call cuda_link::configure() in build.rs; the build named only {named}"),
    };
    if let Some(fault) = check::closure::loadable(&closure, system, Severity::Fault, &mut fix)
        .into_iter()
        .next()
    {
        return Err(fault.into());
    }
    for name in OPENED_BY_CUDNN {
        if closure.by_short_name("cudnn").is_none()
            || closure.by_short_name(&name.to_ascii_lowercase()).is_some()
        {
            continue;
        }
        match cuda_library(context, &built.linked_from, name) {
            Ok(library) => {
                roots.push(library);
                closure = loader.resolve_with_parts(&roots);
            }
            Err(fault) => {
                let what =
                    format!("the bundle lacks {name}, which cuDNN opens for some operations");
                notes.push(
                    Finding::warning(Code::MissingLibrary, what)
                        .why(fault.what)
                        .fix(fault.fix),
                );
            }
        }
    }
    Ok(closure)
}

fn cuda_library(context: &Context, beside: &[PathBuf], name: &str) -> Result<Binary, Finding> {
    let found = cuda_libraries::find(context, None, beside, name)?;
    let path = found.shared.unwrap_or(found.link);
    binary::read(&path, context.machine.target.cpu).map_err(Finding::reading(&path))
}

/// What is to be said of a program that has libtorch without a GPU backend, where nobody asked for that.
pub(super) fn without_backend(
    closure: &Closure,
    system: &System,
    requires_gpu: bool,
) -> Option<Finding> {
    let core = closure.by_short_name("torch_cpu")?;
    let name = files::name(&closure.loaded[0].binary.path);
    let mut backends = BACKENDS.iter().map(|(_, names)| names[0]);
    if backends
        .clone()
        .any(|backend| closure.by_short_name(backend).is_some())
    {
        return None;
    }
    if backends.any(|backend| {
        core.folder()
            .join(system.target.shared_library(backend))
            .exists()
    }) {
        let finding = Finding::fault(
            Code::BackendDropped,
            format!("{name} does not load its libtorch's GPU backend"),
        )
        .why("nothing calls into it, so the linker dropped it")
        .fix("call cuda_link::configure() in build.rs, or pass --no-gpu for a bundle without it");
        return Some(finding);
    }
    let severity = if requires_gpu {
        Severity::Fault
    } else {
        Severity::Warning
    };
    let finding = Finding::new(
        severity,
        Code::CpuBuild,
        format!("{name} will run only on the CPU"),
    )
    .why(format!(
        "the libtorch in {} has no GPU backend",
        core.folder().display()
    ))
    .fix("build against a GPU build of torch, or pass --no-gpu to say that this is meant");
    Some(finding)
}

/// Adds those that another machine may lack, with their data and licences. Returns the names of those with no licence.
pub(super) fn add(
    contents: &mut Contents,
    finder: &mut licences::Finder<'_>,
    closure: &Closure,
) -> Result<Vec<String>> {
    let os = closure.loaded[0].binary.os;
    let (lib, mut unlicensed) = (
        Path::new(if os == Os::Windows { "" } else { "lib" }),
        Vec::new(),
    );
    for library in closure
        .loaded
        .iter()
        .skip(1)
        .filter(|own| !matches!(own.provider, Provider::Os | Provider::Driver))
    {
        let name = files::name(library.name.as_ref());
        contents.add(lib.join(&name), &library.binary.path)?;
        for alias in library
            .aliases
            .iter()
            .filter(|alias| os == Os::Linux && **alias != name && !alias.contains('/'))
        {
            contents.aliases.insert(lib.join(alias), name.clone());
        }
        add_data(contents, lib, library)?;
        let licences = finder.for_library(&library.binary.path);
        unlicensed.extend(licences.is_empty().then_some(name));
        contents.files.extend(
            licences
                .into_iter()
                .map(|own| (Path::new(LICENCES).join(own.name), own.source)),
        );
    }
    // Another program may have named a file first by what is this one's alias.
    contents
        .aliases
        .retain(|alias, _| !contents.files.contains_key(alias));
    Ok(unlicensed)
}

fn add_data(contents: &mut Contents, lib: &Path, library: &Loaded) -> Result<()> {
    for data in first_use::data(library) {
        let place = if data.is_beside {
            lib
        } else {
            "share".as_ref()
        };
        contents.add_tree(&place.join(files::name(&data.path)), &data.path)?;
    }
    Ok(())
}
