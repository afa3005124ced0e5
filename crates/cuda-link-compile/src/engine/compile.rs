//! One source to compile, and how a command line is read as that.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuda_link_core::base::{Os, files, text};

use super::arguments::Arguments;
use super::compiler::{Action, Compiler};
use super::flags::{self, Flag, Kind};
use super::quoting;

pub struct Compile {
    pub arguments: Arc<Arguments>,
    /// Each path is as the compiler gets it, and may be relative to its folder.
    pub source: PathBuf,
    pub output: PathBuf,
    pub depfile: Option<Depfile>,
    pub threading: Threading,
}

/// A Make rule to write, which lists the files that the compile has read.
pub struct Depfile {
    pub path: PathBuf,
    pub target: String,
}

/// How a compile can use spare cores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Threading {
    None,
    /// For this many architectures side by side, which does not change the result.
    ByArchitecture(usize),
    /// For any number of parts of one source, which changes the code.
    Split,
}

impl Threading {
    /// The most threads that are of any use.
    pub fn useful(self) -> usize {
        match self {
            Threading::None => 1,
            Threading::ByArchitecture(count) => count.max(1),
            Threading::Split => usize::MAX,
        }
    }

    pub(super) fn flag(self, threads: usize) -> Option<String> {
        match self {
            Threading::ByArchitecture(_) if threads > 1 => Some(format!("--threads={threads}")),
            Threading::Split => Some(format!("--split-compile={threads}")),
            _ => None,
        }
    }
}

pub enum Parsed {
    Compile(Compile),
    /// It compiles, but has to be run as it is, for this reason.
    NotCacheable(String),
    /// It links, preprocesses or asks a question.
    NotACompile,
}

/// Reads the arguments that another program has given to `compiler`.
pub fn parse(compiler: &Compiler, words: &[String]) -> Parsed {
    let mut flags = flags::parse(words);
    // `/Data/a.cu` only looks like one of cl's flags.
    for flag in &mut flags {
        if compiler.host.os != Os::Windows && flag.words[0].starts_with('/') {
            flag.kind = Kind::Input;
        }
    }
    let is_other_phase =
        |flag: &Flag| matches!(flag.kind, Kind::Archive | Kind::OtherPhase | Kind::Query);
    let mut actions = Vec::from_iter(flags.iter().filter_map(action_of));
    actions.dedup();
    match actions[..] {
        [action] if !flags.iter().any(is_other_phase) => {
            match read_compile(compiler, action, &flags) {
                Ok(compile) => Parsed::Compile(compile),
                Err(reason) => Parsed::NotCacheable(reason),
            }
        }
        _ => Parsed::NotACompile,
    }
}

fn action_of(flag: &Flag) -> Option<Action> {
    match flag.kind {
        Kind::Action(action) => Some(action),
        Kind::RelocatableObject => Some(Action::Object),
        _ => None,
    }
}

fn read_compile(compiler: &Compiler, action: Action, flags: &[Flag]) -> Result<Compile, String> {
    let mut words = Vec::new();
    for flag in flags {
        match flag.kind {
            Kind::Action(_) | Kind::Input | Kind::Output | Kind::OutputDir => {}
            Kind::Depfile | Kind::DepfilePath | Kind::DepfileTarget => {}
            Kind::RelocatableObject => words.push("-rdc=true".to_owned()),
            Kind::UserDepfile => return Err(format!("{} is not supported", flag.text())),
            // nvcc hands its arguments to a shell, which would expand these.
            _ if flag.text().contains(['$', '`']) => {
                return Err(format!("{} has a sign that the shell acts on", flag.text()));
            }
            Kind::OptionsFile => {
                words.extend(include_flags_in(compiler, flag).unwrap_or(flag.words.clone()));
            }
            _ => words.extend_from_slice(&flag.words),
        }
    }
    let arguments = Arguments::new(compiler, action, words);
    if let Some(flag) = &arguments.effects.unsupported {
        return Err(format!("{flag} is not supported"));
    }
    if let Some(reason) = &arguments.effects.uncacheable {
        return Err(reason.clone());
    }
    let source = read_source(compiler, flags)?;
    let output = read_output(action, flags, &source)?;
    require_plain_files(compiler, &source, &output)?;
    Ok(Compile {
        arguments: Arc::new(arguments),
        output,
        depfile: read_depfile(flags)?,
        threading: Threading::None,
        source,
    })
}

