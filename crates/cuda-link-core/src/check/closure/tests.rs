use crate::base::{Code, Cpu, Finding, Severity};
use crate::binary::elf_objects;
use crate::check::closure;
use crate::loader::{Closure, Missing, System};
use crate::testing::closures::{REDISTRIBUTABLE, elf, headlines, install, resolve, texts};
use crate::testing::{LINUX, Root, WINDOWS, context, images};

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
        let machine = context(target, &[]).machine;
        let mut loaded = Closure::default();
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
            absent
                .iter()
                .map(|missing| &missing.name)
                .collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn every_damaged_or_absent_library_is_reported_with_the_way_to_it() {
    let root = Root::new();
    let gpu = elf("libgpu.so", &["libnccl.so.2", "libempty.so"]);
    install(&root, "opt", gpu);
    root.write("opt/libempty.so", b"");
    let for_arm = elf_objects::stub(Cpu::Aarch64, 0, "libnccl.so.2", &["nccl"]);
    root.write("opt/libnccl.so.2", &for_arm);
    // The name of a part of Microsoft's runtime means nothing here.
    let app = elf("app", &["libgpu.so", "msvcp1.so"]);
    let (mut loaded, system) = resolve(&root, LINUX, &app.bytes());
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
    assert_eq!(texts(&root, &findings), expected);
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
