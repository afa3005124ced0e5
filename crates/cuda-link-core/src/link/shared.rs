//! From a selection of shared libraries to the plan that links them and lets the program find them.

use std::path::{Path, PathBuf};

use super::deployment::{Audience, Deployment, Place};
use super::platform::{self, Inputs, Library, Role};
use super::request::Request;
use super::selection::{Selection, Wanted};
use super::{anchors, apple_stubs, archives, wheel};
use crate::base::{Os, Result, files};
use crate::binary::names;
use crate::context::Context;
use crate::discover::cuda::named::ROOT_VARIABLES;
use crate::discover::cuda::view_mark;
use crate::discover::torch::search::PROJECT_LINK;
use crate::loader::{Closure, Loaded, Route, System, first_use, provider};
use crate::package::{Linker, cargo_layout};
use crate::plan::{Directive, Plan, Record, path_text};

/// Set once for each folder that libraries were linked from. `bundle` reads it from cargo's messages.
pub const LINKED_FROM: &str = "__CUDA_LINK_LINKED_FROM";

pub fn plan(
    context: &Context,
    system: &System,
    request: &Request,
    selection: &Selection,
) -> Result<Plan> {
    let (deployment, closure) = (selection.deployment, &selection.closure);
    let linker = cargo_layout::linker(&context.env);
    let mut libraries = libraries(selection, system, linker);
    anchors::choose(
        &context.journal,
        &mut libraries,
        system.target.os,
        deployment,
    )?;
    let mut run_dirs = run_dirs(closure);
    if !request.choices.cuda_libs.is_empty() {
        run_dirs.extend(plain_names(context, &libraries));
    }
    let mut plan = archives::plan(context, system, &selection.archives)?;
    let mut is_pinned = deployment.has_pins();
    if system.target.os == Os::Apple {
        plan.append(apple_stubs::plan(
            &context.machine,
            &request.package,
            deployment,
            closure,
        )?);
        is_pinned = apple_stubs::pins(deployment, &request.package);
    }
    let made = |Wanted { files, .. }: &Wanted| Some((files.link.clone(), files.made.clone()?));
    plan.files.extend(selection.wanted.iter().filter_map(made));
    let has_libtorch = libraries.iter().any(|library| library.role == Role::Core);
    let is_wheel = deployment.is_wheel();
    plan.append(platform::plan(&Inputs {
        wheel_dirs: if is_wheel {
            wheel::folders(&context.machine, &libraries)
        } else {
            Vec::new()
        },
        neighbours: if deployment.pins_only_programs(has_libtorch) {
            neighbours(closure)
        } else {
            Vec::new()
        },
        target: system.target.clone(),
        libraries,
        left_out: selection.left_out.clone(),
        deployment,
        run_dirs,
        has_cdylib: request.package.has_cdylib,
        linker,
        elf_flags: closure
            .loaded
            .first()
            .map_or(0, |library| library.binary.elf_flags),
        work_dir: context.machine.work_dir()?,
    })?);
    let installed: Vec<_> = closure
        .installed()
        .map(|library| library.binary.path.clone())
        .collect();
    for folder in files::unique(
        closure
            .installed()
            .map(|library| library.folder().to_owned())
            .collect(),
    ) {
        if context.machine.host.os == Os::Linux {
            project_links(&folder).for_each(|link| context.journal.watch_entries(link));
        }
        plan.directives
            .push(Directive::Env(LINKED_FROM, path_text(&folder)?.to_owned()));
    }
    plan.record = record(deployment, is_pinned, &installed);
    if system.target.os == Os::Apple {
        plan.record.set(
            "deployment.undoes-pins",
            apple_stubs::undoes_pins(deployment, &request.package),
        );
    }
    if system.target.os == Os::Windows
        && request.choices.stage_dlls != Some(false)
        && !installed.is_empty()
    {
        plan.program_dirs = cargo_layout::program_dirs(context, &request.package)?;
        plan.dlls = installed;
        plan.data = closure
            .installed()
            .flat_map(first_use::data)
            .filter(|data| data.is_beside)
            .map(|data| data.path)
            .collect();
    }
    Ok(plan)
}

/// The dependencies that the program has to name itself, so that these copies load whatever the environment says.
fn helped(closure: &Closure) -> impl Iterator<Item = &Loaded> {
    let is_dependency =
        |library: &&Loaded| library.binary.os == Os::Linux && library.route != Route::Root;
    let needs_help =
        |library: &&Loaded| library.exposed || provider::is_compiler_runtime(&library.name);
    closure.installed().filter(is_dependency).filter(needs_help)
}

fn run_dirs(closure: &Closure) -> Vec<PathBuf> {
    let direct = closure
        .installed()
        .filter(|library| matches!(library.route, Route::Root | Route::Added));
    files::unique(
        direct
            .chain(helped(closure))
            .map(|library| without_project_links(library.folder()))
            .collect(),
    )
}

