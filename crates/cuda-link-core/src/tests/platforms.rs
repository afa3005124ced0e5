//! Each platform's plan, word for word.

use super::{LINUX, MACOS, WINDOWS};
use crate::base::{Code, Cpu, Target, files};
use crate::binary::{coff_object, elf_objects};
use crate::link::deployment::Audience::{self, Dependents, OwnTargets, TorchUsers};
use crate::link::deployment::{Deployment, Place};
use crate::link::platform::{self, Anchor, Inputs, Library, Role};
use crate::package::Linker;
use crate::plan::{Directive, Plan};

const INSTALLED: Place = Place::Installed { pinned: false };
const PINNED: Place = Place::Installed { pinned: true };
const ELF_FLAGS: u32 = 5;

/// A library in `/t` that the linker and the loader know by different files.
fn library(target: &str, name: &str, role: Role) -> Library {
    let target = Target::parse(target);
    let versioned = format!("{}.1", target.shared_library(name));
    Library {
        link: format!("/t/{}", target.link_library(name)).into(),
        shared: format!("/t/{versioned}").into(),
        name: name.to_owned(),
        own_name: Some(versioned),
        anchor: Some(Anchor::Own(format!("in_{name}"))),
        role,
        in_system: false,
    }
}

fn inputs(target: &str, place: Place, audience: Audience, libraries: &[(&str, Role)]) -> Inputs {
    Inputs {
        target: Target::parse(target),
        libraries: libraries
            .iter()
            .map(|&(name, role)| library(target, name, role))
            .collect(),
        left_out: Vec::new(),
        deployment: Deployment {
            place,
            audience,
            swappable: false,
            pins_all: true,
        },
        run_dirs: vec!["/t".into(), "/u".into()],
        wheel_dirs: vec!["../torch/lib".into()],
        neighbours: Vec::new(),
        has_cdylib: false,
        linker: Linker::Bare,
        elf_flags: ELF_FLAGS,
        work_dir: "/out".into(),
    }
}

const TORCH: &[(&str, Role)] = &[("gpu", Role::Kept), ("cpu", Role::Core)];

/// The text with `ID` for each digest, and with the same separators on any host.
fn plain(text: &str) -> String {
    let ids = text
        .split(|c: char| !c.is_ascii_hexdigit())
        .filter(|word| word.len() == 16);
    ids.fold(text.replace('\\', "/"), |text, id| text.replace(id, "ID"))
}

/// The directives as a command line would have them.
fn command(plan: &Plan) -> String {
    let word = |directive: &Directive| match directive {
        Directive::Search(dir) => format!("search({})", dir.display()),
        Directive::Library(spec) => format!("lib({spec})"),
        Directive::Arg(arg) => arg.clone(),
        other => panic!("{other:?}"),
    };
    plain(
        &plan
            .directives
            .iter()
            .map(word)
            .collect::<Vec<_>>()
            .join(" "),
    )
}

/// Each file's name, and for a linker script what it reads. The plan's own folder is left out.
fn listing(plan: &Plan) -> Vec<String> {
    let line = |(path, contents): &(std::path::PathBuf, Vec<u8>)| {
        let mut line = path.display().to_string();
        if let Some(script) = contents.strip_prefix(b"/* Written by cuda-link. */\n") {
            line += ":";
            for input in str::from_utf8(script).unwrap().lines() {
                line += &format!(
                    " {}",
                    input
                        .strip_prefix("INPUT(")
                        .unwrap()
                        .strip_suffix(')')
                        .unwrap()
                );
            }
        }
        plain(&line).replace("/out/ID/", "")
    };
    plan.files.iter().map(line).collect()
}

fn file<'a>(plan: &'a Plan, name: &str) -> Option<&'a Vec<u8>> {
    plan.files
        .iter()
        .find(|(path, _)| plain(&files::name(path)) == name)
        .map(|(_, contents)| contents)
}

fn plan(inputs: &Inputs) -> Plan {
    platform::plan(inputs).unwrap()
}

fn kept(name: &str) -> String {
    format!("--push-state --no-as-needed /t/lib{name}.so --pop-state --undefined=in_{name}")
}

#[test]
fn without_libraries_there_is_nothing_to_plan() {
    for target in [LINUX, WINDOWS, MACOS] {
        let plan = plan(&inputs(target, INSTALLED, Dependents, &[]));
        assert_eq!((plan.directives, plan.files), (vec![], vec![]));
    }
}

