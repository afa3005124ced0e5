//! The readers, on files from `testing` and from this crate's writers.

use crate::base::{Cpu, Os};
use crate::binary::{self, Binary, Symbols, elf_objects, fatbin, import_library};
use crate::testing::elf_image::Elf;
use crate::testing::images::{self, Dylib};
use crate::testing::{Root, for_seeds, pick};

const LINKED: Elf = Elf {
    soname: "libc10.so",
    needed: &["libstdc++.so.6", "libc.so.6"],
    symbols: &[
        ('t', "local"),
        ('U', "malloc"),
        ('w', "__gmon_start__"),
        ('D', "data"),
        ('W', "inline"),
        ('T', "retired@"),
        ('T', "anchor"),
        ('T', "second"),
        ('T', "third"),
        // Its hash is also that of `bA`.
        ('D', "ab"),
    ],
    versions_defined: &["libc10.so", "C10_1", "C10_2"],
    versions_needed: &[
        ("libstdc++.so.6", &["GLIBCXX_3.4.32", "CXXABI_1.3"]),
        ("libc.so.6", &["GLIBC_2.99?", "GLIBC_2.28"]),
    ],
    ..Elf::EMPTY
};

const ARM: Dylib = Dylib {
    is_intel: false,
    install_name: "@rpath/libarm.dylib",
    needed: &["@rpath/libc10.dylib", "@rpath/libomp.dylib"],
    weak: &["@rpath/libmaybe.dylib"],
    reexported: &[],
    rpaths: &["@loader_path"],
    symbols: &[
        ('t', "_local", 0),
        ('T', "_arm", 0),
        ('U', "_omp", 2),
        ('U', "_c10", 1),
        ('w', "_weak", 1),
        ('U', "_looked_up_anywhere", 0xfe),
    ],
};

const INTEL: Dylib = Dylib {
    is_intel: true,
    install_name: "@rpath/libintel.dylib",
    reexported: &["@rpath/libinner.dylib"],
    symbols: &[('T', "_intel", 0), ('U', "_inner", 4)],
    ..ARM
};

/// Returns one source file's fatbin, with machine code and PTX for these capabilities.
fn fatbin_of(machine: &[u32], ptx: &[u32]) -> Vec<u8> {
    let mut entries = Vec::new();
    for (kind, capabilities) in [(2, machine), (1, ptx)] {
        for &capability in capabilities {
            let flags = if capability == 100 { 1 << 20 } else { 0 };
            // A header of 48 bytes, then 12 bytes of code.
            entries.extend([0x0101_0000 | kind, 48, 12, 0, 0, 0]);
            entries.extend([9 << 16 | 2, capability, 0, 0, flags, 0]);
            entries.extend([!0; 3]);
        }
    }
    let header = [0xba55_ed50, 0x0010_0001, 4 * entries.len() as u32, 0];
    let words = header.into_iter().chain(entries);
    let mut bytes = Vec::from_iter(words.flat_map(u32::to_le_bytes));
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}

/// Returns an ELF library and a DLL that have this section.
fn holding(name: &str, contents: &[u8]) -> [Vec<u8>; 2] {
    let sections = &[(name, contents)];
    let elf = Elf { sections, ..LINKED };
    let dll = images::dll(&["c10.dll!anchor"], &["anchor"]);
    [elf.bytes(), images::with_section(dll, name, contents)]
}

/// Four files, of which one is built for a single chip.
fn with_fatbins() -> [Vec<u8>; 2] {
    let usual = fatbin_of(&[75, 86], &[90]);
    holding(
        ".nv_fatbin",
        &[fatbin_of(&[100], &[]), usual.clone(), usual.clone(), usual].concat(),
    )
}

fn with_bundle() -> [Vec<u8>; 2] {
    let bundle = b"__CLANG_OFFLOAD_BUNDLE__\0hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+\0\
        hipv4-amdgcn-amd-amdhsa--gfx1100\0";
    holding(".hip_fatbin", bundle)
}

fn samples() -> Vec<Vec<u8>> {
    let plain = [
        elf_objects::stub(Cpu::X86_64, 0, "libc10.so", &["anchor"]),
        LINKED.bytes(),
        images::dll(&["c10.dll!anchor", "cudart64_13.dll"], &["anchor"]),
        images::import_library(&["anchor"]),
        ARM.bytes(),
        images::universal(&[ARM, INTEL]),
    ];
    plain
        .into_iter()
        .chain(with_fatbins())
        .chain(with_bundle())
        .collect()
}

fn read(root: &Root, bytes: &[u8], preferred: Cpu) -> Binary {
    binary::read(&root.write("sample", bytes), preferred).unwrap()
}