/// The links on the way to `dir` that belong to a project, as `init`'s does. They move with it, and may be pointed
/// elsewhere. Any other, such as `/usr/local/cuda`, is meant to outlast its target.
fn project_links(dir: &Path) -> impl Iterator<Item = &Path> {
    let is_in_project = |link: &Path| {
        link.ends_with(PROJECT_LINK)
            || link
                .ancestors()
                .skip(1)
                .any(|dir| dir.join("Cargo.toml").is_file())
    };
    dir.ancestors()
        .filter(move |step| step.is_symlink() && is_in_project(step))
}

/// The folder as a program is to record it.
fn without_project_links(dir: &Path) -> PathBuf {
    if project_links(dir).next().is_some() {
        files::real(dir)
    } else {
        dir.to_owned()
    }
}

/// Under `exec`, the view's folder of libraries, if the program's own have no name without a version. cudarc opens
/// that name first, which would else give it another toolkit's library, or for NCCL none.
fn plain_names(Context { env, machine, .. }: &Context, libraries: &[Library]) -> Option<PathBuf> {
    let named: Vec<_> = libraries
        .iter()
        .filter(|library| library.role == Role::Named)
        .collect();
    let is_in = |dir: &Path, own: &Library| {
        files::same(
            &dir.join(machine.target.shared_library(&own.name)),
            &own.link,
        )
    };
    if machine.target.os != Os::Linux
        || named
            .iter()
            .all(|library| is_in(files::parent(&library.link), library))
    {
        return None;
    }
    // Anyone could put libraries where a view among the temporary files once was.
    let views = machine.cache_dir(env)?.join(view_mark::VIEWS);
    let view = ROOT_VARIABLES
        .iter()
        .filter_map(|name| env.folder(name))
        .find(|root| root.starts_with(&views))?;
    Some(view.join("lib64")).filter(|dir| named.iter().all(|library| is_in(dir, library)))
}

/// The shared libraries in the closure's folders.
fn neighbours(closure: &Closure) -> Vec<String> {
    let folders = files::unique(closure.installed().map(Loaded::folder).collect());
    files::unique(
        folders
            .iter()
            .flat_map(|dir| files::matching(dir, "lib*.so*"))
            .map(|own| names::link_name(&own))
            .collect(),
    )
}

fn libraries(selection: &Selection, system: &System, linker: Linker) -> Vec<Library> {
    let mut libraries = Vec::new();
    for Wanted { name, files, role } in &selection.wanted {
        let loaded = files
            .shared
            .as_ref()
            .and_then(|path| selection.closure.get(&files::real(path).to_string_lossy()));
        libraries.push(library(system, name.clone(), &files.link, loaded, *role));
    }
    // With no rpath, naming a dependency would hide it from the library whose own search path leads to it.
    let mut further = Vec::from_iter(
        helped(&selection.closure).filter(|_| selection.deployment.place != Place::System),
    );
    // zig brings neither of these, which the C++ code of torch-sys and of kernels needs.
    for runtime in ["stdc++", "gomp"]
        .iter()
        .filter_map(|name| selection.closure.by_short_name(name))
    {
        if linker == Linker::Zig && further.iter().all(|known| known.name != runtime.name) {
            further.push(runtime);
        }
    }
    for loaded in further {
        let name = names::link_name(loaded.name.as_ref());
        libraries.push(library(
            system,
            name,
            &loaded.binary.path,
            Some(loaded),
            Role::Kept,
        ));
    }
    libraries
}

fn library(
    system: &System,
    name: String,
    link: &Path,
    loaded: Option<&Loaded>,
    role: Role,
) -> Library {
    let shared = loaded.map_or(link, |loaded| &loaded.binary.path);
    let own_name = loaded.and_then(|loaded| loaded.binary.own_name.clone());
    // The link to a library's current version outlives the versioned file, and `libcudart.so` is not what loads.
    let by_own_name = own_name
        .as_ref()
        .map(|name| shared.with_file_name(name))
        .filter(|own| files::same(own, shared));
    let shared = without_project_links(files::parent(shared)).join(
        by_own_name
            .as_deref()
            .unwrap_or(shared)
            .file_name()
            .unwrap_or_default(),
    );
    let in_system = system.is_default_folder(files::parent(link));
    Library {
        name,
        link: link.to_owned(),
        shared,
        own_name,
        anchor: None,
        role,
        in_system,
    }
}

fn record(deployment: Deployment, is_pinned: bool, libraries: &[PathBuf]) -> Record {
    let place = match deployment.place {
        Place::Installed { .. } => "installed",
        Place::Bundle => "bundle",
        Place::Wheel { .. } => "wheel",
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
    record.set("deployment.pinned", is_pinned);
    record.set("deployment.runpath", deployment.swappable);
    record.set_paths("libraries", libraries);
    record
}
