//! Plans an ELF link. One set of flags serves lld, bfd, gold and mold. docs/design/linking.md gives the
//! reason for each.

use std::path::PathBuf;

use super::dependent_files::DependentLinkFiles;
use super::inputs::{Inputs, Library, Role};
use super::pins::loader_text;
use super::program_pins;
use super::scripts::Scripts;
use crate::base::{Result, digest, files};
use crate::link::deployment::Consumers;
use crate::package::Linker;
use crate::plan::{Plan, path_text, refuse};

pub(super) fn plan(inputs: &Inputs) -> Result<Plan> {
    let (deployment, left_out) = (inputs.deployment, &inputs.left_out);
    // Two calls in one script, or two packages in one program, must not share a file name.
    let id = digest::short(&(&inputs.work_dir, &inputs.libraries, deployment, left_out));
    let mut scripts = Scripts::new(inputs.work_dir.join(&id), inputs.linker);
    let mut plan = Plan::default();
    // The first script for a name wins, so the order of these three steps matters.
    for name in left_out {
        scripts.add(name, &[])?;
    }
    if deployment.needs_dependent_files() {
        link_in_dependents(inputs, &format!("cuda_link_{id}"), &mut scripts, &mut plan)?;
    }
    if deployment.consumers != Consumers::TorchUsers {
        for library in &inputs.libraries {
            link(inputs, library, &mut scripts, &mut plan)?;
        }
    }
    program_pins::exempt_cdylib(inputs, &mut plan);
    add_rpath(inputs, &mut plan)?;
    // The scripts' folder has to be searched before any real library's.
    let mut whole = scripts.into_plan();
    whole.append(plan);
    Ok(whole)
}

/// Links the [`DependentLinkFiles`] as a library called `name`, which reaches the programs that
/// link arguments do not.
fn link_in_dependents(
    inputs: &Inputs,
    name: &str,
    scripts: &mut Scripts,
    plan: &mut Plan,
) -> Result<()> {
    let deployment = inputs.deployment;
    let files = DependentLinkFiles::new(inputs, &scripts.dir)?;
    let link_order = Vec::from_iter(files.link_order.iter().map(PathBuf::as_path));
    // The same script also stands in for the libraries themselves. The files then come in with the
    // first mention of any of them, wherever that is on the command line.
    for library in inputs.without_driver() {
        let stands_in = match deployment.consumers {
            Consumers::TorchUsers => library.role == Role::Core,
            // rustc names gcc_s in every link, even for a program that never uses this package.
            _ => deployment.pinned && library.name != "gcc_s",
        };
        if stands_in {
            scripts.add(&library.name, &link_order)?;
        }
    }
    if deployment.consumers != Consumers::TorchUsers {
        scripts.add(name, &link_order)?;
        plan.library(format!("dylib={name}"));
        // The package's programs get no link libraries, and a wheel's rpath does not work for them.
        if deployment.is_wheel() {
            plan.linker_inputs(inputs.linker, &[&format!("-l{name}")]);
        }
    }
    plan.files.extend(files.generated);
    Ok(())
}

/// Links one library, and makes the linker keep it in the package's own targets.
fn link(inputs: &Inputs, library: &Library, scripts: &mut Scripts, plan: &mut Plan) -> Result<()> {
    match library.role {
        Role::Core => library.link_by_name(plan),
        Role::Named | Role::Driver => {
            scripts.add(&library.name, &[&library.link])?;
            plan.library(format!("dylib={}", library.name));
        }
        // torch-sys names libgomp, which zig does not have.
        Role::ForceLinked if inputs.linker == Linker::Zig && library.name == "gomp" => {
            scripts.add("gomp", &[&library.link])?
        }
        Role::ForceLinked => {}
    }
    // An extension needs no backend, since `import torch` loads it.
    let is_loaded_by_torch = library.role == Role::ForceLinked && inputs.deployment.is_wheel();
    if library.role == Role::Driver || is_loaded_by_torch {
        return Ok(());
    }
    let symbol = library.exported_symbol();
    if library.soname.is_some() {
        plan.force_link(inputs.linker, &[path_text(&library.link)?], symbol);
    } else {
        // Without a SONAME the linker records the library as it is spelled, so avoid a full path.
        let folder = format!("-L{}", path_text(files::parent(&library.link))?);
        let file = format!("-l:{}", files::name(&library.link));
        plan.force_link(inputs.linker, &[&folder, &file], symbol);
    }
    Ok(())
}

fn add_rpath(inputs: &Inputs, plan: &mut Plan) -> Result<()> {
    let folders = inputs.rpath("$ORIGIN", loader_text)?;
    if folders.is_empty() {
        return Ok(());
    }
    for folder in &folders {
        if folder.contains(':') {
            let why = "it has a colon in it, which separates the folders of an rpath";
            return Err(refuse(folder, why));
        }
        plan.linker_args(inputs.linker, &["-rpath", folder]);
    }
    // The default is DT_RPATH. LD_LIBRARY_PATH takes precedence over DT_RUNPATH, and another
    // libtorch there gives wrong results without an error.
    let tags = if inputs.deployment.uses_runpath {
        "--enable-new-dtags"
    } else {
        "--disable-new-dtags"
    };
    plan.linker_args(inputs.linker, &[tags]);
    Ok(())
}
