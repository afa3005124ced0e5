use super::{for_seeds, images, pick};
use crate::base::Cpu;
use crate::binary::Symbols;
use crate::binary::{self, elf_objects, fatbin, import_library};

fn samples() -> Vec<Vec<u8>> {
    let mut samples = vec![
        elf_objects::stub(Cpu::X86_64, 0, "libc10.so", "anchor"),
        images::dll(&["c10.dll!anchor", "cudart64_13.dll"], &["anchor"]),
        images::dylib("libc10.so", &["@rpath/libomp.dylib"], &["@loader_path"]),
        images::import_library(&["anchor"]),
    ];
    // A linker's own output has the hash and version tables that the others lack.
    let real =
        ["/usr/lib/x86_64-linux-gnu/libdl.so.2", "/usr/lib/aarch64-linux-gnu/libdl.so.2", "/usr/lib64/libdl.so.2"];
    samples.extend(real.iter().find_map(|path| std::fs::read(path).ok()));
    samples
}

#[test]
fn the_samples_are_read_as_they_were_written() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |index: usize| {
        std::fs::write(file.path(), &samples()[index]).unwrap();
        binary::read(file.path(), Cpu::X86_64)
    };
    assert_eq!(read(0).unwrap().name(), "libc10.so");
    assert!(Symbols::open(file.path()).unwrap().defines("anchor").unwrap());
    let dll = read(1).unwrap();
    assert_eq!((&*dll.needed[1], &*binary::imports(&dll).unwrap()[0].name), ("cudart64_13.dll", "anchor"));
    assert_eq!(read(2).unwrap().rpath, ["@loader_path"]);
    assert!(read(3).is_err());
    assert_eq!(import_library::find_symbol(file.path(), &|_| true).unwrap().as_deref(), Some("anchor"));
}

#[test]
fn a_mutated_binary_never_panics_or_stalls_a_reader() {
    let samples = samples();
    for_seeds(|rng| {
        let mut bytes = pick(rng, &samples);
        for _ in 0..rng.usize(1..8) {
            // The tables are at the start of a file, and the section headers at its end.
            let within = rng.usize(..bytes.len().min(2000));
            let at = if rng.bool() { within } else { bytes.len() - 1 - within };
            let value = pick(rng, &[0, 1, 0xff, 0x7fff_ffff, u64::MAX, rng.clone().u64(..4096)]).to_le_bytes();
            bytes.iter_mut().skip(at).zip(&value[..pick(rng, &[1, 2, 4, 8])]).for_each(|(byte, new)| *byte = *new);
        }
        bytes.truncate(if rng.u8(..8) == 0 { rng.usize(..bytes.len()) } else { bytes.len() });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes).unwrap();

        let started = std::time::Instant::now();
        if let Ok(binary) = binary::read(file.path(), Cpu::X86_64) {
            let _ = (
                binary::imports(&binary),
                binary::visit_exports(&binary, &mut |_| ()),
                fatbin::nvidia(&binary),
                fatbin::amd(&binary),
            );
        }
        if let Ok(symbols) = Symbols::open(file.path()) {
            let _ = (
                symbols.defines("GLIBC_2.2.5"),
                symbols.find_function(&mut |_| false),
                symbols.versions_needed(),
                symbols.versions_defined(),
            );
        }
        let _ = import_library::find_symbol(file.path(), &|_| false);
        assert!(started.elapsed().as_secs() < 10);
    });
}
