//! What a compiler's flags say about the files that it reads and about its result.

use std::path::{Path, PathBuf};

use cuda_link_core::base::{Encoding, files, text};

use super::compiler::{Action, Compiler, Dialect};
use super::flags::{self, Flag, Kind};

/// The compilers add the words in this variable before their arguments.
const PREPENDED: &str = "NVCC_PREPEND_FLAGS";
/// And those in these after them. `nvcc.profile` adds to the last six.
const APPENDED: [&str; 11] = [
    "NVCC_APPEND_FLAGS",
    "HIPCC_COMPILE_FLAGS_APPEND",
    "CCC_OVERRIDE_OPTIONS",
    "CL",
    "_CL_",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "CUDAFE_FLAGS",
    "NVVM_FLAGS",
    "OCG_FLAGS",
    "PTXAS_FLAGS",
];
const INCLUDE_PATHS: [&str; 2] = ["CPATH", "CPLUS_INCLUDE_PATH"];
/// These choose the programs that a compiler runs.
const PROGRAM_PATHS: [&str; 5] = [
    "GCC_EXEC_PREFIX",
    "COMPILER_PATH",
    "NIX_CFLAGS_COMPILE",
    "HIP_CLANG_PATH",
    "HIP_DEVICE_LIB_PATH",
];

/// A command line without its source, its outputs and its action. Many compiles can share one.
pub struct Arguments {
    pub action: Action,
    pub words: Vec<String>,
    pub(super) flags: Vec<Flag>,
    /// The flags that `flags` hand to the host compiler.
    pub(super) host_flags: Vec<Flag>,
    pub(super) effects: Effects,
}

/// What all flags say together, with those in variables and in options files.
#[derive(Default)]
pub(super) struct Effects {
    /// The value of the last `-ccbin`.
    pub host_compiler: Option<String>,
    /// The host compiler's flags that may change its own folders or its target.
    pub probe_flags: Vec<String>,
    pub include_dirs: Vec<PathBuf>,
    pub forced_includes: Vec<String>,
    pub defines: Vec<String>,
    /// Options files, and any other existing file that a flag names.
    pub named_files: Vec<PathBuf>,
    pub has_debug_info: bool,
    /// A flag such as `-march=native`, which means something else on each machine.
    pub native_flag: Option<String>,
    /// cl then lists its headers in UTF-8.
    pub has_utf8_flag: bool,
    /// Why no earlier result may be used.
    pub uncacheable: Option<String>,
    /// The first flag whose effects we do not fully know.
    pub unsupported: Option<String>,
}

impl Arguments {
    /// Takes any words. [`parse`](super::parse) is stricter.
    pub fn new(compiler: &Compiler, action: Action, words: Vec<String>) -> Arguments {
        let flags = flags::parse(&words);
        let in_variable = |name: &str| {
            let value = compiler.variable(name).unwrap_or_default();
            flags::parse(&text::words(&value.to_string_lossy()))
        };
        let mut effects = Effects::default();
        if compiler.dialect == Dialect::Gcc {
            effects.add_all(compiler, &flags, true);
        } else {
            let mut all = in_variable(PREPENDED);
            all.extend_from_slice(&flags);
            all.extend(APPENDED.into_iter().flat_map(in_variable));
            effects.add_all(compiler, &all, false);
        }
        effects
            .include_dirs
            .extend(include_dirs_in_variables(compiler));
        let host_flags = flags::for_host_compiler(compiler.host.os, &flags);
        Arguments {
            action,
            words,
            flags,
            host_flags,
            effects,
        }
    }

    /// Every variable that can change a result.
    pub fn variables() -> impl Iterator<Item = &'static str> {
        [PREPENDED]
            .into_iter()
            .chain(APPENDED)
            .chain(INCLUDE_PATHS)
            .chain(PROGRAM_PATHS)
    }

    /// Whether the result holds the full paths of its sources, and so serves only this folder.
    pub fn records_paths(&self) -> bool {
        // cl makes every path a full one.
        self.effects.has_debug_info || self.is_for_msvc()
    }

    pub(super) fn is_for_msvc(&self) -> bool {
        let stem = self
            .effects
            .host_compiler
            .as_ref()
            .and_then(|path| Path::new(path).file_stem());
        stem.is_some_and(|stem| stem.eq_ignore_ascii_case("cl"))
    }

    /// The encoding of the names in the compiler's depfile.
    pub(super) fn depfile_encoding(&self, compiler: &Compiler) -> Encoding {
        if self.effects.has_utf8_flag {
            Encoding::Utf8
        } else {
            compiler.encoding()
        }
    }
}

pub(super) fn include_dirs_in_variables(compiler: &Compiler) -> Vec<PathBuf> {
    let lists = INCLUDE_PATHS
        .iter()
        .filter_map(|name| compiler.variable(name));
    lists.flat_map(std::env::split_paths).collect()
}

