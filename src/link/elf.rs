//! The ELF plan. One set of flags serves lld, bfd, gold and mold; docs/linking.md has the reasons.

use std::path::{Path, PathBuf};

use super::directive::{path_text, refuse};
use super::{Anchor, Inputs, Library, Plan, Reach, Role, elf_objects};
use crate::binary::system;
use crate::check::Result;
use crate::choices::Rpath;
use crate::lean::Gather;
use crate::{files, text};

pub(super) fn plan(inputs: &Inputs) -> Result<Plan> {
    let mut plan = Plan::default();
    // Two calls in one script, and two libraries in one program, must not share a name.
    let id = text::digest(&(&inputs.work_dir, &inputs.libraries, inputs.reach, &inputs.left_out));
    let dir = inputs.work_dir.join(&id);
    let held = inputs.libraries.iter().filter(|library| library.role != Role::Driver).gather();

    // Each is a library's plain name, and the files that the linker reads in its place.
    let mut scripts: Vec<(&str, Vec<PathBuf>)> =
        inputs.left_out.iter().map(|name| (name.as_str(), Vec::new())).gather();
    let carrier = format!("cuda_link_{id}");
    if inputs.reach != Reach::OwnTargets {
        let carried = carry(inputs, &held, &dir, &mut plan)?;
        // Whoever names one of these first brings the pins along, so their place on the command line does not matter.
        let stands_in = |library: &&&Library| match inputs.reach {
            Reach::Dependents { pinned } => pinned && library.name != "gcc_s",
            _ => library.role == Role::Core,
        };
        scripts.extend(held.iter().filter(stands_in).map(|library| (library.name.as_str(), carried.clone())));
        if inputs.reach != Reach::TorchUsers {
            plan.library(format!("dylib={carrier}"));
            scripts.push((&carrier, carried));
        }
    }
    for library in inputs.libraries.iter().filter(|_| inputs.reach != Reach::TorchUsers) {
        match library.role {
            Role::Core => plan.by_name(library),
            Role::Named | Role::Driver => {
                plan.library(format!("dylib={}", library.name));
                scripts.push((&library.name, vec![library.link.clone()]));
            }
            Role::Kept => {}
        }
        if library.role != Role::Driver {
            keep_in_own_targets(inputs, library, &mut plan)?;
        }
    }
    for (name, members) in scripts {
        // Cargo puts this folder on LD_LIBRARY_PATH, where the loader must not meet a script under a library's name.
        // A compiler's runtime is only ever loaded by a versioned name, and its archive may really be wanted.
        let extension = if system::is_compiler_runtime(name) { "so" } else { "a" };
        let path = dir.join(format!("lib{name}.{extension}"));
        if plan.files.iter().all(|(known, _)| *known != path) {
            plan.files.push((path, linker_script(&members)?.into_bytes()));
        }
    }
    if !plan.files.is_empty() {
        plan.directives.insert(0, super::Directive::Search(dir));
    }
    rpath(inputs, &mut plan)?;
    Ok(plan)
}

fn keep_in_own_targets(inputs: &Inputs, library: &Library, plan: &mut Plan) -> Result<()> {
    let path = path_text(&library.link)?;
    // Without a SONAME the linker records the library as it was spelled, which must not be this machine's path.
    let (search, by_name) =
        (format!("-L{}", path_text(files::parent(&library.link))?), format!("-l:{}", files::name(&library.link)));
    let named: &[&str] = if library.own_name.is_some() { &[path] } else { &[&search, &by_name] };
    plan.linker_args(inputs.bare_linker, &[&["--push-state", "--no-as-needed"], named, &["--pop-state"]].concat());
    // mold ignores the second mention of a library, so it also needs a reason to keep the first.
    if let Some(Anchor::Own(symbol)) = &library.anchor {
        plan.linker_args(inputs.bare_linker, &[&format!("--undefined={symbol}")]);
    }
    Ok(())
}

/// The files that keep the libraries in any program that links them: an object that uses one symbol of each,
/// then the stubs that say under which name each is recorded, then the libraries themselves.
fn carry(inputs: &Inputs, held: &[&Library], dir: &Path, plan: &mut Plan) -> Result<Vec<PathBuf>> {
    let (cpu, flags) = (inputs.target.cpu, inputs.elf_flags);
    let symbols = held.iter().filter_map(|library| library.anchor.as_ref().map(Anchor::symbol)).gather();
    let mut made = vec![(dir.join("anchors.o"), elf_objects::anchors(cpu, flags, &symbols))];
    let mut real = Vec::new();
    for (index, library) in held.iter().enumerate() {
        let pinned = inputs.reach == Reach::Dependents { pinned: true } && !library.in_system;
        let is_plain = !pinned && library.own_name.is_some() && matches!(library.anchor, Some(Anchor::Own(_)));
        let recorded = match &library.own_name {
            _ if pinned => loader_text(&library.shared)?.to_owned(),
            name => name.clone().unwrap_or_else(|| files::name(&library.shared)),
        };
        if let Some(anchor) = library.anchor.as_ref().filter(|_| !is_plain) {
            made.push((
                dir.join(format!("stub-{index}.so")),
                elf_objects::stub(cpu, flags, &recorded, anchor.symbol()),
            ));
        }
        if library.own_name.is_some() && !matches!(library.anchor, Some(Anchor::Borrowed(_))) {
            real.push(library.link.clone());
        }
    }
    let members = made.iter().map(|(path, _)| path.clone()).chain(real).gather();
    plan.files.extend(made);
    Ok(members)
}

fn linker_script(members: &[PathBuf]) -> Result<String> {
    let mut script = String::from("/* Written by cuda-link. */\n");
    for member in members {
        let path = path_text(member)?;
        if path.contains('"') {
            return Err(refuse(path, "it has a double quote in it, which a linker script cannot spell"));
        }
        script += &format!("INPUT(\"{path}\")\n");
    }
    // gold and mold reject a script that has no command.
    Ok(if members.is_empty() { script + "INPUT(-lc)\n" } else { script })
}

/// A path that the loader will read as it stands.
fn loader_text(path: &Path) -> Result<&str> {
    let text = path_text(path)?;
    let is_token = |rest: &str| {
        let name = rest.trim_start_matches('{').split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next();
        matches!(name, Some("ORIGIN" | "LIB" | "PLATFORM"))
    };
    if text.split('$').skip(1).any(is_token) {
        return Err(refuse(text, "the loader would replace $ORIGIN, $LIB or $PLATFORM in it"));
    }
    Ok(text)
}

fn rpath(inputs: &Inputs, plan: &mut Plan) -> Result<()> {
    let folders = match inputs.rpath {
        Rpath::Absolute => inputs.run_dirs.iter().map(|dir| loader_text(dir)).collect::<Result<_>>()?,
        Rpath::Origin => vec!["$ORIGIN/lib", "$ORIGIN"],
        Rpath::None => Vec::new(),
    };
    for folder in &folders {
        if folder.contains(':') {
            return Err(refuse(folder, "it has a colon in it, which separates the folders of an rpath"));
        }
        plan.linker_args(inputs.bare_linker, &["-rpath", folder]);
    }
    // LD_LIBRARY_PATH comes before DT_RUNPATH, and another libtorch there gives wrong results without an error.
    if !folders.is_empty() {
        plan.linker_args(
            inputs.bare_linker,
            &[if inputs.runpath { "--enable-new-dtags" } else { "--disable-new-dtags" }],
        );
    }
    Ok(())
}
