//! Generates a stub of `libcuda.so` to link against, for a toolkit that has none, such as pip's.

use std::collections::BTreeSet;

use super::locate::LibraryFiles;
use crate::base::files;
use crate::binary::elf_objects;
use crate::context::Machine;
use crate::discover::Toolkit;

const HEADERS: [&str; 5] = [
    "cuda.h",
    "cudaProfiler.h",
    "cudaGL.h",
    "cudaEGL.h",
    "cudaVDPAU.h",
];
/// cudarc calls these functions, but their header is in a package that few people install.
const PROFILER: [&str; 3] = ["cuProfilerInitialize", "cuProfilerStart", "cuProfilerStop"];
/// The macros that rename a function under the per-thread default stream, each with its suffix.
const STREAM_FORMS: [(&str, &str); 2] =
    [("__CUDA_API_PTDS(", "_ptds"), ("__CUDA_API_PTSZ(", "_ptsz")];

/// Whether `word` has the form of a driver function's name, such as `cuInit`.
pub fn is_function_name(word: &str) -> bool {
    word.strip_prefix("cu")
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
}

/// Returns the names of the driver's functions, as far as the toolkit's headers declare them.
pub fn functions(toolkit: &Toolkit) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for path in HEADERS.iter().filter_map(|name| toolkit.header(name)) {
        let header = files::read_text(&path).unwrap_or_default();
        // A function's name may be on the line after its type.
        for line in header.replace("CUDAAPI\n", "CUDAAPI ").lines() {
            if line.contains("CUDAAPI") || line.contains("#define cu") {
                add_names(line, &mut names);
            }
        }
    }
    if !names.is_empty() {
        names.extend(PROFILER.map(String::from));
    }
    names
}

fn add_names(line: &str, names: &mut BTreeSet<String>) {
    let words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| is_function_name(word)) {
        names.insert(name.to_owned());
        for (form, suffix) in STREAM_FORMS {
            if line.contains(&format!("{form}{name})")) {
                names.insert(format!("{name}{suffix}"));
            }
        }
    }
}

/// Returns the stub as a library to link. Its folder is on no search path, so no loader finds it.
pub(super) fn make(machine: &Machine, toolkit: &Toolkit) -> Option<LibraryFiles> {
    // `cargo cuda-link doctor` has no `OUT_DIR`, but it never writes the file either.
    let work_dir = machine.work_dir().unwrap_or_default();
    Some(LibraryFiles {
        shared: None,
        link: work_dir.join("stubs").join("libcuda.so"),
        made: Some(contents(machine, toolkit)?),
    })
}

/// Returns the stub's bytes, or `None` if the toolkit has no `cuda.h`.
pub fn contents(machine: &Machine, toolkit: &Toolkit) -> Option<Vec<u8>> {
    let names = functions(toolkit);
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    (!names.is_empty()).then(|| elf_objects::stub(machine.target.cpu, 0, "libcuda.so.1", &names))
}
