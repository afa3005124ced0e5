//! Finds the libraries that a program loads, at its start or later, and adds them to the bundle.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use cuda_link_compile::toolkit_dir::wrappers;
use cuda_link_core::base::{Code, Finding, Os, Severity, files, text};
use cuda_link_core::binary::{self, Binary, names};
use cuda_link_core::check;
use cuda_link_core::context::{Context, Machine};
use cuda_link_core::discover::torch::search;
use cuda_link_core::link::{cuda_libraries, locate};
use cuda_link_core::loader::{Closure, Loader, Missing, Provider, System, first_use};

use super::build::Built;
use super::contents::Contents;
use super::licences::{self, LICENCES_DIR};
use crate::doctor::{self, run_time};
use crate::owner::Owners;

/// A library, and one that it opens by name for some operations, from wherever the loader finds it.
const OPENED_BY_NAME: [(&str, &str); 8] = [
    ("cudnn", "cublasLt"),
    ("cudnn", "nvrtc"),
    ("cublasLt", "nvrtc"),
    ("cufft", "nvrtc"),
    ("cufft", "nvJitLink"),
    ("cusolver", "nvJitLink"),
    ("cusparse", "nvJitLink"),
    ("cusparseLt", "nvrtc"),
];
const CUDARC: &str = "cudarc";

/// Resolves the program's libraries from the folders that it was linked from. Fails if one that it
/// needs to start is missing, and adds to `warnings` for one that is opened later.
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
    let mut preferred = built.linked_from.clone();
    // Without `configure()`, only torch-sys's own search folder shows which libtorch was linked.
    if let Some(libtorch) = built
        .search_dirs
        .iter()
        .find_map(|dir| search::in_lib_dir(context, dir))
    {
        preferred.extend(locate::installed_with(&context.machine, &libtorch));
    }
    loader.search.preferred = system.usable(preferred);
    let mut other_dirs = built.search_dirs.clone();
    if let Some(view) = wrappers::in_use(&context.env) {
        other_dirs = [
            wrappers::run_dirs(&view),
            other_dirs,
            vec![view.join("lib64")],
        ]
        .concat();
    }
    loader.search.last_resort = system.usable(other_dirs);
    let opened_by_cudarc = run_time::opened_libraries(&program);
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

    let by_cudarc = opened_by_cudarc.into_iter().map(|name| (CUDARC, name));
    let mut lacking = Vec::new();
    for (opener, name) in by_cudarc.chain(OPENED_BY_NAME) {
        let loaded = |name: &str| closure.by_short_name(&name.to_ascii_lowercase());
        if loaded(name).is_some()
            || lacking.contains(&name)
            || (opener != CUDARC && loaded(opener).is_none())
        {
            continue;
        }
        let mut dirs = Vec::from_iter(loaded(opener).map(|library| library.folder().to_owned()));
        dirs.extend_from_slice(&built.linked_from);
        match find_cuda_library(context, &dirs, name) {
            Ok(library) => {
                roots.push(library);
                closure = loader.resolve_with_parts(&roots);
            }
            Err(fault) => {
                lacking.push(name);
                // The others do their usual work without it.
                let severity = if [CUDARC, "cudnn"].contains(&opener) {
                    Severity::Warning
                } else {
                    Severity::Note
                };
                let what =
                    format!("the bundle lacks {name}, which {opener} opens for some operations");
                warnings.push(
                    Finding::new(severity, Code::MissingLibrary, what)
                        .why(fault.what)
                        .fix(fault.fix),
                );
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
    let opened_by_cudarc = run_time::opened_libraries(&closure.loaded[0].binary);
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
        // cudarc asks for the name without a version first, and for NCCL it knows no other.
        let bare = names::bare_name(&name);
        if os == Os::Linux && opened_by_cudarc.contains(&bare) {
            contents
                .aliases
                .insert(lib_dir.join(format!("lib{bare}.so")), name.clone());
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

/// Says how a program that compiles kernels as it runs can get its headers. They are not added
/// unasked, since NVIDIA's licence lets only some of them be passed on.
pub(super) fn advise_on_headers(
    context: &Context,
    closure: &Closure,
    contents: &Contents,
) -> Option<Finding> {
    let mut finding = run_time::needs_headers(closure)?;
    let start = "start it with CUDA_PATH set to the bundle's folder";
    if contents.has_files_under("include".as_ref()) {
        finding.severity = Severity::Note;
        return Some(finding.fix(start));
    }
    let dir = run_time::header_dir(context).unwrap_or("TOOLKIT/include".into());
    let dir = text::shell_quote(&dir.to_string_lossy());
    Some(finding.fix(format!(
        "unless the other machine has a CUDA toolkit, add `--include {dir}`, and {start}"
    )))
}
