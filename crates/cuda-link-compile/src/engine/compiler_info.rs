//! What the compilers are made of, and where they look for headers by themselves.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use cuda_link_core::base::{files, process, text};

use super::arguments::{self, Arguments};
use super::compiler::{Compiler, Dialect};
use super::flags::Kind;
use super::outcome::Error;

/// These shape nvcc's output, and wheels can upgrade them apart from it.
const NVCC_PROGRAMS: [&str; 5] = [
    "bin/nvcc",
    "bin/ptxas",
    "bin/cudafe++",
    "bin/fatbinary",
    "nvvm/bin/cicc",
];
const NVCC_DATA: [&str; 2] = ["bin/nvcc.profile", "nvvm/libdevice/libdevice.10.bc"];
/// Only the code that nvcc generates includes these, so it does not report them.
const NVCC_HEADERS: [&str; 2] = ["crt/host_runtime.h", "fatbinary_section.h"];
/// The parts of MSVC that lie beside cl.exe.
const MSVC_PARTS: [&str; 2] = ["c1xx.dll", "c2.dll"];

#[derive(Default)]
pub(super) struct CompilerInfo {
    /// The programs and data files that make up the compilers.
    pub parts: Vec<PathBuf>,
    /// Versions, the values of variables, and the host compiler's own commands.
    pub settings: Vec<String>,
    /// The folders of headers that are searched without any flag.
    pub system_dirs: Vec<PathBuf>,
    /// Whether the preprocessor takes `-fmacro-prefix-map`.
    pub maps_prefixes: bool,
    /// Why no earlier result may be used.
    pub uncacheable: Option<String>,
}

/// The program, and its arguments, that is asked about the compilers. Equal probes have equal
/// answers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Probe {
    program: PathBuf,
    words: Vec<String>,
    is_msvc: bool,
}

impl Probe {
    pub fn new(compiler: &Compiler, arguments: &Arguments) -> Probe {
        let (program, mut words, language) = match compiler.dialect {
            Dialect::Nvcc => (
                host_compiler(compiler, arguments),
                arguments.effects.probe_flags.clone(),
                "c++",
            ),
            Dialect::Gcc => (
                compiler.program.clone(),
                arguments.effects.probe_flags.clone(),
                "c++",
            ),
            Dialect::Hipcc => {
                let architectures = arguments
                    .flags
                    .iter()
                    .filter(|flag| flag.kind == Kind::AmdArchitecture);
                let words = architectures.flat_map(|flag| flag.words.clone());
                (compiler.program.clone(), words.collect(), "hip")
            }
        };
        words.extend(["-x", language, "-E", "-v", compiler.host.null_device()].map(String::from));
        Probe {
            program,
            words,
            is_msvc: arguments.is_for_msvc(),
        }
    }

    pub fn run(&self, compiler: &Compiler, timeout: Duration) -> Result<CompilerInfo, Error> {
        let mut info = CompilerInfo::default();
        info.settings.push(compiler.version.clone());
        for name in Arguments::variables() {
            let value = compiler
                .variable(name)
                .map(|value| format!("{name}={}", value.display()));
            info.settings.extend(value);
        }
        info.parts = vec![compiler.program.clone(), self.program.clone()];
        if compiler.dialect == Dialect::Nvcc {
            info.parts.extend(nvcc_parts(compiler));
        }

        if self.is_msvc {
            let list = compiler
                .variable("INCLUDE")
                .unwrap_or_default()
                .to_string_lossy();
            info.system_dirs = list
                .split(';')
                .filter(|dir| !dir.is_empty())
                .map(PathBuf::from)
                .collect();
            info.parts
                .extend(MSVC_PARTS.map(|name| self.program.with_file_name(name)));
        } else {
            let mut command = compiler.command(&self.program);
            let answer = self.ask(command.args(&self.words).env("LC_ALL", "C"), timeout)?;
            info.read_answer(compiler, &answer);
        }
        info.parts = files::unique(
            info.parts
                .into_iter()
                .filter(|part| part.is_file())
                .collect(),
        );
        Ok(info)
    }

