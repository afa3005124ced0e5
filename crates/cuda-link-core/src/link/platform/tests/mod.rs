//! Each platform's plan, word for word.

mod properties;

use super::{Inputs, KeepSymbol, Library, Role};
use crate::base::{Code, Cpu, Target, files};
use crate::binary::{coff_object, elf_objects};
use crate::link::deployment::Consumers::{self, Dependents, OwnTargets, TorchUsers};
use crate::link::deployment::{Deployment, Place};
use crate::link::platform;
use crate::package::Linker;
use crate::plan::{Directive, Plan};
use crate::testing::{LINUX, MACOS, WINDOWS};

const ELF_FLAGS: u32 = 5;

/// A library in `/t` that the linker and the loader know by different files.
fn library(target: &str, name: &str, role: Role) -> Library {
    let target = Target::parse(target);
    let versioned = format!("{}.1", target.shared_library(name));
    Library {
        link: format!("/t/{}", target.link_library(name)).into(),
        shared: format!("/t/{versioned}").into(),
        name: name.to_owned(),
        soname: Some(versioned),
        keep_symbol: Some(KeepSymbol::Exported(format!("in_{name}"))),
        role,
        in_system: false,
    }
}

fn inputs(target: &str, place: Place, consumers: Consumers, libraries: &[(&str, Role)]) -> Inputs {
    Inputs {
        target: Target::parse(target),
        libraries: libraries
            .iter()
            .map(|&(name, role)| library(target, name, role))
            .collect(),
        left_out: Vec::new(),
        deployment: Deployment {
            place,
            consumers,
            uses_runpath: false,
            pinned: false,
            pins_shared_libraries: true,
            undoes_pins: false,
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

/// Returns the inputs of a Linux package whose dependents pin the libraries.
fn pinned(libraries: &[(&str, Role)]) -> Inputs {
    let mut inputs = inputs(LINUX, Place::Installed, Dependents, libraries);
    inputs.deployment.pinned = true;
    inputs
}

/// Returns the Linux library `x`, after an `edit`.
fn x_with(role: Role, edit: fn(&mut Library)) -> Library {
    let mut x = library(LINUX, "x", role);
    edit(&mut x);
    x
}

const TORCH: &[(&str, Role)] = &[("gpu", Role::ForceLinked), ("cpu", Role::Core)];

/// The text with `ID` for each digest, and with the same separators on any host.
fn plain(text: &str) -> String {
    let ids = text
        .split(|c: char| !c.is_ascii_hexdigit())
        .filter(|word| word.len() == 16);
    ids.fold(text.replace('\\', "/"), |text, id| text.replace(id, "ID"))
}

/// Returns the directives as one line.
fn command(plan: &Plan) -> String {
    let word = |directive: &Directive| match directive {
        Directive::Search(dir) => format!("search({})", dir.display()),
        Directive::Library(spec) => format!("lib({spec})"),
        Directive::Arg(arg) => arg.clone(),
        other => panic!("{other:?}"),
    };
    plain(&Vec::from_iter(plan.directives.iter().map(word)).join(" "))
}

/// Returns each file's name, and for a linker script what it lists. Leaves the plan's folder out.
fn listing(plan: &Plan) -> Vec<String> {
    let mut lines = Vec::new();
    for (path, contents) in &plan.files {
        let mut line = path.display().to_string();
        if let Some(script) = contents.strip_prefix(b"/* Written by cuda-link. */\n") {
            line += ":";
            for input in str::from_utf8(script).unwrap().lines() {
                let input = input.strip_prefix("INPUT(").unwrap();
                line += &format!(" {}", input.strip_suffix(')').unwrap());
            }
        }
        lines.push(plain(&line).replace("/out/ID/", ""));
    }
    lines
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
        let plan = plan(&inputs(target, Place::Installed, Dependents, &[]));
        assert_eq!((plan.directives, plan.files), (vec![], vec![]));
    }
}

#[test]
fn elf_links_each_library_as_its_role_asks() {
    let check = |library, expected: &str, scripts: &[&str]| {
        let mut inputs = inputs(LINUX, Place::System, OwnTargets, &[]);
        inputs.libraries = vec![library];
        let plan = plan(&inputs);
        assert_eq!(command(&plan), expected);
        assert_eq!(listing(&plan), scripts, "{expected}");
    };
    let x = |role| library(LINUX, "x", role);
    let keep = kept("x");
    let by_name = format!("lib(dylib=x) {keep}");
    check(x(Role::Core), &format!("search(/t) {by_name}"), &[]);
    check(x_with(Role::Core, |x| x.in_system = true), &by_name, &[]);

    let script = &[r#"libx.a: "/t/libx.so""#];
    let through_script = format!("search(/out/ID) {by_name}");
    check(x(Role::Named), &through_script, script);
    check(x(Role::Driver), "search(/out/ID) lib(dylib=x)", script);

    let forced = |edit| x_with(Role::ForceLinked, edit);
    check(x(Role::ForceLinked), &keep, &[]);
    let by_file_name = keep.replace("/t/libx.so", "-L/t -l:libx.so");
    check(forced(|x| x.soname = None), &by_file_name, &[]);
    let without_symbol = "--push-state --no-as-needed /t/libx.so --pop-state";
    check(forced(|x| x.keep_symbol = None), without_symbol, &[]);
    let borrower = forced(|x| x.keep_symbol = Some(KeepSymbol::Borrowed("lent".into())));
    check(borrower, without_symbol, &[]);
}

#[test]
fn the_rpath_follows_the_place() {
    #[rustfmt::skip]
    let cases = [
        (LINUX, Place::Installed, false, " -rpath /t -rpath /u --disable-new-dtags"),
        (LINUX, Place::Installed, true, " -rpath /t -rpath /u --enable-new-dtags"),
        (LINUX, Place::Bundle, false, " -rpath $ORIGIN/lib -rpath $ORIGIN --disable-new-dtags"),
        (MACOS, Place::Installed, true, " -rpath /t -rpath /u"),
        (MACOS, Place::Bundle, false, " -rpath @loader_path/lib -rpath @loader_path"),
        (WINDOWS, Place::Installed, false, ""),
    ];
    for (target, place, uses_runpath, expected) in cases {
        let mut inputs = inputs(target, Place::System, OwnTargets, TORCH);
        let without = command(&plan(&inputs));
        inputs.deployment.place = place;
        inputs.deployment.uses_runpath = uses_runpath;
        inputs.deployment.pins_shared_libraries = false;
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
fn dependents_get_a_script_with_all_but_the_driver() {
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
            "search(/out/ID) lib(dylib=cuda_link_ID) {gpu} \
             search(/t) lib(dylib=cpu) {cpu} lib(dylib=cuda)"
        )
    );
    let script = r#"libcuda_link_ID.a: "anchors.o" "/t/libgpu.so" "/t/libcpu.so""#;
    assert_eq!(
        listing(&plan),
        [script, r#"libcuda.a: "/t/libcuda.so""#, "anchors.o"]
    );
    assert_eq!(
        file(&plan, "anchors.o"),
        Some(&elf_objects::pointers_to(
            Cpu::X86_64,
            ELF_FLAGS,
            &["in_gpu", "in_cpu"]
        ))
    );
}

#[test]
fn a_pinned_script_answers_to_each_library_s_name_but_libgcc_s() {
    let plan = plan(&pinned(&[
        ("stdc++", Role::Named),
        ("gcc_s", Role::ForceLinked),
    ]));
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
fn a_dev_dependency_s_script_reaches_only_those_who_name_libtorch() {
    let plan = plan(&inputs(LINUX, Place::Installed, TorchUsers, TORCH));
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
    let x = |edit| x_with(Role::ForceLinked, edit);
    let borrower = x(|x| {
        x.keep_symbol = Some(KeepSymbol::Borrowed("in_x".into()));
        x.soname = Some("soname".into());
    });
    let (stub, real) = (r#""stub-0.so""#, r#""/t/libx.so""#);
    let both = &*format!("{stub} {real}");
    for (library, is_pinned, recorded, members) in [
        (x(|_| {}), false, None, real),
        (x(|_| {}), true, Some("/t/libx.so.1"), both),
        (x(|x| x.in_system = true), true, None, real),
        (x(|x| x.keep_symbol = None), true, None, real),
        (x(|x| x.soname = None), false, Some("libx.so.1"), stub),
        (borrower, false, Some("soname"), both),
    ] {
        let mut inputs = inputs(LINUX, Place::Installed, Dependents, &[]);
        inputs.libraries = vec![library];
        inputs.deployment.pinned = is_pinned;
        let plan = plan(&inputs);
        let listing = listing(&plan);
        let script = format!(r#"libcuda_link_ID.a: "anchors.o" {members}"#);
        assert!(listing.contains(&script), "{listing:?}");
        let stub = recorded.map(|name| elf_objects::stub(Cpu::X86_64, ELF_FLAGS, name, &["in_x"]));
        assert!(file(&plan, "stub-0.so") == stub.as_ref(), "{recorded:?}");
    }
}

#[test]
fn two_different_links_never_share_a_file_name() {
    for target in [LINUX, WINDOWS] {
        let name = |libraries, work_dir: &str| {
            let mut inputs = inputs(target, Place::Installed, Dependents, libraries);
            inputs.work_dir = work_dir.into();
            let plan = plan(&inputs);
            let mut names = plan.files.iter().map(|(path, _)| files::name(path));
            names.find(|name| name.contains("cuda_link_")).unwrap()
        };
        let usual = name(TORCH, "/out");
        assert_eq!(usual, name(TORCH, "/out"));
        assert_ne!(usual, name(TORCH, "/other"));
        assert_ne!(usual, name(&[("other", Role::ForceLinked)], "/out"));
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
        let mut inputs = inputs(LINUX, Place::Installed, OwnTargets, &[("x", Role::Named)]);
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
    let mut inputs = pinned(TORCH);
    inputs.libraries[0].shared = "/$LIB/libgpu.so".into();
    assert_eq!(
        platform::plan(&inputs)
            .err()
            .map(|fault| fault.why)
            .as_deref(),
        tokens
    );
}

#[test]
fn msvc_forces_the_import_of_what_is_only_kept() {
    let libraries = [TORCH, &[("vision", Role::ForceLinked)]].concat();
    let forced = |name| format!("search(/t) lib(dylib={name}) /t/{name}.lib /INCLUDE:in_{name}");
    let for_package = format!(
        "{} search(/t) lib(dylib=cpu) {}",
        forced("gpu"),
        forced("vision")
    );
    let program = plan(&inputs(WINDOWS, Place::Installed, OwnTargets, &libraries));
    assert_eq!(
        (command(&program), program.files),
        (for_package.clone(), vec![])
    );

    let library = plan(&inputs(WINDOWS, Place::Installed, Dependents, &libraries));
    assert_eq!(
        command(&library),
        for_package + " search(/out) lib(dylib:+verbatim=cuda_link_ID.obj)"
    );
    assert_eq!(listing(&library), ["/out/cuda_link_ID.obj"]);
    assert_eq!(
        library.files[0].1,
        coff_object::with_options(Cpu::X86_64, "/INCLUDE:in_gpu /INCLUDE:in_vision")
    );

    let nothing_kept = plan(&inputs(
        WINDOWS,
        Place::Installed,
        Dependents,
        &[("cpu", Role::Core)],
    ));
    assert_eq!(
        (&*command(&nothing_kept), nothing_kept.files),
        ("search(/t) lib(dylib=cpu)", vec![])
    );
}

#[test]
fn msvc_refuses_a_symbol_that_would_become_another_option() {
    for symbol in ["a /DEBUG", "a\"b"] {
        let mut inputs = inputs(WINDOWS, Place::Installed, Dependents, TORCH);
        inputs.libraries[0].keep_symbol = Some(KeepSymbol::Exported(symbol.into()));
        assert_eq!(
            platform::plan(&inputs).unwrap_err().why,
            "it is not a symbol's name"
        );
    }
}

#[test]
fn apple_names_the_core_and_marks_the_rest_as_needed() {
    let both = "-needed_library /t/libgpu.dylib search(/t) lib(dylib=cpu)";
    for (consumers, expected) in [(OwnTargets, both), (Dependents, both), (TorchUsers, "")] {
        let plan = plan(&inputs(MACOS, Place::System, consumers, TORCH));
        assert_eq!((&*command(&plan), plan.files), (expected, vec![]));
    }
}

#[test]
fn a_compiler_driver_passes_on_each_argument_whole() {
    for target in [LINUX, MACOS] {
        let bare = inputs(
            target,
            Place::Installed,
            OwnTargets,
            &[("gpu", Role::ForceLinked)],
        );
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
    for (target, keep_symbol, expected) in [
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
                keep_symbol
            )),
            expected
        );
    }
}
