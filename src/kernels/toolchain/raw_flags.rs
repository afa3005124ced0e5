//! Raw flags that change what is built. Each acts as its method does, or is refused by naming that.

use std::ffi::OsString;

use super::arch;
use crate::base::{Code, Finding, Result, text};
use crate::context::{Setting, Variables};
use crate::kernels::spec::{Cudart, FileSpec, Output, Spec};

pub(super) const VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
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
    Makes(Output),
    /// Its value is another tool's option.
    Forwarding,
    /// It would change the files that the compiler writes.
    Ours,
}

fn kind(option: &str) -> Option<Kind> {
    Some(match option {
        "-arch" | "--gpu-architecture" => Kind::VirtualArchitecture,
        "-code" | "--gpu-code" => Kind::RealArchitectures,
        "-gencode" | "--generate-code" => Kind::Gencode,
        "--offload-arch" => Kind::AmdArchitecture,
        "-rdc" | "--relocatable-device-code" => Kind::Relocatable,
        "-dc" | "--device-c" | "-fgpu-rdc" => Kind::RelocatableObject,
        "-cudart" | "--cudart" => Kind::Cudart,
        "-default-stream" | "--default-stream" => Kind::Stream,
        "-std" | "--std" => Kind::Standard,
        "-ccbin" | "--compiler-bindir" => Kind::HostCompiler,
        "-keep" | "--keep" | "-save-temps" | "--save-temps" => Kind::Keep,
        "-keep-dir" | "--keep-dir" => Kind::KeepFolder,
        "-c" | "--compile" | "-dw" | "--device-w" | "-lib" | "--lib" => Kind::Makes(Output::Library),
        "-ptx" | "--ptx" => Kind::Makes(Output::Ptx),
        "-cubin" | "--cubin" => Kind::Makes(Output::Cubin),
        "-fatbin" | "--fatbin" => Kind::Makes(Output::Fatbin),
        "-Xcompiler" | "-Xptxas" | "-Xlinker" | "-Xnvlink" | "-Xarchive" | "-Xcudafe" | "-Xfatbin" | "-Xcicc"
        | "-Xclang" | "--compiler-options" | "--ptxas-options" | "--linker-options" | "--nvlink-options" => {
            Kind::Forwarding
        }
        "-o"
        | "--output-file"
        | "-odir"
        | "--output-directory"
        | "-E"
        | "--preprocess"
        | "-M"
        | "-MM"
        | "-MMD"
        | "-MF"
        | "--generate-dependencies"
        | "--dependency-output"
        | "-dlink"
        | "--device-link"
        | "-link"
        | "--link"
        | "-run"
        | "--run"
        | "-cuda"
        | "--cuda"
        | "-optix-ir"
        | "--optix-ir"
        | "-ltoir"
        | "--ltoir"
        | "-dryrun"
        | "--dryrun"
        | "-fdevice-syntax-only"
        | "--fdevice-syntax-only" => Kind::Ours,
        _ => return None,
    })
}

/// An option with its value, and the words that it was written in.
struct Flag<'a> {
    kind: Option<Kind>,
    value: String,
    words: &'a [String],
}

fn parse(mut words: &[String]) -> Vec<Flag<'_>> {
    let mut flags = Vec::new();
    while let Some(word) = words.first() {
        let (option, joined) = word.trim().split_once(['=', ' ']).unwrap_or((word.trim(), ""));
        let kind = kind(option);
        let is_bare = matches!(kind, None | Some(Kind::RelocatableObject | Kind::Keep | Kind::Makes(_) | Kind::Ours));
        let (own, rest) = words.split_at(if is_bare || !joined.is_empty() { 1 } else { words.len().min(2) });
        let value = own.get(1).map_or(joined, String::as_str).trim().trim_matches('"').to_owned();
        flags.push(Flag { kind, value, words: own });
        words = rest;
    }
    flags
}

impl Flag<'_> {
    /// Whether the compiler gets it as it stands. We have no way to ask for code in NVVM's own form.
    fn stays(&self) -> bool {
        matches!(self.kind, None | Some(Kind::Forwarding | Kind::Keep | Kind::KeepFolder))
            || self.value.contains("lto_")
    }

    fn fault(&self, source: &str, fix: &str) -> Finding {
        Finding::fault(Code::BadValue, format!("\"{}\" in {source} cannot be passed on", self.words.join(" "))).fix(fix)
    }
}

