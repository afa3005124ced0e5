//! All that feeds a compiler besides our own arguments and the files that it reports: its parts, its variables, the
//! folders that it searches, and whatever the user's raw flags bring in.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_link_core::base::{files, text};
use cuda_link_core::context::{Machine, Tools, Variables};

/// The compilers read flags from these. The last six are added to by `nvcc.profile`.
const FLAG_VARIABLES: [&str; 12] = [
    "NVCC_PREPEND_FLAGS",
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
const FOLDER_VARIABLES: [&str; 2] = ["CPATH", "CPLUS_INCLUDE_PATH"];
/// These choose a compiler's parts, which show in its answer. Cargo has to watch them all the same.
const PART_VARIABLES: [&str; 5] = [
    "GCC_EXEC_PREFIX",
    "COMPILER_PATH",
    "NIX_CFLAGS_COMPILE",
    "HIP_CLANG_PATH",
    "HIP_DEVICE_LIB_PATH",
];

const FOLDER_OPTIONS: [&str; 10] = [
    "-I",
    "/I",
    "-isystem",
    "-iquote",
    "-idirafter",
    "--include-path",
    "--system-include",
    "--include-directory-after",
    "--include-directory",
    "-cxx-isystem",
];
const FORCING_OPTIONS: [&str; 7] = [
    "-include",
    "--include",
    "--pre-include",
    "-imacros",
    "--imacros",
    "/FI",
    "-FI",
];
/// These make folders of headers from two flags.
const PREFIX_OPTIONS: [&str; 2] = ["-iwithprefix", "--include-with-prefix"];
const FORWARDING_OPTIONS: [&str; 5] = [
    "-Xcompiler",
    "--compiler-options",
    "-Xptxas",
    "--ptxas-options",
    "-Wp,",
];
const FILE_OPTIONS: [&str; 3] = ["@", "-optf", "--options-file"];
/// With one of these, or `-g`, the result holds the full paths of its sources.
const PATH_OPTIONS: [&str; 8] = [
    "G",
    "device-debug",
    "debug",
    "lineinfo",
    "generate-line-info",
    "coverage",
    "ftest-coverage",
    "fprofile-arcs",
];
/// These are given for the files that the compiler leaves behind.
const KEEPING_OPTIONS: [&str; 2] = ["keep", "save-temps"];
const TIMING_OPTIONS: [&str; 2] = ["-time", "--time"];

#[derive(Default)]
pub struct Footprint {
    /// The programs and files that make up the compilers.
    pub parts: Vec<PathBuf>,
    /// Versions, and the values of variables.
    pub settings: Vec<String>,
    /// The compilers' own folders of headers.
    pub own_folders: Vec<PathBuf>,
    /// Other spellings of such folders, or of those around them.
    pub also_installed: Vec<PathBuf>,
    /// Folders of headers, and files, that flags and variables name. They may be relative to the package.
    pub named_folders: Vec<PathBuf>,
    pub named_files: Vec<PathBuf>,
    /// The headers that flags such as `-include` put before every source.
    pub forced_headers: Vec<String>,
    /// Flags such as `-march=native`, which mean another thing on each machine.
    pub native_flags: Vec<String>,
    pub records_paths: bool,
    /// Why no earlier result may be used.
    pub unknowable: Option<String>,
    pub maps_prefixes: bool,
    /// The compiler does not report the headers of every pass.
    pub omits_headers: bool,
}

/// The value of one of `options`, whether it is joined to it or is the next word.
fn value_of(options: &[&str], word: &str, rest: &mut VecDeque<String>) -> Option<String> {
    match options
        .iter()
        .find_map(|option| word.strip_prefix(option))?
    {
        "" => rest.pop_front(),
        joined => Some(joined.trim_start_matches(['=', ' ']).to_owned()),
    }
}

/// nvcc reads a value as a list, and a host compiler takes it whole.
fn whole_and_split(value: &str) -> Vec<PathBuf> {
    files::unique(
        [value]
            .into_iter()
            .chain(value.split(','))
            .filter(|own| !own.is_empty())
            .map(PathBuf::from)
            .collect(),
    )
}

/// The folders that `-I` names among some flags. Those are searched before any system folder.
pub(super) fn early_folders(flags: &[String]) -> Vec<PathBuf> {
    let (mut words, mut folders) = (VecDeque::from(flags.to_vec()), Vec::new());
    while let Some(word) = words.pop_front() {
        let word = value_of(&FORWARDING_OPTIONS, &word, &mut words).unwrap_or(word);
        folders.extend(
            value_of(&["-I", "/I", "--include-path"], &word, &mut words)
                .iter()
                .flat_map(|own| whole_and_split(own)),
        );
    }
    folders
}

impl Footprint {
    /// Naming too much only costs a compile, so every word that may be a path is taken for one.
    pub(super) fn of_flags(env: &Variables, machine: &Machine, flags: Vec<String>) -> Footprint {
        let mut footprint = Footprint::default();
        let mut words = VecDeque::from(flags);
        for name in FLAG_VARIABLES
            .iter()
            .chain(&FOLDER_VARIABLES)
            .chain(&PART_VARIABLES)
        {
            footprint
                .settings
                .extend(env.raw(name).map(|value| format!("{name}={value:?}")));
        }
        words.extend(
            FLAG_VARIABLES
                .iter()
                .filter_map(|name| env.raw(name))
                .flat_map(|own| text::words(&own.to_string_lossy())),
        );
        for list in FOLDER_VARIABLES.iter().filter_map(|name| env.raw(name)) {
            footprint.named_folders.extend(std::env::split_paths(list));
        }
        while let Some(word) = words.pop_front() {
            footprint.add_word(&machine.package_dir, &word, &mut words);
        }
        footprint
    }

    fn add_word(&mut self, package: &Path, word: &str, rest: &mut VecDeque<String>) {
        if let Some(list) = value_of(&FOLDER_OPTIONS, word, rest) {
            self.named_folders.extend(whole_and_split(&list));
        } else if PREFIX_OPTIONS.iter().any(|option| word.starts_with(option)) {
            self.unknowable = Some(format!("the flags have {word}"));
        } else if let Some(list) = value_of(&FORCING_OPTIONS, word, rest) {
            self.forced_headers.extend(
                whole_and_split(&list)
                    .iter()
                    .map(|name| name.to_string_lossy().into_owned()),
            );
        } else if let Some(list) = value_of(&FORWARDING_OPTIONS, word, rest) {
            let mut forwarded: Vec<_> = list.split(',').flat_map(text::words).collect();
            // `-Xcompiler -isystem -Xcompiler dir` forwards an option and its value apart.
            let is_bare_option = |word: &String| {
                FOLDER_OPTIONS.contains(&&**word) || FORCING_OPTIONS.contains(&&**word)
            };
            let is_forwarded = |next: &String| {
                FORWARDING_OPTIONS
                    .iter()
                    .any(|option| next.starts_with(option))
            };
            if forwarded.last().is_some_and(is_bare_option)
                && rest.front().is_some_and(is_forwarded)
            {
                let next = rest.pop_front().unwrap_or_default();
                forwarded.extend(value_of(&FORWARDING_OPTIONS, &next, rest));
            }
            forwarded
                .into_iter()
                .rev()
                .for_each(|word| rest.push_front(word));
        } else if let Some(list) = value_of(&FILE_OPTIONS, word, rest) {
            for file in whole_and_split(&list) {
                if !self.named_files.contains(&file) {
                    rest.extend(text::words(
                        &files::read_text(&package.join(&file)).unwrap_or_default(),
                    ));
                    self.named_files.push(file);
                }
            }
        } else if value_of(&TIMING_OPTIONS, word, rest).is_some() {
            self.unknowable = Some(format!("the flags have {word}"));
        } else if word == "-ccbin" || word == "--compiler-bindir" {
            rest.pop_front();
        } else if !word.starts_with("-ccbin") {
            self.add_plain_word(package, word);
        }
    }

    fn add_plain_word(&mut self, package: &Path, word: &str) {
        let option = word
            .strip_prefix('-')
            .unwrap_or_default()
            .trim_start_matches('-');
        let is_debug = option.starts_with('g')
            && !["gen", "gpu", "gcc", "g0"]
                .iter()
                .any(|own| option.starts_with(own));
        self.records_paths |=
            is_debug || PATH_OPTIONS.contains(&option) || option.starts_with("fprofile-generate");
        if word.starts_with("-m") && word.ends_with("=native") {
            self.native_flags.push(word.to_owned());
        } else if word == "native" || word.ends_with("=native") || KEEPING_OPTIONS.contains(&option)
        {
            self.unknowable = Some(format!("the flags have {word}"));
        } else if word.contains("__DATE__") || word.contains("__TIME") {
            self.unknowable = Some(format!("{word} tells the time"));
        }
        let pieces = word
            .split(['=', ','])
            .map(PathBuf::from)
            .filter(|piece| package.join(piece).is_file());
        self.named_files.extend(pieces);
    }

    /// Has a gcc or clang show what it would run and where it would search, which sees through wrapper scripts.
    /// Returns the commands. It lists the folders even if it then fails.
    pub(super) fn ask(
        &mut self,
        tools: &Tools,
        machine: &Machine,
        command: &mut Command,
    ) -> Vec<String> {
        command
            .args(["-E", "-v", machine.host.null_device()])
            .env("LC_ALL", "C")
            .current_dir(&machine.package_dir);
        let answer = tools.stderr_of(command).unwrap_or_default();
        if !answer.contains("search starts here:") {
            self.unknowable =
                Some("the host compiler did not list its parts and its folders".to_owned());
        }
        let (mut commands, mut is_listing) = (Vec::new(), false);
        for line in answer.lines() {
            is_listing =
                line.ends_with("search starts here:") || (is_listing && line.starts_with(' '));
            let folder = line
                .strip_prefix("ignoring nonexistent directory ")
                .or(line.strip_prefix(' ').filter(|_| is_listing));
            if let Some(folder) = folder.map(|own| PathBuf::from(own.trim_matches('"'))) {
                self.own_folders
                    .extend(Some(folder).filter(|own| !self.named_folders.contains(own)));
            } else if line.starts_with(' ') && line.contains("cc1") {
                let words = text::words(line);
                self.parts.extend(
                    words
                        .iter()
                        .map(PathBuf::from)
                        .filter(|path| path.has_root() && path.is_file()),
                );
                commands.extend(
                    words
                        .into_iter()
                        .filter(|word| !word.contains("compilation-dir=")),
                );
            } else if line.contains(" version ") {
                self.settings.push(line.to_owned());
            }
        }
        // A folder that comes into being moves within the answer.
        self.own_folders.sort();
        self.own_folders.dedup();
        commands
    }
}
