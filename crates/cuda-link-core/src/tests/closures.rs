//! The rules on a closure: absent libraries, symbol versions and imports.

use super::elf_image::Elf;
use super::images::{self, Dylib};
use super::{LINUX, MACOS, Root, WINDOWS, context};
use crate::base::{Code, Cpu, Finding, Severity};
use crate::binary::{self, Binary, elf_objects};
use crate::check::{closure, symbols};
use crate::loader::{Closure, Loader, Missing, System};

const REDISTRIBUTABLE: &str = "install the latest Microsoft Visual C++ Redistributable (vc_redist.x64.exe, or vc_redist.arm64.exe)";

/// What `/app` loads, with `/opt` as the one folder besides the system's.
fn resolve(root: &Root, target: &str, app: &[u8]) -> (Closure, System) {
    let machine = root.context(target).machine;
    let system = System::new(&machine, &machine.target);
    let mut loader = Loader::new(&system);
    loader.search.preferred = vec![root.path("opt")];
    (
        loader.resolve(&[binary::read(&root.write("app", app), machine.target.cpu).unwrap()]),
        system,
    )
}

fn install(root: &Root, folder: &str, library: Elf) {
    root.write(&format!("{folder}/{}", library.soname), &library.bytes());
}

fn elf<'a>(soname: &'a str, needed: &'a [&'a str]) -> Elf<'a> {
    Elf {
        soname,
        needed,
        ..Elf::EMPTY
    }
}

fn told(
    closure: &Closure,
    lacks: Result<Vec<symbols::Lack>, Finding>,
    severity: Severity,
) -> Vec<Finding> {
    lacks
        .unwrap()
        .iter()
        .map(|lack| lack.finding(closure, severity))
        .collect()
}

/// The first line of each.
fn headlines(root: &Root, findings: &[Finding]) -> Vec<String> {
    findings
        .iter()
        .map(|finding| root.inside(finding).lines().next().unwrap().to_owned())
        .collect()
}

fn advice(missing: &Missing) -> String {
    format!("get {}", missing.name)
}

