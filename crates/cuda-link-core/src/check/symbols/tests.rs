use crate::base::{Finding, Severity};
use crate::binary::Binary;
use crate::check::symbols;
use crate::loader::Closure;
use crate::testing::closures::{REDISTRIBUTABLE, elf, headlines, install, resolve, texts};
use crate::testing::elf_image::Elf;
use crate::testing::images::{self, Dylib};
use crate::testing::{LINUX, MACOS, Root, WINDOWS};

fn findings_of(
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
        let mut libx = elf("libx.so", &[]);
        libx.versions_defined = defined;
        install(&root, "opt", libx);
        let mut libsecond = elf("libsecond.so", &["libx.so"]);
        libsecond.versions_needed = versions_needed;
        install(&root, "opt", libsecond);
        // What the system's own libraries need is not examined.
        let mut libsystem = elf("libsystem.so", &["libx.so"]);
        libsystem.versions_needed = &[("libx.so", &["V9"])];
        install(&root, "lib", libsystem);
        let app = Elf {
            versions_needed,
            ..elf("app", &["libx.so", "libsecond.so", "libsystem.so"])
        };
        let loaded = resolve(&root, LINUX, &app.bytes()).0;
        let findings = findings_of(&loaded, symbols::versions(&loaded), Severity::Warning);
        let expected = lacks.map(|names| {
            format!(
                "warning[missing-symbol]: /opt/libx.so lacks {names}
  why: /app was built against a newer or another libx.so
  fix: let the program load the libx.so that was installed with it"
            )
        });
        assert_eq!(texts(&root, &findings), expected.as_slice());
    }
}

#[test]
fn an_elf_import_may_be_defined_by_any_loaded_library() {
    let root = Root::new();
    let mut libc = elf("libc.so.6", &[]);
    libc.symbols = &[('T', "malloc"), ('U', "unexamined")];
    install(&root, "lib", libc);
    let mut libx = elf("libx.so", &[]);
    libx.symbols = &[('T', "x"), ('U', "gone"), ('U', "private")];
    install(&root, "opt", libx);
    let imports = [
        "x",
        "malloc",
        "lost",
        "gone",
        "PyList_New",
        "_Py_NoneStruct",
    ]
    .map(|name| ('U', name));
    let symbols = [&imports[..], &[('w', "optional")]].concat();
    let mut app = elf("app", &["libx.so", "libc.so.6"]);
    app.symbols = &symbols;
    let (loaded, _) = resolve(&root, LINUX, &app.bytes());
    let lacks = symbols::imports(&loaded, |_| false);
    let findings = findings_of(&loaded, lacks, Severity::Fault);
    let expected = ["gone and lost", "private"]
        .map(|names| format!("error[missing-symbol]: no loaded library defines {names}"));
    assert_eq!(headlines(&root, &findings), expected);
    let users: Vec<_> = findings
        .iter()
        .map(|finding| root.inside(finding.why.split_once(" was built").unwrap().0))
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
        let lacks = symbols::imports(&loaded, concerns);
        findings_of(&loaded, lacks, Severity::Warning)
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
            install_name: "@rpath/libx.dylib",
            reexported,
            symbols: &[('T', "_x", 0)],
            ..Dylib::default()
        };
        root.write("opt/libx.dylib", &x.bytes());
        let symbols = &[('U', "_x", 1), ('U', "_gone", 1)];
        let app = Dylib {
            install_name: "app",
            needed: &[x.install_name],
            symbols,
            ..Dylib::default()
        };
        let loaded = resolve(&root, MACOS, &app.bytes()).0;
        let lacks = symbols::imports(&loaded, |_| true);
        let findings = findings_of(&loaded, lacks, Severity::Fault);
        assert_eq!(headlines(&root, &findings), expected);
    }
}
