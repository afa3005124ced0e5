//! An `ld.so.cache` in each of its formats.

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
pub fn new_format() -> Vec<u8> {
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
pub fn both_formats(old_entries: u32) -> Vec<u8> {
    let old_table = vec![1; (12 * old_entries as usize).next_multiple_of(8)];
    [
        b"ld.so-1.7.0\0".to_vec(),
        old_entries.to_le_bytes().to_vec(),
        old_table,
        new_format(),
    ]
    .concat()
}
