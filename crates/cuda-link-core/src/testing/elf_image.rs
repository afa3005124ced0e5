//! Builds an x86-64 shared library with the tables that a linker writes. It shares no code with the
//! readers, and cannot be run.

/// Where the file is mapped, so that an address is not its offset.
const BASE: usize = 0x1_0000;
/// After the file's header and those of two segments.
const START: usize = 64 + 2 * 56;

#[derive(Clone, Copy)]
pub struct Elf<'a> {
    pub soname: &'a str,
    pub needed: &'a [&'a str],
    /// `nm`'s letter and the name. A trailing `@` puts the symbol in a version that is not the
    /// default.
    pub symbols: &'a [(char, &'a str)],
    /// The size of the GNU hash table. With 0 there is none.
    pub buckets: u32,
    /// The first is the file's own name, and each later one has the one before as its parent.
    pub versions_defined: &'a [&'a str],
    /// By library. A trailing `?` makes the need weak.
    pub versions_needed: &'a [(&'a str, &'a [&'a str])],
    pub sections: &'a [(&'a str, &'a [u8])],
}

struct Section<'a> {
    name: &'a str,
    kind: usize,
    /// The section that it refers to, its `sh_info`, and the size of an entry.
    table: [usize; 3],
    contents: Vec<u8>,
}

impl<'a> Section<'a> {
    fn new(name: &'a str, kind: usize, table: [usize; 3], contents: Vec<u8>) -> Section<'a> {
        Section {
            name,
            kind,
            table,
            contents,
        }
    }
}

/// Encodes each value in as many bytes as its width says.
fn fields<const N: usize>(widths: [usize; N], values: [usize; N]) -> Vec<u8> {
    let encode = |(width, value)| (value as u64).to_le_bytes().into_iter().take(width);
    widths.into_iter().zip(values).flat_map(encode).collect()
}

fn intern(names: &mut Vec<u8>, name: &str) -> usize {
    let start = names.len();
    names.extend(name.trim_end_matches(['@', '?']).bytes().chain([0]));
    start
}

fn hash(name: &str) -> u32 {
    name.trim_end_matches('@')
        .bytes()
        .fold(5381, |hash: u32, byte| {
            hash.wrapping_mul(33).wrapping_add(byte.into())
        })
}

/// The distance to the next entry of a list, which is 0 in the last.
fn next(index: usize, count: usize, size: usize) -> usize {
    if index + 1 == count { 0 } else { size }
}

impl Elf<'_> {
    pub const EMPTY: Elf<'static> = Elf {
        soname: "",
        needed: &[],
        symbols: &[],
        buckets: 3,
        versions_defined: &[],
        versions_needed: &[],
        sections: &[],
    };

    pub fn bytes(&self) -> Vec<u8> {
        let mut names = vec![0];
        let mut entries = vec![(14, intern(&mut names, self.soname))];
        entries.extend(self.needed.iter().map(|name| (1, intern(&mut names, name))));
        let mut tables = self.symbol_tables(&mut names);
        tables.extend([self.definitions(&mut names), self.needs(&mut names)]);
        tables.retain(|table| !table.contents.is_empty());
        entries.extend([(5, BASE + START), (10, names.len()), (0, 0)]);
        let dynamic = entries
            .into_iter()
            .flat_map(|(tag, value)| fields([8, 8], [tag, value]))
            .collect();

        // The other tables refer to the names as section 1, and to the symbols as section 3.
        let mut sections = vec![
            Section::new(".dynstr", 3, [0; 3], names),
            Section::new(".dynamic", 6, [1, 0, 16], dynamic),
        ];
        sections.extend(tables);
        for &(name, contents) in self.sections {
            sections.push(Section::new(name, 1, [0; 3], contents.to_vec()));
        }
        lay_out(sections)
    }

    /// The bucket of a symbol that is hashed.
    fn bucket(&self, &(letter, name): &(char, &str)) -> Option<u32> {
        "TWD"
            .contains(letter)
            .then(|| hash(name) % self.buckets.max(1))
    }

    fn symbol_tables(&self, names: &mut Vec<u8>) -> Vec<Section<'static>> {
        let mut symbols = self.symbols.to_vec();
        symbols.sort_by_key(|symbol| (symbol.0 != 't', self.bucket(symbol)));
        let (mut table, mut versions) = (vec![0; 24], vec![0; 2]);
        for &(letter, name) in &symbols {
            let (binding_and_kind, section) = match letter {
                't' => (0x02, 1),
                'T' => (0x12, 1),
                'W' => (0x22, 1),
                'D' => (0x11, 1),
                'w' => (0x22, 0),
                _ => (0x12, 0),
            };
            let name_offset = intern(names, name);
            let values = [name_offset, binding_and_kind, section, section * BASE, 0];
            table.extend(fields([4, 2, 2, 8, 8], values));
            versions.extend(fields([2], [if name.ends_with('@') { 0x8002 } else { 1 }]));
        }
        let locals = 1 + symbols.iter().filter(|(letter, _)| *letter == 't').count();
        vec![
            Section::new(".dynsym", 11, [1, locals, 24], table),
            Section::new(".gnu.version", 0x6fff_ffff, [3, 0, 2], versions),
            Section::new(
                ".gnu.hash",
                0x6fff_fff6,
                [3, 0, 0],
                self.hash_table(&symbols),
            ),
        ]
    }

    fn hash_table(&self, sorted: &[(char, &str)]) -> Vec<u8> {
        if self.buckets == 0 {
            return Vec::new();
        }
        let buckets: Vec<_> = sorted.iter().map(|symbol| self.bucket(symbol)).collect();
        let unhashed = buckets.iter().filter(|bucket| bucket.is_none()).count();
        // The Bloom filter, two long words, lets every name through.
        let mut words = vec![self.buckets, unhashed as u32 + 1, 2, 6, !0, !0, !0, !0];
        let first = |bucket| {
            let index = buckets.iter().position(|other| *other == Some(bucket));
            index.map_or(0, |index| index as u32 + 1)
        };
        words.extend((0..self.buckets).map(first));
        for (index, (_, name)) in sorted.iter().enumerate().skip(unhashed) {
            words.push(hash(name) & !1 | u32::from(buckets.get(index + 1) != buckets.get(index)));
        }
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }

    fn definitions(&self, names: &mut Vec<u8>) -> Section<'static> {
        let all = self.versions_defined;
        let mut contents = Vec::new();
        for index in 0..all.len() {
            let mut listed = vec![all[index]];
            if index >= 2 {
                listed.push(all[index - 1]);
            }
            let is_file = usize::from(index == 0);
            let step = next(index, all.len(), 20 + 8 * listed.len());
            let values = [1, is_file, index + 1, listed.len(), 0, 20, step];
            contents.extend(fields([2, 2, 2, 2, 4, 4, 4], values));
            for (index, name) in listed.iter().enumerate() {
                let step = next(index, listed.len(), 8);
                contents.extend(fields([4, 4], [intern(names, name), step]));
            }
        }
        Section::new(".gnu.version_d", 0x6fff_fffd, [1, all.len(), 0], contents)
    }

    fn needs(&self, names: &mut Vec<u8>) -> Section<'static> {
        let all = self.versions_needed;
        let mut contents = Vec::new();
        let mut number = self.versions_defined.len().max(1);
        for (index, (library, versions)) in all.iter().enumerate() {
            let step = next(index, all.len(), 16 + 16 * versions.len());
            let values = [1, versions.len(), intern(names, library), 16, step];
            contents.extend(fields([2, 2, 4, 4, 4], values));
            for (index, name) in versions.iter().enumerate() {
                let flags = if name.ends_with('?') { 2 } else { 0 };
                let step = next(index, versions.len(), 16);
                number += 1;
                let values = [0, flags, number, intern(names, name), step];
                contents.extend(fields([4, 2, 2, 4, 4], values));
            }
        }
        Section::new(".gnu.version_r", 0x6fff_fffe, [1, all.len(), 0], contents)
    }
}

