//! The ELF plan. One set of flags serves lld, bfd, gold and mold; docs/linking.md has the reasons.

use super::carrier::{Carrier, loader_text};
use super::inputs::{Anchor, Inputs, Library, Role};
use super::program_pins;
use super::scripts::Scripts;
use crate::base::{Result, digest, files};
use crate::link::deployment::{Audience, Place};
use crate::package::Linker;
use crate::plan::{Plan, path_text, refuse};

pub(super) fn plan(inputs: &Inputs) -> Result<Plan> {
    // Two calls in one script, and two libraries in one program, must not share a name.
    let id = digest::short(&(
        &inputs.work_dir,
        &inputs.libraries,
        inputs.deployment,
        &inputs.left_out,
    ));
    let mut scripts = Scripts::new(inputs.work_dir.join(&id), inputs.linker);
    let mut plan = Plan::default();
    for name in &inputs.left_out {
        scripts.add(name, &[])?;
    }
    // The first script for a name stays, so the carrier's come before those of `link`.
    if inputs.deployment.needs_carrier() {
        carry(inputs, &format!("cuda_link_{id}"), &mut scripts, &mut plan)?;
    }
    if inputs.deployment.audience != Audience::TorchUsers {
        for library in &inputs.libraries {
            link(inputs, library, &mut scripts, &mut plan)?;
        }
    }
    program_pins::spare_own_cdylib(inputs, &mut plan);
    rpath(inputs, &mut plan)?;
    // The scripts' folder has to be searched before any real library's.
    let mut whole = scripts.into_plan();
    whole.append(plan);
    Ok(whole)
}

/// Sends the carrier wherever link arguments cannot go, as a library called `name`.
fn carry(inputs: &Inputs, name: &str, scripts: &mut Scripts, plan: &mut Plan) -> Result<()> {
    let carrier = Carrier::new(inputs, &scripts.dir)?;
    let members = carrier.members();
    // Whoever names one of these first brings the carrier along, so its place on the command line does not matter.
    let brings_carrier = |library: &&Library| match inputs.deployment.audience {
        Audience::TorchUsers => library.role == Role::Core,
        // rustc names gcc_s in every link, also that of a program which never uses this library.
        Audience::Dependents | Audience::OwnTargets => {
            inputs.deployment.has_pins() && library.name != "gcc_s"
        }
    };
    for library in inputs.kept_libraries().filter(brings_carrier) {
        scripts.add(&library.name, &members)?;
    }
    if inputs.deployment.audience != Audience::TorchUsers {
        scripts.add(name, &members)?;
        plan.library(format!("dylib={name}"));
        // A wheel's rpath leads nowhere from the package's own programs, which do not get its link libraries.
        if inputs.deployment.is_wheel() {
            plan.linker_inputs(inputs.linker, &[&format!("-l{name}")]);
        }
    }
    plan.files.extend(carrier.made);
    Ok(())
}

/// Links one library, and keeps it in the package's own targets.
fn link(inputs: &Inputs, library: &Library, scripts: &mut Scripts, plan: &mut Plan) -> Result<()> {
    match library.role {
        Role::Core => library.link_by_name(plan),
        Role::Named | Role::Driver => {
            scripts.add(&library.name, &[&library.link])?;
            plan.library(format!("dylib={}", library.name));
        }
        // zig has no libgomp, which torch-sys names.
        Role::Kept if inputs.linker == Linker::Zig && library.name == "gomp" => {
            scripts.add("gomp", &[&library.link])?
        }
        Role::Kept => {}
    }
    if library.role == Role::Driver || (library.role == Role::Kept && inputs.deployment.is_wheel())
    {
        return Ok(());
    }
    let anchor = if let Some(Anchor::Own(symbol)) = &library.anchor {
        Some(symbol.as_str())
    } else {
        None
    };
    if library.own_name.is_some() {
        plan.keep_inputs(inputs.linker, &[path_text(&library.link)?], anchor);
    } else {
        // Without a SONAME the linker records the library as it was spelled, which must not be this machine's path.
        let folder = path_text(files::parent(&library.link))?;
        plan.keep_inputs(
            inputs.linker,
            &[
                &format!("-L{folder}"),
                &format!("-l:{}", files::name(&library.link)),
            ],
            anchor,
        );
    }
    Ok(())
}

fn rpath(inputs: &Inputs, plan: &mut Plan) -> Result<()> {
    let folders = match inputs.deployment.place {
        Place::Installed { .. } => inputs
            .run_dirs
            .iter()
            .map(|dir| loader_text(dir).map(String::from))
            .collect::<Result<_>>()?,
        Place::Bundle => vec!["$ORIGIN/lib".to_owned(), "$ORIGIN".to_owned()],
        Place::Wheel { .. } => inputs
            .wheel_dirs
            .iter()
            .map(|dir| format!("$ORIGIN/{dir}"))
            .collect(),
        Place::System => Vec::new(),
    };
    for folder in &folders {
        if folder.contains(':') {
            return Err(refuse(
                folder,
                "it has a colon in it, which separates the folders of an rpath",
            ));
        }
        plan.linker_args(inputs.linker, &["-rpath", folder]);
    }
    // LD_LIBRARY_PATH comes before DT_RUNPATH, and another libtorch there gives wrong results without an error.
    if !folders.is_empty() {
        let tags = if inputs.deployment.swappable {
            "--enable-new-dtags"
        } else {
            "--disable-new-dtags"
        };
        plan.linker_args(inputs.linker, &[tags]);
    }
    Ok(())
}
