use std::path::PathBuf;

use fastrand::Rng;

use super::{for_seeds, hostile, pick};
use crate::base::{Code, Os, Result, Target};
use crate::link::deployment::{Audience, Deployment, Place};
use crate::link::platform::{self, Anchor, Inputs, Library, Role};
use crate::package::Linker;
use crate::plan::Directive;

fn inputs(rng: &mut Rng, folder: &str) -> Inputs {
    let target = Target::parse(pick(
        rng,
        &[
            "x86_64-unknown-linux-gnu",
            "x86_64-pc-windows-msvc",
            "aarch64-apple-darwin",
        ],
    ));
    let library = |(name, role): (&str, Role)| Library {
        link: format!("{folder}/{}", target.link_library(name)).into(),
        shared: format!("{folder}/{}", target.shared_library(name)).into(),
        name: name.to_owned(),
        own_name: Some(target.shared_library(name)),
        anchor: Some(Anchor::Own(format!("{name}_anchor"))),
        role,
        in_system: false,
    };
    Inputs {
        libraries: [
            ("torch_cuda", Role::Kept),
            ("torch_cpu", Role::Core),
            ("cublas", Role::Named),
        ]
        .map(library)
        .into(),
        left_out: Vec::new(),
        deployment: Deployment {
            place: pick(
                rng,
                &[
                    Place::Installed { pinned: false },
                    Place::Installed { pinned: true },
                    Place::Bundle,
                    Place::Wheel { pinned: true },
                    Place::System,
                ],
            ),
            audience: pick(
                rng,
                &[
                    Audience::OwnTargets,
                    Audience::TorchUsers,
                    Audience::Dependents,
                ],
            ),
            swappable: rng.bool(),
            pins_all: rng.bool(),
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

/// The plan's lines and linker scripts, with the names that depend on its inputs made equal.
fn spelled_out(inputs: &Inputs) -> Result<Vec<String>> {
    let plan = platform::plan(inputs)?;
    let scripts = plan
        .files
        .iter()
        .filter(|(_, contents)| contents.starts_with(b"/*"))
        .map(|(_, text)| String::from_utf8_lossy(text).into_owned());
    let lines = plan
        .directives
        .iter()
        .map(Directive::line)
        .collect::<Result<Vec<_>>>()?;
    assert!(
        lines
            .iter()
            .all(|line| line.lines().count() == 1 && !line.contains('\r'))
    );
    let id = plan
        .files
        .first()
        .map(|(path, _)| crate::base::files::name(crate::base::files::parent(path)))
        .filter(|id| id.len() == 16);
    Ok(lines
        .into_iter()
        .chain(scripts)
        .map(|text| id.iter().fold(text, |text, id| text.replace(id, "ID")))
        .collect())
}

#[test]
fn a_path_changes_nothing_but_itself_or_is_refused() {
    for_seeds(|rng| {
        let folder = format!("/x{}x", hostile(rng, &[]));
        let (plain, odd) = (inputs(&mut rng.clone(), "/plain"), inputs(rng, &folder));
        match spelled_out(&odd) {
            Ok(texts) => {
                assert_eq!(
                    texts,
                    spelled_out(&plain)
                        .unwrap()
                        .iter()
                        .map(|text| text.replace("/plain", &folder))
                        .collect::<Vec<_>>()
                );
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
        let args: Vec<_> = plan
            .directives
            .iter()
            .filter_map(|own| {
                if let Directive::Arg(arg) = own {
                    Some(arg.as_str())
                } else {
                    None
                }
            })
            .collect();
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