#[test]
fn elf_links_each_library_as_its_role_asks() {
    let x = |role| library(LINUX, "x", role);
    let (keep, script) = (kept("x"), [r#"libx.a: "/t/libx.so""#]);
    let unanchored = "--push-state --no-as-needed /t/libx.so --pop-state";
    for (library, expected, scripts) in [
        (
            x(Role::Core),
            format!("search(/t) lib(dylib=x) {keep}"),
            &[][..],
        ),
        (
            Library {
                in_system: true,
                ..x(Role::Core)
            },
            format!("lib(dylib=x) {keep}"),
            &[],
        ),
        (
            x(Role::Named),
            format!("search(/out/ID) lib(dylib=x) {keep}"),
            &script,
        ),
        (
            x(Role::Driver),
            "search(/out/ID) lib(dylib=x)".into(),
            &script,
        ),
        (x(Role::Kept), keep.clone(), &[]),
        (
            Library {
                own_name: None,
                ..x(Role::Kept)
            },
            keep.replace("/t/libx.so", "-L/t -l:libx.so"),
            &[],
        ),
        (
            Library {
                anchor: None,
                ..x(Role::Kept)
            },
            unanchored.into(),
            &[],
        ),
        (
            Library {
                anchor: Some(Anchor::Borrowed("lent".into())),
                ..x(Role::Kept)
            },
            unanchored.into(),
            &[],
        ),
    ] {
        let plan = plan(&Inputs {
            libraries: vec![library],
            ..inputs(LINUX, Place::System, OwnTargets, &[])
        });
        assert_eq!(command(&plan), expected);
        assert_eq!(listing(&plan), scripts, "{expected}");
    }
}

#[test]
fn the_rpath_follows_the_place() {
    for (target, place, swappable, expected) in [
        (
            LINUX,
            INSTALLED,
            false,
            " -rpath /t -rpath /u --disable-new-dtags",
        ),
        (
            LINUX,
            INSTALLED,
            true,
            " -rpath /t -rpath /u --enable-new-dtags",
        ),
        (
            LINUX,
            Place::Bundle,
            false,
            " -rpath $ORIGIN/lib -rpath $ORIGIN --disable-new-dtags",
        ),
        (MACOS, INSTALLED, true, " -rpath /t -rpath /u"),
        (
            MACOS,
            Place::Bundle,
            false,
            " -rpath @loader_path/lib -rpath @loader_path",
        ),
        (WINDOWS, INSTALLED, false, ""),
    ] {
        let mut inputs = inputs(target, Place::System, OwnTargets, TORCH);
        let without = command(&plan(&inputs));
        inputs.deployment = Deployment {
            place,
            audience: OwnTargets,
            swappable,
            pins_all: false,
        };
        assert_eq!(command(&plan(&inputs)), without + expected);
    }
}

#[test]
fn a_library_that_is_left_out_becomes_an_empty_script() {
    let mut inputs = inputs(LINUX, Place::System, OwnTargets, &[("x", Role::Named)]);
    inputs.left_out = ["gpu", "gomp", "x"].map(String::from).into();
    assert_eq!(
        listing(&plan(&inputs)),
        ["libgpu.a: -lc", "libgomp.so: -lc", "libx.a: -lc"]
    );
}

#[test]
fn dependents_get_a_carrier_of_all_but_the_driver() {
    let plan = plan(&inputs(
        LINUX,
        Place::System,
        Dependents,
        &[TORCH, &[("cuda", Role::Driver)]].concat(),
    ));
    let (gpu, cpu) = (kept("gpu"), kept("cpu"));
    assert_eq!(
        command(&plan),
        format!(
            "search(/out/ID) lib(dylib=cuda_link_ID) {gpu} search(/t) lib(dylib=cpu) {cpu} lib(dylib=cuda)"
        )
    );
    let carrier = r#"libcuda_link_ID.a: "anchors.o" "/t/libgpu.so" "/t/libcpu.so""#;
    assert_eq!(
        listing(&plan),
        [carrier, r#"libcuda.a: "/t/libcuda.so""#, "anchors.o"]
    );
    assert_eq!(
        file(&plan, "anchors.o"),
        Some(&elf_objects::anchors(
            Cpu::X86_64,
            ELF_FLAGS,
            &["in_gpu", "in_cpu"]
        ))
    );
}

#[test]
fn a_pinned_carrier_answers_to_each_library_s_name_but_libgcc_s() {
    let plan = plan(&inputs(
        LINUX,
        PINNED,
        Dependents,
        &[("stdc++", Role::Named), ("gcc_s", Role::Kept)],
    ));
    let members = r#""anchors.o" "stub-0.so" "stub-1.so" "/t/libstdc++.so" "/t/libgcc_s.so""#;
    let scripts = [
        format!("libstdc++.so: {members}"),
        format!("libcuda_link_ID.a: {members}"),
    ];
    assert_eq!(
        listing(&plan),
        [
            &scripts[0],
            &scripts[1],
            "anchors.o",
            "stub-0.so",
            "stub-1.so"
        ]
    );
}

#[test]
fn a_dev_dependency_s_carrier_reaches_only_those_who_name_libtorch() {
    let plan = plan(&inputs(LINUX, INSTALLED, TorchUsers, TORCH));
    assert_eq!(
        command(&plan),
        "search(/out/ID) -rpath /t -rpath /u --disable-new-dtags"
    );
    assert_eq!(
        listing(&plan),
        [
            r#"libcpu.a: "anchors.o" "/t/libgpu.so" "/t/libcpu.so""#,
            "anchors.o"
        ]
    );
}

#[test]
fn a_stub_stands_in_where_the_real_file_would_be_recorded_wrongly() {
    let x = || library(LINUX, "x", Role::Kept);
    let borrower = Library {
        anchor: Some(Anchor::Borrowed("in_x".into())),
        own_name: Some("own".into()),
        ..x()
    };
    for (library, place, recorded, members) in [
        (x(), INSTALLED, None, r#""/t/libx.so""#),
        (
            x(),
            PINNED,
            Some("/t/libx.so.1"),
            r#""stub-0.so" "/t/libx.so""#,
        ),
        (
            Library {
                in_system: true,
                ..x()
            },
            PINNED,
            None,
            r#""/t/libx.so""#,
        ),
        (
            Library {
                anchor: None,
                ..x()
            },
            PINNED,
            None,
            r#""/t/libx.so""#,
        ),
        (
            Library {
                own_name: None,
                ..x()
            },
            INSTALLED,
            Some("libx.so.1"),
            r#""stub-0.so""#,
        ),
        (
            borrower,
            INSTALLED,
            Some("own"),
            r#""stub-0.so" "/t/libx.so""#,
        ),
    ] {
        let plan = plan(&Inputs {
            libraries: vec![library],
            ..inputs(LINUX, place, Dependents, &[])
        });
        let listing = listing(&plan);
        assert!(
            listing.contains(&format!(r#"libcuda_link_ID.a: "anchors.o" {members}"#)),
            "{listing:?}"
        );
        let stub = recorded.map(|name| elf_objects::stub(Cpu::X86_64, ELF_FLAGS, name, &["in_x"]));
        assert!(file(&plan, "stub-0.so") == stub.as_ref(), "{recorded:?}");
    }
}

#[test]
fn two_different_links_never_share_a_carrier_s_name() {
    for target in [LINUX, WINDOWS] {
        let usual = || inputs(target, INSTALLED, Dependents, TORCH);
        let name = |inputs: Inputs| {
            let mut names = plan(&inputs)
                .files
                .into_iter()
                .map(|(path, _)| files::name(&path));
            names.find(|name| name.contains("cuda_link_")).unwrap()
        };
        assert_eq!(name(usual()), name(usual()));
        assert_ne!(
            name(usual()),
            name(Inputs {
                work_dir: "/other".into(),
                ..usual()
            })
        );
        assert_ne!(
            name(usual()),
            name(inputs(
                target,
                INSTALLED,
                Dependents,
                &[("other", Role::Kept)]
            ))
        );
    }
}

#[test]
fn a_folder_that_the_loader_or_a_script_would_misread_is_refused() {
    let tokens = Some("the loader would replace $ORIGIN, $LIB or $PLATFORM in it");
    for (folder, why) in [
        ("/a/$ORIGIN/b", tokens),
        ("/a/${LIB}", tokens),
        ("/$a/$PLATFORM-x", tokens),
        (
            "/a:b",
            Some("it has a colon in it, which separates the folders of an rpath"),
        ),
        (
            "/a\"b",
            Some("it has a double quote in it, which a linker script cannot spell"),
        ),
        ("/$LIBS/$LIB_DIR/$LIB64/LIB/$", None),
    ] {
        let mut inputs = inputs(LINUX, INSTALLED, OwnTargets, &[("x", Role::Named)]);
        inputs.libraries[0].link = format!("{folder}/libx.so").into();
        inputs.run_dirs = vec![folder.into()];
        let fault = platform::plan(&inputs)
            .err()
            .map(|fault| (fault.code, fault.why));
        assert_eq!(
            fault,
            why.map(|why| (Code::BadPath, why.to_owned())),
            "{folder}"
        );
    }
    let mut pinned = inputs(LINUX, PINNED, Dependents, TORCH);
    pinned.libraries[0].shared = "/$LIB/libgpu.so".into();
    assert_eq!(
        platform::plan(&pinned)
            .err()
            .map(|fault| fault.why)
            .as_deref(),
        tokens
    );
}

#[test]
fn msvc_forces_the_import_of_what_is_only_kept() {
    let libraries = [TORCH, &[("vision", Role::Kept)]].concat();
    let forced = |name| format!("search(/t) lib(dylib={name}) /t/{name}.lib /INCLUDE:in_{name}");
    let own = format!(
        "{} search(/t) lib(dylib=cpu) {}",
        forced("gpu"),
        forced("vision")
    );
    let program = plan(&inputs(WINDOWS, INSTALLED, OwnTargets, &libraries));
    assert_eq!((command(&program), program.files), (own.clone(), vec![]));

    let library = plan(&inputs(WINDOWS, INSTALLED, Dependents, &libraries));
    assert_eq!(
        command(&library),
        own + " search(/out) lib(dylib:+verbatim=cuda_link_ID.obj)"
    );
    assert_eq!(listing(&library), ["/out/cuda_link_ID.obj"]);
    assert_eq!(
        library.files[0].1,
        coff_object::with_options(Cpu::X86_64, "/INCLUDE:in_gpu /INCLUDE:in_vision")
    );

    let nothing_kept = plan(&inputs(
        WINDOWS,
        INSTALLED,
        Dependents,
        &[("cpu", Role::Core)],
    ));
    assert_eq!(
        (&*command(&nothing_kept), nothing_kept.files),
        ("search(/t) lib(dylib=cpu)", vec![])
    );
}

#[test]
fn msvc_refuses_an_anchor_that_would_become_another_option() {
    for symbol in ["a /DEBUG", "a\"b"] {
        let mut inputs = inputs(WINDOWS, INSTALLED, Dependents, TORCH);
        inputs.libraries[0].anchor = Some(Anchor::Own(symbol.into()));
        assert_eq!(
            platform::plan(&inputs).unwrap_err().why,
            "it is not a symbol's name"
        );
    }
}

#[test]
fn apple_names_the_core_and_marks_the_rest_as_needed() {
    let both = "-needed_library /t/libgpu.dylib search(/t) lib(dylib=cpu)";
    for (audience, expected) in [(OwnTargets, both), (Dependents, both), (TorchUsers, "")] {
        let plan = plan(&inputs(MACOS, Place::System, audience, TORCH));
        assert_eq!((&*command(&plan), plan.files), (expected, vec![]));
    }
}

#[test]
fn a_compiler_driver_passes_on_each_argument_whole() {
    for target in [LINUX, MACOS] {
        let bare = inputs(target, INSTALLED, OwnTargets, &[("gpu", Role::Kept)]);
        let expected = format!(
            "-Xlinker {}",
            command(&plan(&bare)).replace(' ', " -Xlinker ")
        );
        assert_eq!(
            command(&plan(&Inputs {
                linker: Linker::Driver,
                ..bare
            })),
            expected
        );
    }
}

#[test]
fn a_libtorch_that_is_yet_to_be_downloaded_is_kept_by_name() {
    for (target, anchor, expected) in [
        (
            LINUX,
            Some("warp"),
            "--push-state --no-as-needed -ltorch_cuda --pop-state --undefined=warp",
        ),
        (WINDOWS, Some("warp"), "/INCLUDE:warp"),
        (MACOS, Some("warp"), ""),
        (LINUX, None, ""),
        (WINDOWS, None, ""),
    ] {
        assert_eq!(
            command(&platform::plan_without_paths(
                &Target::parse(target),
                Linker::Bare,
                anchor
            )),
            expected
        );
    }
}