/// Applies the `flags` of `source` to the whole build, and to the `file`. Returns the architectures that they list.
fn apply(flags: &[Flag<'_>], source: &str, spec: &mut Spec, file: &mut FileSpec) -> Result<Option<Setting>> {
    let value = |kind| flags.iter().rfind(|flag| flag.kind == Some(kind) && !flag.stays()).map(|flag| &*flag.value);
    let mut architectures = Vec::new();
    for flag in flags.iter().filter(|flag| !flag.stays()) {
        let Some(kind) = flag.kind else { continue };
        match (kind, &*flag.value) {
            (Kind::Relocatable, "true") | (Kind::RelocatableObject, _) => spec.separate = true,
            (Kind::Relocatable, "false") | (Kind::Stream, "legacy" | "null") | (Kind::HostCompiler, _) => {}
            (Kind::Stream, "per-thread") => spec.per_thread_stream = true,
            (Kind::Cudart, "static") => spec.cudart = Some(Cudart::Static),
            (Kind::Cudart, "shared") => spec.cudart = Some(Cudart::Shared),
            (Kind::Cudart, "none") => spec.cudart = Some(Cudart::None),
            (Kind::Standard, standard) if !standard.is_empty() => file.standard = Some(standard.to_owned()),
            (Kind::VirtualArchitecture, _) if value(Kind::RealArchitectures).is_some() => {}
            (Kind::VirtualArchitecture, name) if name.starts_with("sm_") => architectures.push(format!("{name}+PTX")),
            (Kind::VirtualArchitecture | Kind::AmdArchitecture, name) if !name.is_empty() => {
                architectures.push(name.to_owned());
            }
            (Kind::RealArchitectures, codes) => {
                architectures.extend(generated(value(Kind::VirtualArchitecture).unwrap_or_default(), codes));
            }
            (Kind::Gencode, pair) if pair.starts_with("arch=") && pair.contains(",code=") => {
                let (through, codes) = pair["arch=".len()..].split_once(",code=").unwrap_or_default();
                architectures.extend(generated(through, codes));
            }
            (Kind::Makes(output), _) if output == spec.output => {}
            (Kind::Makes(output), _) => return Err(flag.fault(source, &format!("call .output(Output::{output:?})"))),
            (Kind::Ours, _) => {
                let fix =
                    "leave it out: .output() chooses what is made, and .separate_compilation(true) links device code";
                return Err(flag.fault(source, fix));
            }
            _ => return Err(flag.fault(source, "give it one of the values that `nvcc --help` lists")),
        }
    }
    Ok((!architectures.is_empty()).then(|| Setting::new(source.to_owned(), &architectures.join(" "))))
}

/// What `arch=compute_80,code=[sm_86,compute_80]` asks for, as items of a list.
fn generated(through: &str, codes: &str) -> Vec<String> {
    let through = through.trim_start_matches("compute_");
    let number = through.trim_end_matches(['a', 'f']);
    let item = |code: String| match &through[number.len()..] {
        _ if !code.starts_with("sm_") || number.is_empty() => code,
        _ if code.ends_with(['a', 'f']) => format!("{code}({number})"),
        suffix => format!("{code}{suffix}({number})"),
    };
    arch::split(&codes.replace('\\', "")).into_iter().map(item).collect()
}

/// The spec with its raw flags turned into choices. `inherited` are nvcc's variables, if it is the compiler.
pub(super) fn settle(asked: &Spec, inherited: &[Inherited]) -> Result<Spec> {
    let mut spec = asked.clone();
    let (mut common, mut customs) = (std::mem::take(&mut spec.common), std::mem::take(&mut spec.customs));
    let mut kinds = Vec::new();
    for Inherited { name, words } in inherited {
        let (flags, standard) = (parse(words), common.standard.clone());
        let listed = apply(&flags, name, &mut spec, &mut common)?;
        common.inherited_architectures.extend(listed);
        // As with nvcc, what is put in front gives way.
        common.standard = standard.filter(|_| *name == VARIABLES[0]).or(common.standard);
        kinds.extend(flags.iter().filter_map(|flag| flag.kind));
    }
    for file in [&mut common].into_iter().chain(customs.iter_mut().map(|(_, file)| file)) {
        let words = std::mem::take(&mut file.flags);
        let flags = parse(&words);
        let listed = apply(&flags, "Kernels::flag", &mut spec, file)?;
        file.architectures.extend(listed);
        file.flags = flags.iter().filter(|flag| flag.stays()).flat_map(|flag| flag.words).cloned().collect();
        kinds.extend(flags.iter().filter_map(|flag| flag.kind));
    }
    let keeps_intermediates = kinds.contains(&Kind::Keep) && !kinds.contains(&Kind::KeepFolder);
    Ok(Spec { common, customs, keeps_intermediates, ..spec })
}

/// The value of `-ccbin`, which conda's activation sets. nvcc objects to getting it twice.
pub(super) fn host_compiler(words: &[String]) -> Option<String> {
    let flag = parse(words).into_iter().rfind(|flag| flag.kind == Some(Kind::HostCompiler))?;
    Some(flag.value).filter(|value| !value.is_empty())
}

/// One of the variables that nvcc takes flags from.
pub(super) struct Inherited {
    pub name: &'static str,
    /// As they are spelled there, with their quotes.
    pub words: Vec<String>,
}

impl Inherited {
    pub fn read(env: &Variables) -> [Inherited; 2] {
        let words = |name| text::spelled_words(&env.raw(name).unwrap_or_default().to_string_lossy());
        VARIABLES.map(|name| Inherited { name, words: words(name) })
    }

    /// The variable's new value, if it has flags that are on our own command line by now.
    pub fn remainder(&self) -> Option<(OsString, OsString)> {
        let flags = parse(&self.words);
        let kept: Vec<_> = flags.iter().filter(|flag| flag.stays()).map(|flag| flag.words.join(" ")).collect();
        (kept.len() < flags.len()).then(|| (self.name.into(), kept.join(" ").into()))
    }
}
