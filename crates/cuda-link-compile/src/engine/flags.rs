//! The table of nvcc's flags, and of the host compiler's flags that matter to a cache.
//!
//! Everything that reads a command line does so through [`parse`] or [`parse_host`].

use std::collections::HashMap;
use std::sync::LazyLock;

use cuda_link_core::base::Os;

use super::compiler::Action;
use super::quoting;

/// What a flag is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Chooses what is made from the source.
    Action(Action),
    /// `-dc`, which is `-rdc=true -c`.
    RelocatableObject,
    /// `-lib`
    Archive,
    /// Preprocesses, links or runs, and so is no compile.
    OtherPhase,
    /// Asks the compiler about itself.
    Query,
    Output,
    OutputDir,

    /// `-MD`
    Depfile,
    /// `-MMD`, which leaves the system's headers out.
    UserDepfile,
    DepfilePath,
    DepfileTarget,

    /// `-I`, which is searched before every system folder.
    IncludeDir,
    /// `-isystem` and its like.
    OtherIncludeDir,
    /// `-iwithprefix`, which puts a folder together from two flags.
    IncludePrefix,
    ForcedInclude,
    Define,
    Undefine,
    OptionsFile,

    HostCompiler,
    /// Its value is a list of flags for the host compiler.
    ForHost,
    ForPreprocessor,
    ForPtxas,
    ForOtherTool,

    VirtualArchitecture,
    RealArchitectures,
    Gencode,
    AmdArchitecture,
    Relocatable,
    Cudart,
    Stream,
    Standard,
    Language,
    /// `-Ofc`
    FastCompile,
    /// `--threads`, which does not change the result.
    Threads,

    /// Puts the full paths of the sources into the result.
    DebugInfo,
    /// `-G`, which does so too and turns optimisation off.
    DeviceDebug,
    /// Coverage and profiling, which record paths and may read or write further files.
    Instrumentation,
    Keep,
    KeepDir,
    /// Writes a report that differs from run to run.
    Timing,
    /// Prints the steps of the compile.
    Verbose,
    /// Reads or writes files that the compiler does not report.
    SideEffect,

    /// Changes only the contents of the result, or the compiler's messages.
    Plain,
    /// A word that is no flag.
    Input,
    Unknown,
}

/// How a flag gets its value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    None,
    /// After `=`, or in the next word.
    Separate,
    /// Like `Separate`, or straight after the name, as in `-Iinclude`.
    Joined,
    /// The name stands for every flag that starts with it, as `-W` does.
    Prefix,
}

