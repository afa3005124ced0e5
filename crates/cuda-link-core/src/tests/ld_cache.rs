use super::{LINUX, Root, for_seeds};
use crate::binary::ld_cache::{self, LdCache};
use crate::loader::System;

/// A name, a path, and the CPU features that the file needs.
const ENTRIES: [(&str, &str, u64); 5] = [
    ("libcudart.so.13", "/opt/cuda/lib/libcudart.so.13", 0),
    (
        "libblas.so.3",
        "/opt/glibc-hwcaps/x86-64-v4/libblas.so.3",
        1 << 62,
    ),
    ("libblas.so.3", "/opt/first/libblas.so.3", 0),
    ("libblas.so.3", "/opt/second/libblas.so.3", 0),
    ("libtuned.so.1", "/opt/haswell/libtuned.so.1", 2),
];

/// As ldconfig has written it since glibc 2.32.
fn new_format() -> Vec<u8> {
    let (mut table, mut strings) = (Vec::new(), String::new());
    for (name, path, features) in ENTRIES {
        // The name is the end of the path.
        let at = 48 + 24 * ENTRIES.len() + strings.len();
        table.extend(
            [0x303, at + path.len() - name.len(), at, 0]
                .map(|word| (word as u32).to_le_bytes())
                .concat(),
        );
        table.extend(features.to_le_bytes());
        strings += &format!("{path}\0");
    }
    let header = [ENTRIES.len() as u32, strings.len() as u32, 2, 0, 0, 0, 0]
        .map(u32::to_le_bytes)
        .concat();
    [
        b"glibc-ld.so.cache1.1".to_vec(),
        header,
        table,
        strings.into_bytes(),
        vec![0; 48],
    ]
    .concat()
}

/// The same, after a table in the old format with this many entries.
fn both_formats(old_entries: u32) -> Vec<u8> {
    let old_table = vec![1; (12 * old_entries as usize).next_multiple_of(8)];
    [
        b"ld.so-1.7.0\0".to_vec(),
        old_entries.to_le_bytes().to_vec(),
        old_table,
        new_format(),
    ]
    .concat()
}

#[test]
fn both_formats_are_read_without_the_entries_that_need_cpu_features() {
    let root = Root::new();
    let read = |bytes: &[u8]| ld_cache::read(&root.write("ld.so.cache", bytes));
    let expected = LdCache::from([
        (
            "libcudart.so.13".into(),
            vec!["/opt/cuda/lib/libcudart.so.13".into()],
        ),
        (
            "libblas.so.3".into(),
            vec![
                "/opt/first/libblas.so.3".into(),
                "/opt/second/libblas.so.3".into(),
            ],
        ),
    ]);
    for bytes in [new_format(), both_formats(3), both_formats(4)] {
        assert_eq!(read(&bytes).as_ref(), Some(&expected));
    }
    for unusable in [
        &[][..],
        &both_formats(4)[..64],
        &new_format()[..100],
        &[0; 200],
    ] {
        assert_eq!(read(unusable), None);
    }
}

#[test]
fn the_loader_tries_the_cache_first_and_ld_so_conf_only_without_one() {
    let root = Root::new();
    let before_the_defaults = |name: &str| {
        let machine = root.context(LINUX).machine;
        let all: Vec<_> = System::new(&machine, &machine.target).candidates(name);
        let all: Vec<_> = all.iter().map(|path| root.inside(path.display())).collect();
        let first_default = all
            .iter()
            .position(|path| *path == format!("/lib/x86_64-linux-gnu/{name}"));
        all[..first_default.unwrap()].to_vec()
    };
    root.write(
        "etc/ld.so.conf",
        b"include /etc/ld.so.conf.d/*.conf\n/opt/listed\n",
    );
    root.write("etc/ld.so.conf.d/cuda.conf", b"# CUDA\n/opt/included\n");
    assert_eq!(
        before_the_defaults("libblas.so.3"),
        ["/opt/included/libblas.so.3", "/opt/listed/libblas.so.3"]
    );
    root.write("etc/ld.so.cache", &new_format());
    assert_eq!(
        before_the_defaults("libblas.so.3"),
        ["/opt/first/libblas.so.3", "/opt/second/libblas.so.3"]
    );
    assert_eq!(before_the_defaults("libtuned.so.1"), [""; 0]);
}

#[test]
fn a_mutated_cache_never_panics_or_gives_more_paths_than_it_has_room_for() {
    for_seeds(|rng| {
        let mut bytes = if rng.bool() {
            new_format()
        } else {
            both_formats(3)
        };
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
        }
        bytes.truncate(rng.usize(..2 * bytes.len()));
        let cache = ld_cache::read(&Root::new().write("ld.so.cache", &bytes)).unwrap_or_default();
        assert!(cache.values().flatten().count() <= bytes.len() / 24);
    });
}