/// The second section is the dynamic one.
fn lay_out(mut sections: Vec<Section<'_>>) -> Vec<u8> {
    let mut names = vec![0];
    let all = sections
        .iter()
        .map(|section| section.name)
        .chain([".shstrtab"]);
    let name_starts: Vec<_> = all.map(|name| intern(&mut names, name)).collect();
    sections.push(Section::new(".shstrtab", 3, [0; 3], names));

    let (mut body, mut extents) = (Vec::new(), Vec::new());
    let mut headers = vec![0; 64];
    for (section, name) in sections.into_iter().zip(name_starts) {
        let Section { kind, contents, .. } = section;
        let [link, info, entry] = section.table;
        let (at, size) = (START + body.len(), contents.len());
        let values = [name, kind, 2, BASE + at, at, size, link, info, 8, entry];
        headers.extend(fields([4, 4, 8, 8, 8, 8, 4, 4, 8, 8], values));
        extents.push((at, size));
        body.extend(contents);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    let (end, count) = (START + body.len(), extents.len());
    let segment = |kind, (at, size)| {
        fields(
            [4, 4, 8, 8, 8, 8, 8, 8],
            [kind, 4, at, BASE + at, BASE + at, size, size, 8],
        )
    };
    let header = fields(
        [2, 2, 4, 8, 8, 8, 4, 2, 2, 2, 2, 2, 2],
        [3, 62, 1, 0, 64, end, 0, 64, 56, 2, 64, count + 1, count],
    );
    let identity = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    let segments = [segment(1, (0, end)), segment(2, extents[1])].concat();
    [identity, header, segments, body, headers].concat()
}