/// Each row has a kind, how it gets its value, and its spellings.
type Row = (Kind, Value, &'static str);

/// nvcc's flags as of CUDA 13.2, and the few of hipcc's that differ from clang's.
#[rustfmt::skip]
const NVCC: &[Row] = &[
    (Kind::Action(Action::Object), Value::None, "-c --compile -dw --device-w"),
    (Kind::Action(Action::Ptx), Value::None, "-ptx --ptx"),
    (Kind::Action(Action::Cubin), Value::None, "-cubin --cubin"),
    (Kind::Action(Action::Fatbin), Value::None, "-fatbin --fatbin"),
    (Kind::RelocatableObject, Value::None, "-dc --device-c -fgpu-rdc"),
    (Kind::Archive, Value::None, "-lib --lib"),
    (Kind::OtherPhase, Value::None, "-E --preprocess -M -MM --generate-dependencies \
        --generate-nonsystem-dependencies -dlink --device-link -link --link -run --run \
        -dryrun --dryrun -cuda --cuda -optix-ir --optix-ir -ltoir --ltoir \
        -fdevice-syntax-only --fdevice-syntax-only"),
    (Kind::Query, Value::None, "-V --version -h --help -code-ls --list-gpu-code \
        -arch-ls --list-gpu-arch"),
    (Kind::Output, Value::Separate, "-o --output-file"),
    (Kind::OutputDir, Value::Separate, "-odir --output-directory"),

    (Kind::Depfile, Value::None, "-MD --generate-dependencies-with-compile"),
    (Kind::UserDepfile, Value::None, "-MMD --generate-nonsystem-dependencies-with-compile"),
    (Kind::DepfilePath, Value::Separate, "-MF --dependency-output"),
    (Kind::DepfileTarget, Value::Separate, "-MT --dependency-target-name"),

    (Kind::IncludeDir, Value::Joined, "-I"),
    (Kind::IncludeDir, Value::Separate, "--include-path"),
    (Kind::OtherIncludeDir, Value::Separate, "-isystem --system-include"),
    (Kind::ForcedInclude, Value::Separate, "-include --pre-include"),
    (Kind::Define, Value::Joined, "-D"),
    (Kind::Define, Value::Separate, "--define-macro"),
    (Kind::Undefine, Value::Joined, "-U"),
    (Kind::Undefine, Value::Separate, "--undefine-macro"),
    (Kind::OptionsFile, Value::Separate, "-optf --options-file"),

    (Kind::HostCompiler, Value::Separate, "-ccbin --compiler-bindir"),
    (Kind::ForHost, Value::Separate, "-Xcompiler --compiler-options"),
    (Kind::ForPtxas, Value::Separate, "-Xptxas --ptxas-options"),
    (Kind::ForOtherTool, Value::Separate, "-Xlinker --linker-options -Xnvlink --nvlink-options \
        -Xarchive --archive-options -Xcudafe -Xfatbin -Xcicc -Xclang"),

    (Kind::VirtualArchitecture, Value::Separate, "-arch --gpu-architecture"),
    (Kind::RealArchitectures, Value::Separate, "-code --gpu-code"),
    (Kind::Gencode, Value::Separate, "-gencode --generate-code"),
    (Kind::AmdArchitecture, Value::Separate, "--offload-arch"),
    (Kind::Relocatable, Value::Separate, "-rdc --relocatable-device-code"),
    (Kind::Cudart, Value::Separate, "-cudart --cudart"),
    (Kind::Stream, Value::Separate, "-default-stream --default-stream"),
    (Kind::Standard, Value::Separate, "-std --std"),
    (Kind::Language, Value::Separate, "-x --x"),
    (Kind::FastCompile, Value::Separate, "-Ofc --Ofast-compile"),
    (Kind::Threads, Value::Separate, "-t --threads"),

    (Kind::DebugInfo, Value::None, "-g --debug -lineinfo --generate-line-info"),
    (Kind::DeviceDebug, Value::None, "-G --device-debug"),
    (Kind::Keep, Value::None, "-keep --keep -save-temps --save-temps"),
    (Kind::KeepDir, Value::Separate, "-keep-dir --keep-dir"),
    (Kind::Timing, Value::Separate, "-time --time -fdevice-time-trace --fdevice-time-trace"),
    (Kind::Verbose, Value::None, "-v --verbose -v2 --verbose2"),

    (Kind::Plain, Value::Separate, "--optimize -dopt --dopt -m --machine \
        -maxrregcount --maxrregcount -ftz --ftz -prec-div --prec-div -prec-sqrt --prec-sqrt \
        -fmad --fmad -Werror --Werror -diag-error --diag-error -diag-suppress --diag-suppress \
        -diag-warn --diag-warn -brief-diag --brief-diagnostics -compress-mode --compress-mode \
        -ftemplate-depth --ftemplate-depth -ftemplate-backtrace-limit --ftemplate-backtrace-limit \
        -split-compile --split-compile -split-compile-extended --split-compile-extended \
        -static-global-template-stub --static-global-template-stub \
        -device-entity-has-hidden-visibility --device-entity-has-hidden-visibility \
        -device-stack-protector --device-stack-protector -jtd --jump-table-density \
        -cudadevrt --cudadevrt -frandom-seed --frandom-seed -opt-info --optimization-info"),
    (Kind::Plain, Value::None, "-m64 --m64 -use_fast_math --use_fast_math \
        -expt-relaxed-constexpr --expt-relaxed-constexpr -extended-lambda --extended-lambda \
        -expt-extended-lambda --expt-extended-lambda -w --disable-warnings -restrict --restrict \
        -allow-unsupported-compiler --allow-unsupported-compiler -use-local-env --use-local-env \
        -forward-unknown-to-host-compiler --forward-unknown-to-host-compiler \
        -forward-unknown-to-host-linker --forward-unknown-to-host-linker \
        -forward-unknown-opts --forward-unknown-opts -dlto --dlink-time-opt \
        -extra-device-vectorization --extra-device-vectorization -no-compress --no-compress \
        -keep-device-functions --keep-device-functions -res-usage --resource-usage \
        -noeh --no-exceptions -err-no --display-error-number -shared --shared \
        --Wreorder --Wdefault-stream-launch --Wmissing-launch-bounds --Wext-lambda-captures-this \
        --Wno-deprecated-declarations --Wno-deprecated-gpu-targets"),
];

/// The flags of gcc, clang and cl. nvcc can forward them, and hipcc takes them itself.
#[rustfmt::skip]
const HOST: &[Row] = &[
    (Kind::IncludeDir, Value::Joined, "-I /I"),
    (Kind::OtherIncludeDir, Value::Joined, "-isystem -iquote -idirafter -cxx-isystem"),
    (Kind::OtherIncludeDir, Value::Separate, "--include-directory --include-directory-after"),
    (Kind::IncludePrefix, Value::Prefix, "-iwithprefix --include-with-prefix"),
    (Kind::ForcedInclude, Value::Joined, "-include -imacros -FI /FI"),
    (Kind::ForcedInclude, Value::Separate, "--include --imacros"),
    (Kind::Define, Value::Joined, "-D /D"),
    (Kind::Undefine, Value::Joined, "-U"),
    (Kind::OptionsFile, Value::Joined, "@"),
    (Kind::ForPreprocessor, Value::Joined, "-Wp,"),

    (Kind::DebugInfo, Value::Prefix, "-g"),
    (Kind::Instrumentation, Value::Prefix, "--coverage -coverage -ftest-coverage -fprofile- \
        -gsplit-dwarf"),
    (Kind::Keep, Value::Prefix, "-save-temps --save-temps"),
    (Kind::Timing, Value::Prefix, "-time -ftime-"),
    (Kind::Verbose, Value::None, "-v -H"),
    (Kind::SideEffect, Value::Joined, "-MF -MT -MQ"),
    (Kind::SideEffect, Value::Prefix, "-MD -MMD -Wa, -fdump- -fstack-usage -fcallgraph-info \
        -fopt-info -fsave-optimization-record -fauto-profile -fplugin -fmodule \
        -fsanitize-blacklist -fsanitize-ignorelist"),

    (Kind::Plain, Value::Prefix, "-W -O -f -m -std= -stdlib= --target= -pedantic -g0"),
    (Kind::Plain, Value::None, "-w -pthread -pipe"),
    // These only start like `-g`.
    (Kind::Unknown, Value::Prefix, "-gcc -gen -gpu"),
];

/// A table, indexed for lookup.
struct Table {
    by_name: HashMap<&'static str, (Kind, Value)>,
    /// The names that may start a longer word, with the longest first.
    prefixes: Vec<(&'static str, Kind, Value)>,
}

impl Table {
    fn new(rows: &[Row]) -> Table {
        let mut table = Table {
            by_name: HashMap::new(),
            prefixes: Vec::new(),
        };
        for &(kind, value, names) in rows {
            for name in names.split(' ') {
                table.by_name.insert(name, (kind, value));
                if matches!(value, Value::Joined | Value::Prefix) {
                    table.prefixes.push((name, kind, value));
                }
            }
        }
        table
            .prefixes
            .sort_by_key(|(name, ..)| std::cmp::Reverse(name.len()));
        table
    }

    /// The kind of `word`, and its value. That is `None` if it is in the next word.
    fn find<'a>(&self, word: &'a str) -> Option<(Kind, Option<&'a str>)> {
        // Users also write a flag and its value as one word, with a space.
        let (name, attached) = word.split_once(['=', ' ']).unwrap_or((word, ""));
        if let Some(&(kind, value)) = self.by_name.get(name) {
            let takes_next =
                matches!(value, Value::Separate | Value::Joined) && attached.is_empty();
            return Some((kind, if takes_next { None } else { Some(attached) }));
        }
        let (name, kind, _) = self
            .prefixes
            .iter()
            .find(|(name, ..)| word.starts_with(name))?;
        Some((*kind, Some(&word[name.len()..])))
    }
}

static NVCC_TABLE: LazyLock<Table> = LazyLock::new(|| Table::new(NVCC));
static HOST_TABLE: LazyLock<Table> = LazyLock::new(|| Table::new(HOST));

/// One flag with its value.
#[derive(Clone, Debug)]
pub struct Flag {
    pub kind: Kind,
    /// The one or two words that it was written in.
    pub words: Vec<String>,
    raw_value: String,
}

impl Flag {
    /// The value, without spaces and quotes around it.
    pub fn value(&self) -> &str {
        self.raw_value.trim().trim_matches('"')
    }

    /// The items of the value, which nvcc reads as a list.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.value()
            .split([',', ' '])
            .filter(|item| !item.is_empty())
    }

    /// The flag's spelling, without its value.
    pub fn name(&self) -> &str {
        let first = self.words[0].trim();
        match self.words.len() {
            1 => first
                .strip_suffix(&self.raw_value)
                .unwrap_or(first)
                .trim_end_matches(['=', ' ']),
            _ => first,
        }
    }

    /// The paths that the value may name. nvcc splits it at commas, and a host compiler does not.
    pub fn paths(&self) -> Vec<&str> {
        let mut paths = vec![self.value()];
        if self.value().contains(',') {
            paths.extend(self.value().split(','));
        }
        paths.retain(|path| !path.is_empty());
        paths
    }

    /// The words that a flag such as `-Xcompiler` hands on.
    pub fn forwarded(&self, host: Os) -> Vec<String> {
        quoting::split_forwarded(host, &self.raw_value)
    }

    pub fn is_include_dir(&self) -> bool {
        matches!(self.kind, Kind::IncludeDir | Kind::OtherIncludeDir)
    }

    /// The whole flag, for a message.
    pub fn text(&self) -> String {
        self.words.join(" ")
    }
}