    /// A compiler lists its folders even if it then fails, so any exit status will do.
    fn ask(&self, command: &mut Command, timeout: Duration) -> Result<String, Error> {
        let cause = match process::run(command, timeout) {
            Ok(output) if output.status.code().is_some() => return Ok(output.stderr),
            Ok(output) => io::Error::other(format!("it crashed ({})", output.status)),
            Err(error) => error,
        };
        Err(Error::NoAnswer {
            program: self.program.clone(),
            cause,
        })
    }
}

/// The compiler that nvcc will run for host code.
fn host_compiler(compiler: &Compiler, arguments: &Arguments) -> PathBuf {
    let in_flags = arguments.effects.host_compiler.as_ref().map(Path::new);
    let named = in_flags
        .or(compiler.variable("NVCC_CCBIN").map(Path::new))
        .unwrap_or("gcc".as_ref());
    let path = compiler.working_dir.join(named);
    if path.is_dir() {
        return path.join("gcc");
    }
    which::which_in(named, compiler.variable("PATH"), &compiler.working_dir).unwrap_or(path)
}

fn nvcc_parts(compiler: &Compiler) -> Vec<PathBuf> {
    let mut parts = Vec::new();
    for root in [
        files::parent(files::parent(&compiler.program)),
        &compiler.root,
    ] {
        parts.extend(NVCC_PROGRAMS.map(|name| root.join(compiler.host.program(name))));
        parts.extend(NVCC_DATA.map(|name| root.join(name)));
    }
    for name in NVCC_HEADERS {
        let mut places = compiler.include_dirs.iter().map(|dir| dir.join(name));
        parts.extend(places.find(|path| path.is_file()));
    }
    parts
}

impl CompilerInfo {
    /// Reads what `gcc -E -v` or clang prints. That shows the real compiler behind a wrapper
    /// script.
    fn read_answer(&mut self, compiler: &Compiler, answer: &str) {
        const LIST_START: &str = "search starts here:";
        if !answer.contains(LIST_START) {
            self.uncacheable =
                Some("the host compiler did not list its parts and its folders".to_owned());
        }
        let mut is_in_list = false;
        for line in answer.lines() {
            is_in_list = line.ends_with(LIST_START) || (is_in_list && line.starts_with(' '));
            if let Some(dir) = line.strip_prefix("ignoring nonexistent directory ") {
                self.system_dirs.push(dir.trim_matches('"').into());
            } else if is_in_list {
                self.system_dirs
                    .extend(line.strip_prefix(' ').map(PathBuf::from));
            } else if line.starts_with(' ') && line.contains("cc1") {
                self.add_command(compiler.dialect, text::words(line));
            } else if line.contains(" version ") {
                self.maps_prefixes |= compiler.dialect == Dialect::Hipcc || takes_prefix_map(line);
                self.settings.push(line.to_owned());
            }
        }
        let in_variables = arguments::include_dirs_in_variables(compiler);
        self.system_dirs.retain(|dir| !in_variables.contains(dir));
        // A folder moves within the answer when it comes into being.
        self.system_dirs.sort();
        self.system_dirs.dedup();
    }

    /// Takes in the command that runs the compiler proper. It shows what `-march=native` means
    /// here.
    fn add_command(&mut self, dialect: Dialect, words: Vec<String>) {
        self.parts.extend(
            words
                .iter()
                .map(PathBuf::from)
                .filter(|path| path.has_root()),
        );
        // hipcc's commands name temporary files, so they cannot go into a key.
        if dialect != Dialect::Hipcc {
            self.settings.extend(
                words
                    .into_iter()
                    .filter(|word| !word.contains("compilation-dir=")),
            );
        }
    }
}

/// Whether a line such as `gcc version 12.2.0` names gcc 8, clang 10 or a later one.
fn takes_prefix_map(line: &str) -> bool {
    let is_at_least = |name: &str, first: u64| {
        let version = line
            .split_once(name)
            .and_then(|(_, rest)| text::version(rest));
        version.is_some_and(|version| version.major >= first)
    };
    is_at_least("gcc version ", 8) || is_at_least("clang version ", 10)
}