/// The words of an options file that has nothing but include folders, as CMake writes one. On the
/// command line those folders can differ between checkouts without changing the key.
fn include_flags_in(compiler: &Compiler, options_file: &Flag) -> Option<Vec<String>> {
    let contents = files::read_text(&compiler.working_dir.join(options_file.value())).ok()?;
    let words = text::words(&contents);
    let is_plain = !contents.contains(['\\', '\'', '$', '`']);
    (is_plain && flags::parse(&words).iter().all(Flag::is_include_dir)).then_some(words)
}

/// The engine reads the source more than once, and replaces the output by renaming another file.
fn require_plain_files(compiler: &Compiler, source: &Path, output: &Path) -> Result<(), String> {
    let [source, output] = [source, output].map(|path| compiler.working_dir.join(path));
    // These lead to a file only in this process.
    let descriptors = ["/dev/stdin", "/dev/fd", "/proc"];
    if !source.is_file() || descriptors.iter().any(|dir| source.starts_with(dir)) {
        return Err(format!("{} is no plain file", source.display()));
    }
    let is_replaceable = match output.symlink_metadata() {
        Ok(old) => old.is_file() && !files::same(&source, &output),
        Err(_) => files::parent(&output).is_dir(),
    };
    if !is_replaceable {
        return Err(format!("{} is no plain file", output.display()));
    }
    Ok(())
}

/// The flag of this kind, if there is one.
fn at_most_one(flags: &[Flag], kind: Kind) -> Result<Option<&Flag>, String> {
    let mut found = flags.iter().filter(|flag| flag.kind == kind);
    match (found.next(), found.next()) {
        (Some(first), Some(second)) => Err(format!(
            "it has both {} and {}",
            first.text(),
            second.text()
        )),
        (first, _) => Ok(first),
    }
}

fn read_source(compiler: &Compiler, flags: &[Flag]) -> Result<PathBuf, String> {
    let source = PathBuf::from(
        at_most_one(flags, Kind::Input)?
            .ok_or("it has no source")?
            .text(),
    );
    let is_known = |extension: &str| source.extension().is_some_and(|found| found == extension);
    let has_language = flags.iter().any(|flag| flag.kind == Kind::Language);
    if !has_language && !["cu", "cpp", "cc", "cxx"].into_iter().any(is_known) {
        return Err(format!("{} is no CUDA or C++ source", source.display()));
    }
    if !quoting::is_shell_safe(compiler.host.os, &source) {
        return Err(format!(
            "{} has a sign that the shell acts on",
            source.display()
        ));
    }
    Ok(source)
}

fn read_output(action: Action, flags: &[Flag], source: &Path) -> Result<PathBuf, String> {
    let extension = match action {
        Action::Object => "o",
        Action::Ptx => "ptx",
        Action::Cubin => "cubin",
        Action::Fatbin => "fatbin",
    };
    let default_name = Path::new(source.file_name().unwrap_or_default()).with_extension(extension);
    match (
        at_most_one(flags, Kind::Output)?,
        at_most_one(flags, Kind::OutputDir)?,
    ) {
        (Some(_), Some(_)) => Err("it names both an output file and an output folder".to_owned()),
        (Some(file), None) if file.value() == "-" => Err("its output is no file".to_owned()),
        (Some(file), None) => Ok(file.value().into()),
        (None, Some(dir)) => Ok(Path::new(dir.value()).join(default_name)),
        (None, None) => Ok(default_name),
    }
}

fn read_depfile(flags: &[Flag]) -> Result<Option<Depfile>, String> {
    let path = at_most_one(flags, Kind::DepfilePath)?;
    let target = at_most_one(flags, Kind::DepfileTarget)?;
    let is_asked_for = flags.iter().any(|flag| flag.kind == Kind::Depfile);
    if !is_asked_for && path.is_none() && target.is_none() {
        return Ok(None);
    }
    let (true, Some(output)) = (is_asked_for, at_most_one(flags, Kind::Output)?) else {
        return Err("its depfile lacks -MD or -o".to_owned());
    };
    let beside_output = || Path::new(output.value()).with_extension("d");
    Ok(Some(Depfile {
        path: path.map_or_else(beside_output, |flag| flag.value().into()),
        target: target.unwrap_or(output).value().to_owned(),
    }))
}