impl Effects {
    fn add_all(&mut self, compiler: &Compiler, flags: &[Flag], is_for_host: bool) {
        for flag in flags {
            self.add(compiler, flag, is_for_host);
        }
        let forwarded = flags::for_host_compiler(compiler.host.os, flags);
        if !forwarded.is_empty() {
            self.add_all(compiler, &forwarded, true);
        }
    }

    fn add(&mut self, compiler: &Compiler, flag: &Flag, is_for_host: bool) {
        match flag.kind {
            Kind::IncludeDir | Kind::OtherIncludeDir => {
                self.include_dirs
                    .extend(flag.paths().into_iter().map(PathBuf::from));
            }
            Kind::ForcedInclude => {
                self.forced_includes
                    .extend(flag.paths().into_iter().map(String::from));
            }
            Kind::Define => self.add_define(flag),
            Kind::Undefine | Kind::ForHost | Kind::Threads => {}
            Kind::HostCompiler => self.host_compiler = Some(flag.value().to_owned()),
            Kind::OptionsFile => {
                for file in flag.paths() {
                    self.add_options_file(compiler, file.as_ref(), is_for_host);
                }
            }
            Kind::ForPreprocessor => {
                let words = Vec::from_iter(flag.value().split(',').map(String::from));
                self.add_all(compiler, &flags::parse_host(&words), true);
            }
            Kind::IncludePrefix | Kind::Keep | Kind::Timing => self.refuse_to_cache(flag),
            _ => self.add_other(compiler, flag, is_for_host),
        }
    }

    fn add_define(&mut self, flag: &Flag) {
        let define = flag.text();
        if define.contains("__DATE__") || define.contains("__TIME") {
            self.uncacheable = Some(format!("{define} tells the time"));
        }
        self.defines.push(define);
    }

    fn add_options_file(&mut self, compiler: &Compiler, file: &Path, is_for_host: bool) {
        // A file may name itself.
        if self.named_files.iter().any(|known| known == file) {
            return;
        }
        self.named_files.push(file.to_owned());
        let contents = files::read_text(&compiler.working_dir.join(file)).unwrap_or_default();
        let parse = if is_for_host {
            flags::parse_host
        } else {
            flags::parse
        };
        self.add_all(compiler, &parse(&text::words(&contents)), is_for_host);
    }

    fn add_other(&mut self, compiler: &Compiler, flag: &Flag, is_for_host: bool) {
        let text = flag.text();
        let is_native = text.ends_with("=native") || flag.value() == "native";
        if is_native && text.starts_with("-m") {
            self.native_flag = Some(text.clone());
        } else if is_native {
            self.refuse_to_cache(flag);
        }
        let has_side_effect = matches!(flag.kind, Kind::SideEffect | Kind::Verbose);
        if (is_for_host || self.native_flag.as_ref() == Some(&text)) && !has_side_effect {
            self.probe_flags.extend_from_slice(&flag.words);
        }
        if !is_understood(flag.kind, is_for_host) {
            self.unsupported.get_or_insert(text.clone());
        }
        self.has_debug_info |= matches!(
            flag.kind,
            Kind::DebugInfo | Kind::DeviceDebug | Kind::Instrumentation
        );
        self.has_utf8_flag |= asks_for_utf8(&text);

        // Naming too many files only costs a compile, so every piece that is a file counts as read.
        let pieces = flag
            .words
            .iter()
            .flat_map(|word| word.split(['=', ',']))
            .map(Path::new);
        let existing = pieces.filter(|piece| compiler.working_dir.join(piece).is_file());
        self.named_files.extend(existing.map(PathBuf::from));
    }

    fn refuse_to_cache(&mut self, flag: &Flag) {
        self.uncacheable = Some(format!("the flags have {}", flag.text()));
    }
}

/// Whether a flag changes only the result's contents or the compiler's messages. Flags that name
/// the action or a file get here only from a variable or an options file.
fn is_understood(kind: Kind, is_for_host: bool) -> bool {
    match kind {
        // CMake reads the host compiler's steps to learn about this very machine.
        Kind::Verbose => !is_for_host,
        Kind::Unknown | Kind::SideEffect | Kind::Instrumentation => false,
        Kind::Action(_) | Kind::RelocatableObject | Kind::Archive => false,
        Kind::OtherPhase | Kind::Query => false,
        Kind::Input | Kind::Output | Kind::OutputDir => false,
        Kind::Depfile | Kind::UserDepfile | Kind::DepfilePath | Kind::DepfileTarget => false,
        _ => true,
    }
}

fn asks_for_utf8(flag: &str) -> bool {
    const SPELLINGS: [&str; 3] = [
        "utf-8",
        "execution-charset:utf-8",
        "execution-charset:.65001",
    ];
    let name = flag.strip_prefix(['/', '-']).unwrap_or_default();
    SPELLINGS
        .iter()
        .any(|spelling| spelling.eq_ignore_ascii_case(name))
}