/// `library!name`, or the name alone.
fn imports(binary: &Binary) -> Vec<String> {
    let imports = binary::imports(binary).unwrap().into_iter();
    imports
        .map(|import| import.library.map_or(String::new(), |dll| dll + "!") + &import.name)
        .collect()
}

/// The names in sorted order, and whether they are all there are.
fn exports(binary: &Binary) -> (String, bool) {
    let mut names = Vec::new();
    let is_all = binary::visit_exports(binary, &mut |name| {
        names.push(String::from_utf8_lossy(name).into_owned())
    });
    names.sort();
    (names.join(" "), is_all.unwrap())
}

#[test]
fn our_own_stub_is_read_back() {
    let root = Root::new();
    let stub = read(
        &root,
        &elf_objects::stub(Cpu::Riscv64, 5, "libc10.so", &["anchor"]),
        Cpu::X86_64,
    );
    assert_eq!(
        (&*stub.name(), stub.cpu, stub.elf_flags),
        ("libc10.so", Cpu::Riscv64, 5)
    );
    let symbols = Symbols::open(&stub.path).unwrap();
    assert_eq!(
        ["anchor", "absent"].map(|name| symbols.defines(name).unwrap()),
        [true, false]
    );
    assert_eq!(
        symbols.find_function(&mut |_| true).unwrap().as_deref(),
        Some("anchor")
    );
    assert!(symbols.versions_needed().unwrap().is_empty());
    assert!(symbols.versions_defined().unwrap().is_empty());
}

#[test]
fn an_elf_library_gives_its_names_and_versions() {
    let root = Root::new();
    let library = read(&root, &LINKED.bytes(), Cpu::X86_64);
    assert_eq!(
        (library.os, library.cpu, &*library.name()),
        (Os::Linux, Cpu::X86_64, "libc10.so")
    );
    assert_eq!(library.needed, LINKED.needed);
    assert_eq!(imports(&library), ["malloc"]);
    assert_eq!(
        exports(&library),
        ("ab anchor data inline retired second third".into(), true)
    );

    let symbols = Symbols::open(&library.path).unwrap();
    assert_eq!(
        symbols.versions_defined().unwrap(),
        ["libc10.so", "C10_1", "C10_2"]
    );
    let needed = symbols.versions_needed().unwrap();
    let needed: Vec<_> = needed
        .iter()
        .map(|need| format!("{}: {}", need.library, need.versions.join(" ")))
        .collect();
    assert_eq!(
        needed,
        [
            "libstdc++.so.6: GLIBCXX_3.4.32 CXXABI_1.3",
            "libc.so.6: GLIBC_2.28"
        ]
    );
}

#[test]
fn a_lookup_finds_exactly_what_is_defined_whatever_the_hash_table_s_size() {
    // With no buckets there is no table, with one all names share a chain, and with many some
    // buckets are empty.
    for buckets in [0, 1, 3, 64] {
        let root = Root::new();
        let symbols =
            Symbols::open(&root.write("sample", &Elf { buckets, ..LINKED }.bytes())).unwrap();
        for name in [
            "data", "inline", "retired", "anchor", "second", "third", "ab",
        ] {
            assert!(
                symbols.defines(name).unwrap(),
                "{name} in {buckets} buckets"
            );
        }
        for name in [
            "local",
            "malloc",
            "__gmon_start__",
            "bA",
            "ancho",
            "anchors",
            "absent",
            "",
        ] {
            assert!(
                !symbols.defines(name).unwrap(),
                "{name} in {buckets} buckets"
            );
        }
    }
}

#[test]
fn only_strong_functions_in_the_default_version_are_offered_as_keep_symbols() {
    let root = Root::new();
    let symbols = Symbols::open(&root.write("sample", &LINKED.bytes())).unwrap();
    let mut offered = Vec::new();
    let mut refuse = |name: &str| {
        offered.push(name.to_owned());
        false
    };
    assert_eq!(symbols.find_function(&mut refuse).unwrap(), None);
    offered.sort();
    assert_eq!(offered, ["anchor", "second", "third"]);
    assert_eq!(
        symbols
            .find_function(&mut |name| name.starts_with('s'))
            .unwrap()
            .as_deref(),
        Some("second")
    );
}

