//! Builds the smallest PE, import library and Mach-O files that have the tables which the readers
//! need. They cannot be run.

fn put(bytes: &mut [u8], at: usize, value: u32) {
    bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
}

/// Returns a 64-bit DLL. Each import is a library's name, or `library!symbol`.
pub fn dll(imports: &[&str], exports: &[&str]) -> Vec<u8> {
    // One section, whose addresses equal its file offsets: import descriptors, export directory,
    // then the rest.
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
        let thunk = if symbol.is_empty() { 0 } else { hint.into() };
        let thunks = append(&mut bytes, &[thunk, 0].map(u64::to_le_bytes).concat());
        put(&mut bytes, START + 20 * index, thunks);
        put(&mut bytes, START + 20 * index + 12, name);
    }
    let names: Vec<_> = exports
        .iter()
        .flat_map(|name| append(&mut bytes, format!("{name}\0").as_bytes()).to_le_bytes())
        .collect();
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

/// Adds a second section to the result of [`dll`]. Cuts the name to eight bytes, as a linker does.
pub fn with_section(mut dll: Vec<u8>, name: &str, contents: &[u8]) -> Vec<u8> {
    let header = 0x58 + 240 + 40;
    let start = dll.len().next_multiple_of(0x200);
    // The number of sections.
    dll[0x46] = 2;
    let name = &name.as_bytes()[..name.len().min(8)];
    dll[header..header + name.len()].copy_from_slice(name);
    for (at, value) in [(12, 0x10_0000), (16, contents.len()), (20, start)] {
        put(&mut dll, header + at, value as u32);
    }
    dll.resize(start, 0);
    [&dll, contents].concat()
}

pub fn import_library(symbols: &[&str]) -> Vec<u8> {
    let names: Vec<_> = symbols
        .iter()
        .flat_map(|name| [format!("{name}\0"), format!("__imp_{name}\0")])
        .collect();
    let offsets = std::iter::once(names.len() as u32).chain(names.iter().map(|_| 8));
    let index: Vec<u8> = offsets
        .flat_map(u32::to_be_bytes)
        .chain(names.concat().into_bytes())
        .collect();
    let header = format!("!<arch>\n{:48}{:<10}`\n", "/", index.len());
    [header.into_bytes(), index].concat()
}

/// An arm64 dylib without symbols.
pub fn dylib(install_name: &str, needed: &[&str], rpaths: &[&str]) -> Vec<u8> {
    Dylib {
        install_name,
        needed,
        rpaths,
        ..Dylib::default()
    }
    .bytes()
}

#[derive(Clone, Copy, Default)]
pub struct Dylib<'a> {
    pub is_intel: bool,
    pub install_name: &'a str,
    pub needed: &'a [&'a str],
    pub weak: &'a [&'a str],
    pub reexported: &'a [&'a str],
    pub rpaths: &'a [&'a str],
    /// `nm`'s letter (`w` is a weak import), the name, and for an import its library's position
    /// from 1.
    pub symbols: &'a [(char, &'a str, u8)],
}

fn little_endian(words: &[usize]) -> Vec<u8> {
    Vec::from_iter(words.iter().flat_map(|&word| (word as u32).to_le_bytes()))
}

impl Dylib<'_> {
    pub fn bytes(&self) -> Vec<u8> {
        // A load command whose text follows a fixed part of `fixed` bytes.
        let command = |kind: usize, fixed: usize, text: &str| {
            let size = fixed + (text.len() + 1).next_multiple_of(8);
            let mut bytes = little_endian(&[kind, size, fixed]);
            bytes.resize(fixed, 0);
            bytes.extend(text.bytes());
            bytes.resize(size, 0);
            bytes
        };
        let mut commands = vec![command(0xd, 24, self.install_name)];
        for (kind, fixed, texts) in [
            (0xc, 24, self.needed),
            (0x8000_0018, 24, self.weak),
            (0x8000_001f, 24, self.reexported),
            (0x8000_001c, 16, self.rpaths),
        ] {
            commands.extend(texts.iter().map(|text| command(kind, fixed, text)));
        }

        let (mut table, mut names) = (Vec::new(), vec![0]);
        for &(letter, name, library) in self.symbols {
            let (kind, section, flags) = match letter {
                'T' => (0xf, 1, 0),
                't' => (0xe, 1, 0),
                'w' => (1, 0, 0x40),
                _ => (1, 0, 0),
            };
            table.extend(little_endian(&[names.len()]));
            table.extend([kind, section, flags, library]);
            table.extend([0; 8]);
            names.extend(name.bytes().chain([0]));
        }
        let commands_size = commands.concat().len() + 24;
        let table_start = 32 + commands_size;
        let names_start = table_start + table.len();
        let count = self.symbols.len();
        let symtab = [2, 24, table_start, count, names_start, names.len()];
        commands.push(little_endian(&symtab));

        let cpu = if self.is_intel {
            0x0100_0007
        } else {
            0x0100_000c
        };
        let header = [0xfeed_facf, cpu, 0, 6, commands.len(), commands_size, 0, 0];
        [little_endian(&header), commands.concat(), table, names].concat()
    }
}

/// Returns one file with a slice for each CPU, as `lipo` makes it.
pub fn universal(slices: &[Dylib]) -> Vec<u8> {
    let mut header = vec![0xcafe_babe, slices.len() as u32];
    let mut body = Vec::new();
    for slice in slices.iter().map(Dylib::bytes) {
        let cpu = u32::from_le_bytes(slice[4..8].try_into().unwrap());
        let offset = 8 + 20 * slices.len() + body.len();
        header.extend([cpu, 0, offset as u32, slice.len() as u32, 3]);
        body.extend(slice);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    let header = header.into_iter().flat_map(u32::to_be_bytes);
    header.chain(body).collect()
}
