//! What must hold for every platform's plan, on random inputs.

use std::path::PathBuf;

use fastrand::Rng;

use crate::base::{Code, Os, Result, Target, files};
use crate::link::deployment::Consumers::{Dependents, OwnTargets, TorchUsers};
use crate::link::deployment::{Deployment, Place};
use crate::link::platform::{self, Inputs, KeepSymbol, Library, Role};
use crate::package::Linker;
use crate::plan::Directive;
use crate::testing::{LINUX, MACOS, WINDOWS, for_seeds, hostile, pick};

fn inputs(rng: &mut Rng, folder: &str) -> Inputs {
    let target = Target::parse(pick(rng, &[LINUX, WINDOWS, MACOS]));
    let library = |name: &str, role| Library {
        link: format!("{folder}/{}", target.link_library(name)).into(),
        shared: format!("{folder}/{}", target.shared_library(name)).into(),
        name: name.to_owned(),
        soname: Some(target.shared_library(name)),
        keep_symbol: Some(KeepSymbol::Exported(format!("in_{name}"))),
        role,
        in_system: false,
    };
    let (place, pinned) = pick(
        rng,
        &[
            (Place::Installed, false),
            (Place::Installed, true),
            (Place::Bundle, false),
            (Place::Wheel, true),
            (Place::System, false),
        ],
    );
    Inputs {
        libraries: vec![
            library("torch_cuda", Role::ForceLinked),
            library("torch_cpu", Role::Core),
            library("cublas", Role::Named),
        ],
        left_out: Vec::new(),
        deployment: Deployment {
            place,
            consumers: pick(rng, &[OwnTargets, TorchUsers, Dependents]),
            uses_runpath: rng.bool(),
            pinned,
            pins_shared_libraries: rng.bool(),
            undoes_pins: false,
        },
        run_dirs: vec![PathBuf::from(folder)],
        wheel_dirs: vec!["../torch/lib".into()],
        neighbours: Vec::new(),
        has_cdylib: false,
        linker: pick(rng, &[Linker::Driver, Linker::Bare]),
        elf_flags: 0,
        work_dir: "/out".into(),
        target,
    }
}

/// Returns the plan's lines and linker scripts, with `ID` in place of the digest of its inputs.
fn spelled_out(inputs: &Inputs) -> Result<Vec<String>> {
    let plan = platform::plan(inputs)?;
    let mut texts = Vec::new();
    for directive in &plan.directives {
        let line = directive.line()?;
        assert!(line.lines().count() == 1 && !line.contains('\r'));
        texts.push(line);
    }
    for (_, contents) in &plan.files {
        if contents.starts_with(b"/*") {
            texts.push(String::from_utf8_lossy(contents).into_owned());
        }
    }
    if let Some((path, _)) = plan.files.first() {
        let id = files::name(files::parent(path));
        if id.len() == 16 {
            texts = texts.iter().map(|text| text.replace(&id, "ID")).collect();
        }
    }
    Ok(texts)
}

#[test]
fn a_path_changes_nothing_but_itself_or_is_refused() {
    for_seeds(|rng| {
        let folder = format!("/x{}x", hostile(rng, &[]));
        let (plain, odd) = (inputs(&mut rng.clone(), "/plain"), inputs(rng, &folder));
        match spelled_out(&odd) {
            Ok(texts) => {
                let expected = spelled_out(&plain).unwrap().into_iter();
                let expected = expected.map(|text| text.replace("/plain", &folder));
                assert_eq!(texts, Vec::from_iter(expected));
                let mut in_scripts = texts
                    .iter()
                    .flat_map(|text| text.lines())
                    .filter(|line| line.starts_with("INPUT("));
                assert!(in_scripts.all(|line| line.matches('"').count() == 2));
            }
            Err(fault) => assert!(
                fault.code == Code::BadPath
                    && (folder.contains(['\n', '\r', ':', '"']) || folder.contains("$ORIGIN"))
            ),
        }
    });
}

#[test]
fn each_linker_gets_only_its_own_flags_and_its_state_back() {
    for_seeds(|rng| {
        let inputs = inputs(rng, "/plain");
        let plan = platform::plan(&inputs).unwrap();
        let mut args = Vec::new();
        for directive in &plan.directives {
            if let Directive::Arg(arg) = directive {
                args.push(arg.as_str());
            }
        }
        let mut depth = 0;
        for &arg in &args {
            depth += i32::from(arg == "--push-state") - i32::from(arg == "--pop-state");
            assert!(arg != "--no-as-needed" || depth == 1);
            assert!(!arg.starts_with("--") || inputs.target.os == Os::Linux);
            assert!(!arg.starts_with('-') || inputs.target.os != Os::Windows);
        }
        assert_eq!(depth, 0);
        assert_eq!(
            args.windows(2)
                .any(|pair| pair == ["-rpath", "/plain"] || pair == ["-Xlinker", "/plain"]),
            inputs.deployment.is_in_place() && inputs.target.os != Os::Windows
        );
    });
}
