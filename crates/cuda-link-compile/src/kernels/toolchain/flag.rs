//! nvcc's options as users spell them: which words form one flag, and what kind it is.

use crate::kernels::spec::Output;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    VirtualArchitecture,
    RealArchitectures,
    Gencode,
    AmdArchitecture,
    Relocatable,
    RelocatableObject,
    Cudart,
    Stream,
    Standard,
    HostCompiler,
    Keep,
    KeepFolder,
    OptionsFile,
    Makes(Output),
    /// Its value is for the host compiler, for ptxas, or for another tool.
    ForHost,
    ForPtxas,
    Forwarding,
    /// It asks for a list of headers, which we make anyway.
    ListsHeaders,
    HeaderListFile,
    /// It would change the files that the compiler writes.
    Ours,
    Other,
}

/// Each kind with its spellings. These take a value.
const VALUED: &[(Kind, &str)] = &[
    (Kind::VirtualArchitecture, "-arch --gpu-architecture"),
    (Kind::RealArchitectures, "-code --gpu-code"),
    (Kind::Gencode, "-gencode --generate-code"),
    (Kind::AmdArchitecture, "--offload-arch"),
    (Kind::Relocatable, "-rdc --relocatable-device-code"),
    (Kind::Cudart, "-cudart --cudart"),
    (Kind::Stream, "-default-stream --default-stream"),
    (Kind::Standard, "-std --std"),
    (Kind::HostCompiler, "-ccbin --compiler-bindir"),
    (Kind::KeepFolder, "-keep-dir --keep-dir"),
    (Kind::OptionsFile, "-optf --options-file"),
    (Kind::HeaderListFile, "-MF --dependency-output"),
    (Kind::ForHost, "-Xcompiler --compiler-options"),
    (Kind::ForPtxas, "-Xptxas --ptxas-options"),
    (
        Kind::Forwarding,
        "-Xlinker --linker-options -Xnvlink --nvlink-options",
    ),
    (
        Kind::Forwarding,
        "-Xarchive -Xcudafe -Xfatbin -Xcicc -Xclang",
    ),
];
const BARE: &[(Kind, &str)] = &[
    (Kind::RelocatableObject, "-dc --device-c -fgpu-rdc"),
    (Kind::Keep, "-keep --keep -save-temps --save-temps"),
    (
        Kind::Makes(Output::Library),
        "-c --compile -dw --device-w -lib --lib",
    ),
    (Kind::Makes(Output::Ptx), "-ptx --ptx"),
    (Kind::Makes(Output::Cubin), "-cubin --cubin"),
    (Kind::Makes(Output::Fatbin), "-fatbin --fatbin"),
    (Kind::ListsHeaders, "-MD -MMD"),
    (
        Kind::Ours,
        "-o --output-file -odir --output-directory -E --preprocess -M -MM --generate-dependencies",
    ),
    (
        Kind::Ours,
        "-dlink --device-link -link --link -run --run -dryrun --dryrun -cuda --cuda",
    ),
    (
        Kind::Ours,
        "-optix-ir --optix-ir -ltoir --ltoir -fdevice-syntax-only --fdevice-syntax-only",
    ),
];

/// An option with its value, and the words that it was written in.
pub struct Flag<'a> {
    pub kind: Kind,
    pub value: String,
    pub words: &'a [String],
}

pub fn parse(mut words: &[String]) -> Vec<Flag<'_>> {
    let mut flags = Vec::new();
    while let Some(word) = words.first() {
        let (option, joined) = word
            .trim()
            .split_once(['=', ' '])
            .unwrap_or((word.trim(), ""));
        let kind_in = |table: &[(Kind, &str)]| {
            table
                .iter()
                .find(|(_, names)| names.split(' ').any(|name| name == option))
                .map(|(kind, _)| *kind)
        };
        let has_value_apart = kind_in(VALUED).is_some() && joined.is_empty();
        let (own, rest) = words.split_at(if has_value_apart {
            words.len().min(2)
        } else {
            1
        });
        let value = own
            .get(1)
            .map_or(joined, String::as_str)
            .trim()
            .trim_matches('"')
            .to_owned();
        flags.push(Flag {
            kind: kind_in(VALUED).or(kind_in(BARE)).unwrap_or(Kind::Other),
            value,
            words: own,
        });
        words = rest;
    }
    flags
}

impl Flag<'_> {
    /// The items of its value, which nvcc reads as a list.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.value.split([',', ' ']).filter(|item| !item.is_empty())
    }
}

/// The value of `-ccbin`, which conda's activation sets. nvcc objects to getting it twice.
pub(super) fn host_compiler(words: &[String]) -> Option<String> {
    let flag = parse(words)
        .into_iter()
        .rfind(|flag| flag.kind == Kind::HostCompiler)?;
    Some(flag.value).filter(|value| !value.is_empty())
}

/// Whether the flags say how far device code is optimised. nvcc then objects to `-Ofc`.
pub(super) fn sets_optimisation(words: &[String]) -> bool {
    parse(words).iter().any(|flag| match flag.kind {
        Kind::ForPtxas => flag
            .items()
            .any(|item| item.starts_with("-O") || item.contains("-opt-level")),
        _ => ["-G", "--device-debug", "-Ofc", "--Ofast-compile"]
            .iter()
            .any(|own| flag.words[0].starts_with(own)),
    })
}

/// The host flags that undo those which packagers set for C++.
/// rustc's linker cannot read gcc's LTO objects, nor put PIE code in a cdylib.
pub(super) fn antidotes(host_flags: &[impl AsRef<str>]) -> Vec<&'static str> {
    let has = |start: &&str| {
        host_flags
            .iter()
            .any(|flag| flag.as_ref().starts_with(start))
    };
    let mut antidotes = Vec::new();
    antidotes.extend(has(&"-flto").then_some("-fno-lto"));
    antidotes.extend(
        ["-fPIE", "-fpie", "-fno-pi", "-fno-PI"]
            .iter()
            .any(has)
            .then_some("-fPIC"),
    );
    antidotes
}
