//! Advice for compiler errors whose cause is the set-up and not the code.

use super::options::Options;

const MIXED_PARTS: &str = "the toolkit's parts are from different releases. Install them together, for example with \
    `pip install \"cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]=={release}.*\"`";
const MISSING_PART: &str = "part of the toolkit is not installed. With pip it takes \
    `cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]=={release}.*`; with conda, `cuda-nvcc` and `cuda-cudart-dev`";
const LIBRARY_HEADERS: &str = "a CUDA library's headers are not installed in this toolkit. Add its development package, \
    such as conda's `cuda-libraries-dev`, or pass its folder to .include()";
const NEEDS_PYTHON: &str = "include <torch/library.h> and <ATen/ATen.h> in place of <torch/extension.h>, which needs Python";
const CUTLASS: &str =
    "install CUTLASS's headers, such as conda's `cutlass`, and pass their folder to .include()";
const NO_SPACE: &str = "free some space in the target folder, or set TMPDIR (on Windows, TMP) to a folder that has room";
const TOO_NEW: &str = "set NVCC_CCBIN to an older compiler";

/// A hint applies to a line that has one of the first phrases and one of the second.
const HINTS: &[(&[&str], &[&str], &str)] = &[
    (
        &[
            "Unsupported .version",
            "toolkit headers are incompatible",
            "newer than toolkit",
        ],
        &[""],
        MIXED_PARTS,
    ),
    (
        &["cicc", "ptxas", "cudafe++", "fatbinary"],
        &["not found"],
        MISSING_PART,
    ),
    (
        &[
            "cuda_runtime.h",
            "crt/",
            "nv/target",
            "cub/",
            "thrust/",
            "cuda/std",
        ],
        NO_FILE,
        MISSING_PART,
    ),
    (
        &[
            "cublas", "cusparse", "cusolver", "curand", "cufft", "cudnn", "nccl",
        ],
        NO_FILE,
        LIBRARY_HEADERS,
    ),
    (
        &["torch/", "ATen/", "c10/"],
        NO_FILE,
        "call .torch(true) to compile against libtorch",
    ),
    (&["cutlass/", "cute/"], NO_FILE, CUTLASS),
    (&["Python.h"], NO_FILE, NEEDS_PYTHON),
    (
        &[
            "unsupported GNU version",
            "unsupported clang version",
            "unsupported Microsoft",
        ],
        &[""],
        TOO_NEW,
    ),
    (
        &["cannot execute"],
        &["cc1plus"],
        "install g++: the host compiler has no C++ part",
    ),
    (
        &["Unresolved extern function"],
        &[""],
        "call .separate_compilation(true) if that function is in another file",
    ),
    (
        &[
            "Unknown option '-W",
            "Unknown option '-f",
            "Unknown option '-m",
        ],
        &[""],
        "pass the host compiler's options to .host_flag()",
    ),
    (
        &["No space left on device", "Disk quota exceeded"],
        &[""],
        NO_SPACE,
    ),
];

pub(super) const NO_FILE: &[&str] = &["No such file", "file not found", "Cannot open include file"];

pub(super) fn has(message: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| message.contains(phrase))
}

/// Each message without its file and line, which say nothing about the cause.
pub(super) fn messages(diagnostics: &str) -> Vec<&str> {
    diagnostics
        .lines()
        .map(|line| {
            line.split_once("error")
                .map_or(line, |(_, message)| message)
        })
        .collect()
}

/// The hint for a fault in the toolkit or the machine. `release` is the toolkit's.
pub(super) fn for_set_up(diagnostics: &str, release: &str) -> Option<String> {
    let messages = messages(diagnostics);
    let applies = |(first, second, _): &&(&[&str], &[&str], &str)| {
        messages
            .iter()
            .any(|message| has(message, first) && has(message, second))
    };
    HINTS
        .iter()
        .find(applies)
        .map(|(.., hint)| hint.replace("{release}", release))
}

/// The hint for a slip in the build script that may have led to these diagnostics.
pub(super) fn for_mistake(diagnostics: &str, options: &Options) -> Option<String> {
    if has(diagnostics, NO_FILE)
        && let Some(absent) = options.includes.iter().find(|dir| !dir.is_dir())
    {
        return Some(format!(
            "correct the header's name or the include path. {} was given to .include(), and there is no such folder",
            absent.display()
        ));
    }
    if diagnostics.contains("single input file")
        && let Some(flag) = options.flags.iter().find(|flag| flag.starts_with('/'))
    {
        return Some(format!(
            "nvcc takes {flag:?} for a file: if it is cl's, give it to .host_flag()"
        ));
    }
    if diagnostics.contains("nvcc fatal")
        && let Some(flag) = options
            .flags
            .iter()
            .find(|flag| flag.starts_with('-') && flag.contains(" -"))
    {
        return Some(format!(
            "{flag:?} was passed as one argument: give its words to .flags() apart"
        ));
    }
    None
}
