//! Finds the libraries that a program loads, at its start or later, and adds them to the bundle.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use cuda_link_core::base::{Code, Finding, Os, Severity, files, text};
use cuda_link_core::binary::{self, Binary};
use cuda_link_core::check;
use cuda_link_core::context::{Context, Machine};
use cuda_link_core::link::cuda_libraries;
use cuda_link_core::loader::{Closure, Loader, Missing, Provider, System, first_use};

use super::build::Built;
use super::contents::Contents;
use super::licences::{self, LICENCES_DIR};
use crate::doctor;
use crate::owner::Owners;

/// cuDNN opens these by name, from wherever the loader finds them.
const OPENED_BY_CUDNN: [&str; 2] = ["cublasLt", "nvrtc"];

/// Resolves the program's libraries from the folders that it was linked from. Fails if one that it
/// needs to start is missing, and adds to `warnings` for one that only cuDNN opens.
pub(super) fn resolve(
    context: &Context,
    system: &System,
    built: &Built,
    warnings: &mut Vec<Finding>,
) -> Result<Closure> {
    let path = &built.program;
    let mut program = binary::read(path, system.target.cpu).map_err(Finding::reading(path))?;
    if let Some(library) = program.needed.iter().find(|name| name.contains('/')) {
        bail!("the program needs {library} by its full path, which another machine will not have");
    }
    // Ignore the program's rpath. It leads into the target folder, which may hold stale copies.
    program.rpath.clear();
    program.runpath = None;
    let mut loader = Loader::new(system);
    loader.search.preferred = system.usable(built.linked_from.clone());
    loader.search.last_resort = system.usable(built.search_dirs.clone());
    let mut roots = vec![program];
    let mut closure = loader.resolve_with_parts(&roots);

    let dirs = text::join_paths(&built.linked_from);
    let advice = format!("call cuda_link::configure() in build.rs; the build named only {dirs}");
    let mut fix = |missing: &Missing| {
        doctor::cuda_libs_advice(&closure, missing, &[]).unwrap_or(advice.clone())
    };
    let faults = check::closure::loadable(&closure, system, Severity::Fault, &mut fix);
    if let Some(fault) = faults.into_iter().next() {
        return Err(fault.into());
    }

    for name in OPENED_BY_CUDNN {
        let has = |name: &str| closure.by_short_name(name).is_some();
        if !has("cudnn") || has(&name.to_ascii_lowercase()) {
            continue;
        }
        match find_cuda_library(context, &built.linked_from, name) {
            Ok(library) => {
                roots.push(library);
                closure = loader.resolve_with_parts(&roots);
            }
            Err(fault) => {
                let what =
                    format!("the bundle lacks {name}, which cuDNN opens for some operations");
                let warning = Finding::warning(Code::MissingLibrary, what);
                warnings.push(warning.why(fault.what).fix(fault.fix));
            }
        }
    }
    Ok(closure)
}

fn find_cuda_library(context: &Context, dirs: &[PathBuf], name: &str) -> Result<Binary, Finding> {
    let found = cuda_libraries::find(context, None, dirs, name)?;
    let path = found.shared.unwrap_or(found.link);
    binary::read(&path, context.machine.target.cpu).map_err(Finding::reading(&path))
}

/// Adds the libraries that come with neither the system nor the driver, with their data and their
/// licences. Returns the names of the libraries that have no licence file.
pub(super) fn add(
    contents: &mut Contents,
    closure: &Closure,
    machine: &Machine,
    owners: &mut Owners<'_>,
) -> Result<Vec<String>> {
    let os = closure.loaded[0].binary.os;
    let lib_dir = Path::new(if os == Os::Windows { "" } else { "lib" });
    let mut unlicensed = Vec::new();
    for library in &closure.loaded[1..] {
        if matches!(library.provider, Provider::Os | Provider::Driver) {
            continue;
        }
        let name = files::name(library.name.as_ref());
        contents.add(lib_dir.join(&name), &library.binary.path)?;
        for alias in &library.aliases {
            if os == Os::Linux && *alias != name && !alias.contains('/') {
                contents.aliases.insert(lib_dir.join(alias), name.clone());
            }
        }
        for data in first_use::data(library) {
            let dir = if data.is_beside {
                lib_dir
            } else {
                Path::new("share")
            };
            contents.add_tree(&dir.join(files::name(&data.path)), &data.path)?;
        }
        let licences = licences::find(&library.binary.path, machine, owners);
        if licences.is_empty() {
            unlicensed.push(name);
        }
        for licence in licences {
            let name = Path::new(LICENCES_DIR).join(licence.name);
            contents.files.insert(name, licence.source);
        }
    }
    // One program's alias may be the name under which another program added the file.
    let Contents { files, aliases, .. } = contents;
    aliases.retain(|alias, _| !files.contains_key(alias));
    Ok(unlicensed)
}
