//! Turns a [`Selection`] into the plan that links its libraries and lets the program find them at
//! run time.

use std::path::PathBuf;

use super::deployment::{Consumers, Deployment, Place};
use super::platform::{self, Inputs};
use super::request::Request;
use super::selection::{Selection, Wanted};
use super::{apple_stubs, archives, keep_symbols, libraries, run_dirs, wheel};
use crate::base::{Os, Result, files};
use crate::context::Context;
use crate::loader::{Loaded, System, first_use};
use crate::package::{Linker, program_dirs};
use crate::plan::{Directive, Plan, Record, path_text};

/// A `rustc-env` variable that is set once for each folder that libraries were linked from.
/// `cargo cuda-link bundle` reads it from cargo's JSON messages.
pub const LINKED_FROM: &str = "__CUDA_LINK_LINKED_FROM";

/// A `rustc-env` variable that is set if the package's programs are to hold no folder of this
/// machine. The linker that `cargo cuda-link` wraps reads it.
pub const RELOCATABLE: &str = "__CUDA_LINK_RELOCATABLE";

pub(super) fn mark_if_relocatable(deployment: Deployment) -> Option<Directive> {
    (!deployment.is_in_place()).then(|| Directive::Env(RELOCATABLE, "1".to_owned()))
}

pub fn plan(
    context: &Context,
    system: &System,
    request: &Request,
    selection: &Selection,
) -> Result<Plan> {
    let (deployment, closure) = (selection.deployment, &selection.closure);
    let os = system.target.os;
    let (linker, work_dir) = (Linker::detect(&context.env), context.machine.work_dir()?);
    let inputs = platform_inputs(context, system, request, selection, linker, work_dir)?;
    let mut plan = archives::plan(context, system, &selection.archives)?;
    if os == Os::Apple {
        plan.append(apple_stubs::plan(&context.machine, deployment, closure)?);
    }
    for Wanted { files, .. } in &selection.wanted {
        if let Some(stub) = &files.made {
            plan.files.push((files.link.clone(), stub.clone()));
        }
    }
    plan.append(platform::plan(&inputs)?);
    plan.directives.extend(mark_if_relocatable(deployment));

    for folder in files::unique(closure.installed().map(Loaded::folder).collect()) {
        if context.machine.host.os == Os::Linux {
            // The program records where these symlinks lead, so it is relinked if they change.
            for link in run_dirs::project_links(folder) {
                context.journal.watch_entries(link);
            }
        }
        let folder = path_text(folder)?.to_owned();
        plan.directives.push(Directive::Env(LINKED_FROM, folder));
    }
    let installed = Vec::from_iter(closure.installed().map(|lib| lib.binary.path.clone()));
    plan.record = record(deployment, os, &installed);
    if os == Os::Windows && request.choices.stage_dlls != Some(false) && !installed.is_empty() {
        plan.program_dirs = program_dirs::find(context, &request.package)?;
        plan.dlls = installed;
        let data = closure.installed().flat_map(first_use::data);
        plan.data = Vec::from_iter(data.filter(|data| data.is_beside).map(|data| data.path));
    }
    Ok(plan)
}

/// Reads from the disk all that the platform's plan needs.
pub(super) fn platform_inputs(
    context: &Context,
    system: &System,
    request: &Request,
    selection: &Selection,
    linker: Linker,
    work_dir: PathBuf,
) -> Result<Inputs> {
    let (deployment, closure) = (selection.deployment, &selection.closure);
    let target = system.target.clone();
    let mut libraries = libraries::to_link(selection, system, linker);
    keep_symbols::choose(&context.journal, &mut libraries, target.os, deployment)?;
    let mut run_dirs = run_dirs::of_closure(closure);
    if !request.choices.cuda_libs.is_empty() {
        run_dirs.extend(run_dirs::with_unversioned_names(context, &libraries));
    }
    let mut inputs = Inputs {
        target,
        libraries,
        left_out: selection.left_out.clone(),
        deployment,
        run_dirs,
        wheel_dirs: Vec::new(),
        neighbours: Vec::new(),
        has_cdylib: request.package.has_cdylib,
        linker,
        elf_flags: closure.loaded.first().map_or(0, |lib| lib.binary.elf_flags),
        work_dir,
    };
    if deployment.is_wheel() {
        inputs.wheel_dirs = wheel::folders(&context.machine, &inputs.libraries);
    }
    if deployment.pinned {
        inputs.neighbours = libraries::neighbours(closure);
    }
    Ok(inputs)
}

fn record(deployment: Deployment, os: Os, libraries: &[PathBuf]) -> Record {
    let place = match deployment.place {
        Place::Installed => "installed",
        Place::Bundle => "bundle",
        Place::Wheel => "wheel",
        Place::System => "system",
    };
    let consumers = match deployment.consumers {
        Consumers::OwnTargets => "own-targets",
        Consumers::TorchUsers => "torch-users",
        Consumers::Dependents => "dependents",
    };
    let mut record = Record::default();
    record.set("deployment.place", place);
    record.set("deployment.audience", consumers);
    record.set("deployment.pinned", deployment.pinned);
    record.set("deployment.runpath", deployment.uses_runpath);
    if os == Os::Apple {
        record.set("deployment.undoes-pins", deployment.undoes_pins);
    }
    record.set_paths("libraries", libraries);
    record
}
