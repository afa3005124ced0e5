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
            &[
                if symbol.is_empty() {
                    0
                } else {
                    u64::from(hint)
                },
                0,
            ]
            .map(u64::to_le_bytes)
            .concat(),
        );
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

/// A DLL from `dll` with a second section. As a linker does, this cuts the name to eight bytes.
pub fn with_section(mut dll: Vec<u8>, name: &str, contents: &[u8]) -> Vec<u8> {
    let (header, start) = (0x58 + 240 + 40, dll.len().next_multiple_of(0x200));
    dll[0x46] = 2;
    dll[header..header + 8]
        .iter_mut()
        .zip(name.bytes())
        .for_each(|(byte, letter)| *byte = letter);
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
    [
        format!("!<arch>\n{:48}{:<10}`\n", "/", index.len()).into_bytes(),
        index,
    ]
    .concat()
}

/// An arm64 dylib without symbols.
pub fn dylib(own_name: &str, needed: &[&str], rpaths: &[&str]) -> Vec<u8> {
    Dylib {
        own_name,
        needed,
        rpaths,
        ..Dylib::default()
    }
    .bytes()
}

#[derive(Clone, Copy, Default)]
pub struct Dylib<'a> {
    pub is_intel: bool,
    pub own_name: &'a str,
    pub needed: &'a [&'a str],
    pub weak: &'a [&'a str],
    pub reexported: &'a [&'a str],
    pub rpaths: &'a [&'a str],
    /// `nm`'s letter (`w` is a weak import), the name, and for an import its library's position from 1.
    pub symbols: &'a [(char, &'a str, u8)],
}

impl Dylib<'_> {
    pub fn bytes(&self) -> Vec<u8> {
        let command = |kind: u32, fixed: usize, text: &str| {
            let mut bytes = [
                vec![0; fixed],
                text.as_bytes().to_vec(),
                vec![0; 8 - text.len() % 8],
            ]
            .concat();
            let size = bytes.len() as u32;
            [(0, kind), (4, size), (8, fixed as u32)]
                .into_iter()
                .for_each(|(at, value)| put(&mut bytes, at, value));
            bytes
        };
        let mut commands = vec![command(0xd, 24, self.own_name)];
        for (kind, names) in [
            (0xc, self.needed),
            (0x8000_0018, self.weak),
            (0x8000_001f, self.reexported),
        ] {
            commands.extend(names.iter().map(|name| command(kind, 24, name)));
        }
        commands.extend(
            self.rpaths
                .iter()
                .map(|path| command(0x8000_001c, 16, path)),
        );

        let (mut table, mut names) = (Vec::new(), vec![0]);
        for &(letter, name, library) in self.symbols {
            let (kind, section, flags) = match letter {
                'T' => (0xf, 1, 0),
                't' => (0xe, 1, 0),
                'w' => (1, 0, 0x40),
                _ => (1, 0, 0),
            };
            table.extend(
                [
                    &(names.len() as u32).to_le_bytes()[..],
                    &[kind, section, flags, library],
                    &[0; 8],
                ]
                .concat(),
            );
            names.extend(name.bytes().chain([0]));
        }
        let start = 32 + commands.concat().len() + 24;
        let symtab = [
            2,
            24,
            start,
            self.symbols.len(),
            start + table.len(),
            names.len(),
        ];
        commands.push(symtab.map(|word| (word as u32).to_le_bytes()).concat());

        let cpu = if self.is_intel {
            0x0100_0007
        } else {
            0x0100_000c
        };
        let header = [
            0xfeed_facf,
            cpu,
            0,
            6,
            commands.len() as u32,
            commands.concat().len() as u32,
            0,
            0,
        ];
        [
            header.map(u32::to_le_bytes).concat(),
            commands.concat(),
            table,
            names,
        ]
        .concat()
    }
}

/// One file with a slice for each CPU, as `lipo` makes it.
pub fn universal(slices: &[Dylib]) -> Vec<u8> {
    let (mut header, mut body) = (vec![0xcafe_babe, slices.len() as u32], Vec::new());
    for slice in slices.iter().map(Dylib::bytes) {
        let cpu = u32::from_le_bytes(slice[4..8].try_into().unwrap());
        header.extend([
            cpu,
            0,
            (8 + 20 * slices.len() + body.len()) as u32,
            slice.len() as u32,
            3,
        ]);
        body.extend(slice);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    header
        .into_iter()
        .flat_map(u32::to_be_bytes)
        .chain(body)
        .collect()
}
