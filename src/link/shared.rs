//! From a selection of shared libraries to the plan that links them and lets the program find them.

use std::path::{Path, PathBuf};

use super::deployment::{Audience, Deployment, Place};
use super::platform::{self, Inputs, Library, Role};
use super::request::Request;
use super::selection::{Selection, Wanted};
use super::{anchors, archives};
use crate::base::{Os, Result, files};
use crate::binary::names;
use crate::context::Context;
use crate::discover::cuda::named::ROOT_VARIABLES;
use crate::discover::cuda::view_mark;
use crate::loader::{Closure, Loaded, Route, System, provider};
use crate::package::cargo_layout;
use crate::plan::{Directive, Plan, Record, path_text};

/// Set once for each folder that libraries were linked from. `bundle` reads it from cargo's messages.
pub(crate) const LINKED_FROM: &str = "__CUDA_LINK_LINKED_FROM";

pub(crate) fn plan(context: &Context, system: &System, request: &Request, selection: &Selection) -> Result<Plan> {
    let (deployment, closure) = (request.deployment(), &selection.closure);
    let mut libraries = libraries(selection, system);
    anchors::choose(&context.journal, &mut libraries, system.target.os, deployment)?;
    let mut run_dirs = run_dirs(closure);
    if !request.choices.cuda_libs.is_empty() {
        run_dirs.extend(plain_names(context, &libraries));
    }
    let mut plan = archives::plan(context, system, &selection.archives)?;
    let made = |Wanted { files, .. }: &Wanted| Some((files.link.clone(), files.made.clone()?));
    plan.files.extend(selection.wanted.iter().filter_map(made));
    plan.append(platform::plan(&Inputs {
        target: system.target.clone(),
        libraries,
        left_out: selection.left_out.clone(),
        deployment,
        run_dirs,
        bare_linker: cargo_layout::has_bare_linker(&context.env),
        elf_flags: closure.loaded.first().map_or(0, |library| library.binary.elf_flags),
        work_dir: context.machine.work_dir()?,
    })?);
    let installed: Vec<_> = closure.installed().map(|library| library.binary.path.clone()).collect();
    for folder in files::unique(closure.installed().map(|library| library.folder().to_owned()).collect()) {
        plan.directives.push(Directive::Env(LINKED_FROM, path_text(&folder)?.to_owned()));
    }
    plan.record = record(deployment, &installed);
    if system.target.os == Os::Windows && request.choices.stage_dlls != Some(false) && !installed.is_empty() {
        plan.program_dirs = cargo_layout::program_dirs(context, &request.package)?;
        plan.dlls = installed;
    }
    Ok(plan)
}

/// The dependencies that the program has to name itself, so that these copies load whatever the environment says.
fn helped(closure: &Closure) -> impl Iterator<Item = &Loaded> {
    let is_dependency = |library: &&Loaded| library.binary.os == Os::Linux && library.route != Route::Root;
    let needs_help = |library: &&Loaded| library.exposed || provider::is_compiler_runtime(&library.name);
    closure.installed().filter(is_dependency).filter(needs_help)
}

fn run_dirs(closure: &Closure) -> Vec<PathBuf> {
    let direct = closure.installed().filter(|library| matches!(library.route, Route::Root | Route::Added));
    files::unique(direct.chain(helped(closure)).map(|library| library.folder().to_owned()).collect())
}

/// Under `exec`, the view's folder of libraries, if the program's own have no name without a version. cudarc opens
/// that name first, which would else give it another toolkit's library, or for NCCL none.
fn plain_names(Context { env, machine, .. }: &Context, libraries: &[Library]) -> Option<PathBuf> {
    let named: Vec<_> = libraries.iter().filter(|library| library.role == Role::Named).collect();
    let is_in = |dir: &Path, own: &Library| files::same(&dir.join(machine.target.shared_library(&own.name)), &own.link);
    if machine.target.os != Os::Linux || named.iter().all(|library| is_in(files::parent(&library.link), library)) {
        return None;
    }
    // Anyone could put libraries where a view among the temporary files once was.
    let views = machine.cache_dir(env)?.join(view_mark::VIEWS);
    let view = ROOT_VARIABLES.iter().filter_map(|name| env.folder(name)).find(|root| root.starts_with(&views))?;
    Some(view.join("lib64")).filter(|dir| named.iter().all(|library| is_in(dir, library)))
}

fn libraries(selection: &Selection, system: &System) -> Vec<Library> {
    let mut libraries = Vec::new();
    for Wanted { name, files, role } in &selection.wanted {
        let loaded = files.shared.as_ref().and_then(|path| selection.closure.get(&files::real(path).to_string_lossy()));
        libraries.push(library(system, name.clone(), &files.link, loaded, *role));
    }
    for loaded in helped(&selection.closure) {
        let name = names::link_name(loaded.name.as_ref());
        libraries.push(library(system, name, &loaded.binary.path, Some(loaded), Role::Kept));
    }
    libraries
}

fn library(system: &System, name: String, link: &Path, loaded: Option<&Loaded>, role: Role) -> Library {
    let shared = loaded.map_or(link, |loaded| &loaded.binary.path);
    let own_name = loaded.and_then(|loaded| loaded.binary.own_name.clone());
    // The link to a library's current version outlives the versioned file, and `libcudart.so` is not what loads.
    let by_own_name = own_name.as_ref().map(|name| shared.with_file_name(name)).filter(|own| files::same(own, shared));
    let (shared, in_system) = (by_own_name.unwrap_or(shared.to_owned()), system.is_default_folder(files::parent(link)));
    Library { name, link: link.to_owned(), shared, own_name, anchor: None, role, in_system }
}

fn record(deployment: Deployment, libraries: &[PathBuf]) -> Record {
    let place = match deployment.place {
        Place::Installed { .. } => "installed",
        Place::Bundle => "bundle",
        Place::System => "system",
    };
    let audience = match deployment.audience {
        Audience::OwnTargets => "own-targets",
        Audience::TorchUsers => "torch-users",
        Audience::Dependents => "dependents",
    };
    let mut record = Record::default();
    record.set("deployment.place", place);
    record.set("deployment.audience", audience);
    record.set("deployment.pinned", deployment.is_pinned());
    record.set("deployment.runpath", deployment.swappable);
    record.set_paths("libraries", libraries);
    record
}