#[test]
fn a_missing_library_counts_only_if_this_machine_ought_to_have_it() {
    let names = [
        "libcuda.so.1",
        "libm.so.6",
        "libstdc++.so.6",
        "libnccl.so.2",
        "libc.so.6",
    ];
    for (target, missing, expected) in [
        (LINUX, &names[..4], &names[1..4]),
        // The system's folders cannot be seen: there is no C library, or this is a cross build.
        (LINUX, &names[..], &names[3..4]),
        ("aarch64-unknown-linux-gnu", &names[..4], &names[3..4]),
    ] {
        let (machine, mut loaded) = (context(target, &[]).machine, Closure::default());
        let record = |name: &&str| Missing {
            name: (*name).into(),
            recorded: (*name).into(),
            needed_by: 0,
            sought: vec![],
            foreign: vec![],
        };
        loaded.missing = missing.iter().map(record).collect();
        let absent = closure::absent(&loaded, &System::new(&machine, &machine.target));
        assert_eq!(
            absent.iter().map(|own| &own.name).collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn every_damaged_or_absent_library_is_reported_with_the_way_to_it() {
    let root = Root::new();
    install(
        &root,
        "opt",
        elf("libgpu.so", &["libnccl.so.2", "libempty.so"]),
    );
    root.write("opt/libempty.so", b"");
    root.write(
        "opt/libnccl.so.2",
        &elf_objects::stub(Cpu::Aarch64, 0, "libnccl.so.2", &["nccl"]),
    );
    // The name of a part of Microsoft's runtime means nothing here.
    let (mut loaded, system) = resolve(
        &root,
        LINUX,
        &elf("app", &["libgpu.so", "msvcp1.so"]).bytes(),
    );
    loaded.missing[0].sought.clear();
    loaded.missing[1].sought.truncate(2);
    let findings = closure::loadable(&loaded, &system, Severity::Warning, &mut advice);
    let expected = [
        "error[damaged-file]: cannot read /opt/libempty.so
  why: it is empty
  fix: check the file's permissions, or install it again",
        "warning[missing-library]: msvcp1.so was not found
  why: it is needed by app
       there is no folder to seek it in
  fix: get msvcp1.so",
        "warning[missing-library]: libnccl.so.2 was not found
  why: it is needed by app -> libgpu.so
       sought in /opt, /lib/x86_64-linux-gnu
       /opt/libnccl.so.2 is built for aarch64
  fix: get libnccl.so.2",
    ];
    assert_eq!(
        findings
            .iter()
            .map(|finding| root.inside(finding))
            .collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn the_missing_parts_of_microsoft_s_runtime_are_one_finding() {
    let root = Root::new();
    let app = images::dll(
        &[
            "MSVCP140.dll",
            "c10.dll",
            "KERNEL32.dll",
            "vcruntime140.dll",
        ],
        &[],
    );
    let (loaded, system) = resolve(&root, WINDOWS, &app);
    let findings = closure::loadable(&loaded, &system, Severity::Fault, &mut advice);
    let runtime = Finding::fault(
        Code::VcRuntime,
        "the Microsoft Visual C++ Redistributable is missing or too old",
    )
    .why("Windows has no MSVCP140.dll, vcruntime140.dll, and blames whichever DLL asks for it")
    .fix(REDISTRIBUTABLE);
    assert_eq!(findings[0], runtime);
    assert_eq!(
        headlines(&root, &findings[1..]),
        ["error[missing-library]: c10.dll was not found"]
    );
}

#[test]
fn versions_that_a_library_lacks_are_named_once_for_it() {
    for (defined, lacks) in [
        (&["libx.so", "V1", "V2", "V3"][..], None),
        (&[], None),
        (&["libx.so", "V1", "V2"], Some("V3")),
        (&["libx.so", "V1"], Some("V2 and V3")),
        (&["libx.so", "V0"], Some("V1 and 2 more")),
    ] {
        let root = Root::new();
        let versions_needed = &[
            ("libabsent.so", &["V9"][..]),
            ("libx.so", &["V1", "V2", "V3", "V4?"]),
        ];
        install(
            &root,
            "opt",
            Elf {
                versions_defined: defined,
                ..elf("libx.so", &[])
            },
        );
        install(
            &root,
            "opt",
            Elf {
                versions_needed,
                ..elf("libsecond.so", &["libx.so"])
            },
        );
        // What the system's own libraries need is not examined.
        install(
            &root,
            "lib",
            Elf {
                versions_needed: &[("libx.so", &["V9"])],
                ..elf("libsystem.so", &["libx.so"])
            },
        );
        let app = Elf {
            versions_needed,
            ..elf("app", &["libx.so", "libsecond.so", "libsystem.so"])
        };
        let loaded = resolve(&root, LINUX, &app.bytes()).0;
        let findings = told(&loaded, symbols::versions(&loaded), Severity::Warning);
        let expected = lacks.map(|names| {
            format!(
                "warning[missing-symbol]: /opt/libx.so lacks {names}
  why: /app was built against a newer or another libx.so
  fix: let the program load the libx.so that was installed with it"
            )
        });
        assert_eq!(
            findings
                .iter()
                .map(|finding| root.inside(finding))
                .collect::<Vec<_>>(),
            expected.as_slice()
        );
    }
}

#[test]
fn an_elf_import_may_be_defined_by_any_loaded_library() {
    let root = Root::new();
    install(
        &root,
        "lib",
        Elf {
            symbols: &[('T', "malloc"), ('U', "unexamined")],
            ..elf("libc.so.6", &[])
        },
    );
    install(
        &root,
        "opt",
        Elf {
            symbols: &[('T', "x"), ('U', "gone"), ('U', "own")],
            ..elf("libx.so", &[])
        },
    );
    let imports = [
        "x",
        "malloc",
        "lost",
        "gone",
        "PyList_New",
        "_Py_NoneStruct",
    ]
    .map(|name| ('U', name));
    let symbols = &[&imports[..], &[('w', "optional")]].concat();
    let (loaded, _) = resolve(
        &root,
        LINUX,
        &Elf {
            symbols,
            ..elf("app", &["libx.so", "libc.so.6"])
        }
        .bytes(),
    );
    let findings = told(
        &loaded,
        symbols::imports(&loaded, |_| false),
        Severity::Fault,
    );
    let expected = ["gone and lost", "own"]
        .map(|own| format!("error[missing-symbol]: no loaded library defines {own}"));
    assert_eq!(headlines(&root, &findings), expected);
    let users: Vec<_> = findings
        .iter()
        .map(|own| root.inside(own.why.split_once(" was built").unwrap().0))
        .collect();
    assert_eq!(users, ["/app", "/opt/libx.so"]);
}

#[test]
fn a_dll_s_import_must_be_in_the_library_that_it_names() {
    let root = Root::new();
    root.write("opt/c10.dll", &images::dll(&[], &["init", "wait"]));
    root.write("opt/msvcp140.dll", &images::dll(&[], &["lock"]));
    let imports = [
        "C10.dll!init",
        "C10.dll!lock",
        "msvcp140.dll!lock",
        "msvcp140.dll!wait",
        "absent.dll!any",
    ];
    let (loaded, _) = resolve(&root, WINDOWS, &images::dll(&imports, &[]));
    let check = |concerns: fn(&Binary) -> bool| {
        told(
            &loaded,
            symbols::imports(&loaded, concerns),
            Severity::Warning,
        )
    };

    let c10 = "warning[missing-symbol]: /opt/c10.dll lacks lock";
    let runtime = "warning[vc-runtime]: the Microsoft Visual C++ Redistributable is too old";
    let all = check(|_| true);
    assert_eq!(headlines(&root, &all), [c10, runtime]);
    assert_eq!(
        (&*root.inside(&all[1].why), &*all[1].fix),
        ("/opt/msvcp140.dll lacks wait", REDISTRIBUTABLE)
    );
    assert_eq!(
        headlines(&root, &check(|library| library.name() == "c10.dll")),
        [c10]
    );

    // A file that imports from none of the libraries concerned is not opened again.
    root.write("app", b"MZ");
    assert_eq!(check(|_| false), []);
    let unread = symbols::imports(&loaded, |_| true).err().unwrap();
    assert_eq!(
        headlines(&root, &[unread]),
        ["error[damaged-file]: cannot read /app"]
    );
}

#[test]
fn a_dylib_that_re_exports_another_is_not_blamed_for_a_name() {
    let lacks = ["error[missing-symbol]: /opt/libx.dylib lacks _gone"];
    for (reexported, expected) in [(&[][..], &lacks[..]), (&["/usr/lib/libinner.dylib"], &[])] {
        let root = Root::new();
        let x = Dylib {
            own_name: "@rpath/libx.dylib",
            reexported,
            symbols: &[('T', "_x", 0)],
            ..Dylib::default()
        };
        root.write("opt/libx.dylib", &x.bytes());
        let symbols = &[('U', "_x", 1), ('U', "_gone", 1)];
        let app = Dylib {
            own_name: "app",
            needed: &[x.own_name],
            symbols,
            ..Dylib::default()
        };
        let loaded = resolve(&root, MACOS, &app.bytes()).0;
        let findings = told(
            &loaded,
            symbols::imports(&loaded, |_| true),
            Severity::Fault,
        );
        assert_eq!(headlines(&root, &findings), expected);
    }
}