#[test]
fn a_dll_and_its_import_library_give_their_names() {
    let root = Root::new();
    let dll = read(
        &root,
        &images::dll(&["c10.dll!init", "cudart64_13.dll"], &["anchor", "second"]),
        Cpu::X86_64,
    );
    assert_eq!((dll.os, dll.cpu), (Os::Windows, Cpu::X86_64));
    assert_eq!(dll.needed, ["c10.dll", "cudart64_13.dll"]);
    assert_eq!(imports(&dll), ["c10.dll!init"]);
    assert_eq!(exports(&dll), ("anchor second".into(), true));

    let library = root.write("sample.lib", &images::import_library(&["anchor"]));
    assert!(binary::read(&library, Cpu::X86_64).is_err());
    assert_eq!(
        import_library::find_symbol(&library, &|_| true)
            .unwrap()
            .as_deref(),
        Some("anchor")
    );
}

#[test]
fn a_universal_file_is_read_at_the_slice_for_the_cpu() {
    let root = Root::new();
    let both = images::universal(&[INTEL, ARM]);
    let arm = read(&root, &both, Cpu::Aarch64);
    assert_eq!(
        (arm.os, arm.cpu, &*arm.name()),
        (Os::Apple, Cpu::Aarch64, ARM.install_name)
    );
    assert_eq!(
        [&arm.needed, &arm.optional, &arm.rpath],
        [ARM.needed, ARM.weak, ARM.rpaths]
    );
    assert_eq!(
        imports(&arm),
        ["@rpath/libomp.dylib!_omp", "@rpath/libc10.dylib!_c10"]
    );
    assert_eq!(exports(&arm), ("_arm".into(), true));

    let intel = read(&root, &both, Cpu::X86_64);
    assert_eq!(
        (intel.cpu, &*intel.name()),
        (Cpu::X86_64, INTEL.install_name)
    );
    assert_eq!(imports(&intel), ["@rpath/libinner.dylib!_inner"]);
    assert_eq!(
        exports(&intel),
        ("_intel".into(), false),
        "it re-exports a library"
    );
    assert_eq!(
        read(&root, &images::universal(&[INTEL]), Cpu::Aarch64).cpu,
        Cpu::X86_64,
        "no slice fits"
    );
    assert_eq!(
        read(&root, &images::dylib("thin", &[], &[]), Cpu::X86_64).cpu,
        Cpu::Aarch64
    );
}

#[test]
fn each_fatbin_gives_its_images() {
    let root = Root::new();
    for bytes in with_fatbins() {
        let modules = fatbin::nvidia(&read(&root, &bytes, Cpu::X86_64), usize::MAX).unwrap();
        let image = |ptx, capability, suffix| fatbin::Image {
            ptx,
            capability,
            suffix,
        };
        assert_eq!(
            (modules.len(), &modules[0][..]),
            (4, &[image(None, 100, Some('a'))][..])
        );
        assert_eq!(
            modules[3],
            [
                image(None, 75, None),
                image(None, 86, None),
                image(Some((9, 2)), 90, None)
            ]
        );
    }
    for bytes in with_bundle() {
        let library = read(&root, &bytes, Cpu::X86_64);
        assert_eq!(
            Vec::from_iter(fatbin::amd(&library).unwrap()),
            ["gfx1100", "gfx90a"]
        );
        assert!(fatbin::nvidia(&library, usize::MAX).unwrap().is_empty());
    }
}

#[test]
fn a_mutated_binary_never_panics_or_stalls_a_reader() {
    let samples = samples();
    for_seeds(|rng| {
        let mut bytes = pick(rng, &samples);
        for _ in 0..rng.usize(1..8) {
            // Most fields are aligned.
            let at = rng.usize(..bytes.len()) & pick(rng, &[!0, !3, !7]);
            let values = [0, 1, 0xff, 0x7fff_ffff, u64::MAX, rng.clone().u64(..4096)];
            let value = pick(rng, &values).to_le_bytes();
            let width = pick(rng, &[1, 2, 4, 8]).min(bytes.len() - at);
            bytes[at..at + width].copy_from_slice(&value[..width]);
        }
        if rng.u8(..8) == 0 {
            bytes.truncate(rng.usize(..bytes.len()));
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes).unwrap();

        let started = std::time::Instant::now();
        if let Ok(binary) = binary::read(file.path(), Cpu::X86_64) {
            let _ = binary::imports(&binary);
            let _ = binary::visit_exports(&binary, &mut |_| ());
            let _ = fatbin::nvidia(&binary, usize::MAX);
            let _ = fatbin::amd(&binary);
        }
        if let Ok(symbols) = Symbols::open(file.path()) {
            let _ = ["anchor", "third", "absent"].map(|name| symbols.defines(name));
            let _ = symbols.find_function(&mut |_| false);
            let _ = symbols.versions_needed();
            let _ = symbols.versions_defined();
        }
        let _ = import_library::find_symbol(file.path(), &|_| false);
        assert!(started.elapsed().as_secs() < 10);
    });
}
