//! The smallest PE, import library and Mach-O files that have the tables we read. They cannot be run.

fn put(bytes: &mut [u8], at: usize, value: u32) {
    bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
}

/// A 64-bit DLL. Each import is a library's name, or `library!symbol`.
pub fn dll(imports: &[&str], exports: &[&str]) -> Vec<u8> {
    // One section, whose addresses equal its file offsets: import descriptors, export directory, then the rest.
    const START: usize = 0x200;
    let export_directory = START + 20 * (imports.len() + 1);
    let mut bytes = vec![0; export_directory + 40];
    let append = |bytes: &mut Vec<u8>, data: &[u8]| {
        bytes.extend(data);
        (bytes.len() - data.len()) as u32
    };
    for (index, import) in imports.iter().enumerate() {
        let (library, symbol) = import.split_once('!').unwrap_or((import, ""));
        let name = append(&mut bytes, format!("{library}\0").as_bytes());
        let hint = append(&mut bytes, format!("\0\0{symbol}\0").as_bytes());
        let thunks = append(
            &mut bytes,
            &[if symbol.is_empty() { 0 } else { u64::from(hint) }, 0].map(u64::to_le_bytes).concat(),
        );
        put(&mut bytes, START + 20 * index, thunks);
        put(&mut bytes, START + 20 * index + 12, name);
    }
    let names: Vec<_> =
        exports.iter().flat_map(|name| append(&mut bytes, format!("{name}\0").as_bytes()).to_le_bytes()).collect();
    let names = append(&mut bytes, &names);
    let size = (bytes.len() - START) as u32;
    let (optional, section) = (0x58, 0x58 + 240);
    for (at, value) in [
        (0, 0x5a4d),
        (0x3c, 0x40),
        (0x40, 0x4550),
        (0x44, 0x0001_8664),
        (0x54, 240),
        (optional, 0x20b),
        (optional + 108, 16),
        (optional + 112, export_directory as u32),
        (optional + 116, 40),
        (optional + 120, START as u32),
        (section + 12, START as u32),
        (section + 16, size),
        (section + 20, START as u32),
        (export_directory + 24, exports.len() as u32),
        (export_directory + 32, names),
    ] {
        put(&mut bytes, at, value);
    }
    bytes
}

pub fn import_library(symbols: &[&str]) -> Vec<u8> {
    let names: Vec<_> = symbols.iter().flat_map(|name| [format!("{name}\0"), format!("__imp_{name}\0")]).collect();
    let offsets = std::iter::once(names.len() as u32).chain(names.iter().map(|_| 8));
    let index: Vec<u8> = offsets.flat_map(u32::to_be_bytes).chain(names.concat().into_bytes()).collect();
    [format!("!<arch>\n{:48}{:<10}`\n", "/", index.len()).into_bytes(), index].concat()
}

/// An arm64 dylib.
pub fn dylib(own_name: &str, needed: &[&str], rpaths: &[&str]) -> Vec<u8> {
    let command = |kind: u32, fixed: usize, text: &str| {
        let mut bytes = [vec![0; fixed], text.as_bytes().to_vec(), vec![0; 8 - text.len() % 8]].concat();
        let size = bytes.len() as u32;
        [(0, kind), (4, size), (8, fixed as u32)].into_iter().for_each(|(at, value)| put(&mut bytes, at, value));
        bytes
    };
    let mut commands = vec![command(0xd, 24, own_name)];
    commands.extend(needed.iter().map(|name| command(0xc, 24, name)));
    commands.extend(rpaths.iter().map(|path| command(0x8000_001c, 16, path)));
    let header = [0xfeed_facf, 0x0100_000c, 0, 6, commands.len() as u32, commands.concat().len() as u32, 0, 0];
    [header.map(u32::to_le_bytes).concat(), commands.concat()].concat()
}