/// Reads the command line of nvcc or hipcc.
pub fn parse(words: &[String]) -> Vec<Flag> {
    parse_with(&[&NVCC_TABLE, &HOST_TABLE], words)
}

/// Reads the command line of a host compiler.
pub fn parse_host(words: &[String]) -> Vec<Flag> {
    parse_with(&[&HOST_TABLE], words)
}

/// The flags that these hand to the host compiler. A flag and its value may be handed on apart.
pub fn for_host_compiler(host: Os, flags: &[Flag]) -> Vec<Flag> {
    let lists = flags.iter().filter(|flag| flag.kind == Kind::ForHost);
    parse_host(&Vec::from_iter(lists.flat_map(|flag| flag.forwarded(host))))
}

fn parse_with(tables: &[&Table], words: &[String]) -> Vec<Flag> {
    let mut flags = Vec::new();
    let mut rest = words.iter();
    while let Some(word) = rest.next() {
        let trimmed = word.trim();
        let unlisted = if trimmed.starts_with('-') {
            Kind::Unknown
        } else {
            Kind::Input
        };
        let found = tables.iter().find_map(|table| table.find(trimmed));
        let (kind, attached) = found.unwrap_or((unlisted, Some("")));
        let mut words = vec![word.clone()];
        let raw_value = match attached {
            Some(value) => value.to_owned(),
            None => {
                words.extend(rest.next().cloned());
                words.get(1).cloned().unwrap_or_default()
            }
        };
        flags.push(Flag {
            kind,
            words,
            raw_value,
        });
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(String::from).collect()
    }

    #[test]
    fn a_value_is_found_in_every_spelling() {
        for line in [
            "-Ia",
            "-I a",
            "-I=a",
            "--include-path a",
            "--include-path=a",
            "/Ia",
        ] {
            let [flag] = &parse(&words(line))[..] else {
                panic!("{line}")
            };
            assert_eq!((flag.kind, flag.value()), (Kind::IncludeDir, "a"), "{line}");
            assert!(
                ["-I", "/I", "--include-path"].contains(&flag.name()),
                "{line}"
            );
        }
        assert_eq!(parse(&words("-DA=1"))[0].value(), "A=1");
    }

    #[test]
    fn the_longest_name_decides() {
        for (word, kind) in [
            ("-gencode=arch=compute_80,code=sm_80", Kind::Gencode),
            ("-g3", Kind::DebugInfo),
            ("-g0", Kind::Plain),
            ("-Ofc=max", Kind::FastCompile),
            ("-O3", Kind::Plain),
            ("-fPIC", Kind::Plain),
            ("-fprofile-use", Kind::Instrumentation),
            ("-Wp,-Ia", Kind::ForPreprocessor),
            ("--from-the-future", Kind::Unknown),
            ("a.cu", Kind::Input),
        ] {
            assert_eq!(parse(&words(word))[0].kind, kind, "{word}");
        }
    }

    #[test]
    fn a_host_flag_and_its_value_may_be_forwarded_apart() {
        let flags = parse(&words("-Xcompiler -isystem -O3 -Xcompiler dir,-Wall"));
        let host = for_host_compiler(Os::Linux, &flags);
        let found = Vec::from_iter(host.iter().map(|flag| (flag.kind, flag.text())));
        let expected = [
            (Kind::OtherIncludeDir, "-isystem dir"),
            (Kind::Plain, "-Wall"),
        ];
        assert_eq!(found, expected.map(|(kind, text)| (kind, text.to_owned())));
    }

    #[test]
    fn no_name_is_listed_twice() {
        for rows in [NVCC, HOST] {
            let count: usize = rows
                .iter()
                .map(|(.., names)| names.split(' ').count())
                .sum();
            assert_eq!(Table::new(rows).by_name.len(), count);
        }
    }
}
