//! A stub of the driver to link against, for a toolkit that has none, such as pip's.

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
/// cudarc calls these, and their header is in a package that few install.
const PROFILER: [&str; 3] = ["cuProfilerInitialize", "cuProfilerStart", "cuProfilerStop"];
/// The macros that give a function another name under the per-thread default stream.
const STREAM_FORMS: [(&str, &str); 2] =
    [("__CUDA_API_PTDS(", "_ptds"), ("__CUDA_API_PTSZ(", "_ptsz")];

/// Whether this has the form of a driver function's name, as `cuInit` has.
pub fn is_function_name(word: &str) -> bool {
    word.strip_prefix("cu")
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
}

/// The driver's functions, as the toolkit's headers name them.
pub fn functions(toolkit: &Toolkit) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for header in HEADERS
        .iter()
        .filter_map(|name| files::read_text(&toolkit.header(name)?).ok())
    {
        // A name can stand on the line after its type.
        let header = header.replace("CUDAAPI\n", "CUDAAPI ");
        for line in header
            .lines()
            .filter(|line| line.contains("CUDAAPI") || line.contains("#define cu"))
        {
            let words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            for name in words.filter(|word| is_function_name(word)) {
                let forms = STREAM_FORMS
                    .iter()
                    .filter(|(form, _)| line.contains(&format!("{form}{name})")));
                names.extend(
                    forms
                        .map(|(_, suffix)| format!("{name}{suffix}"))
                        .chain([name.to_owned()]),
                );
            }
        }
    }
    if !names.is_empty() {
        names.extend(PROFILER.map(String::from));
    }
    names
}

/// The stub's folder is on no search path, so no loader can meet it.
pub(super) fn make(machine: &Machine, toolkit: &Toolkit) -> Option<LibraryFiles> {
    // Doctor has no `OUT_DIR`, and links nothing.
    let link = machine
        .work_dir()
        .unwrap_or_default()
        .join("stubs")
        .join("libcuda.so");
    Some(LibraryFiles {
        shared: None,
        link,
        made: Some(contents(machine, toolkit)?),
    })
}

/// Nothing without `cuda.h`.
pub fn contents(machine: &Machine, toolkit: &Toolkit) -> Option<Vec<u8>> {
    let names = functions(toolkit);
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    (!names.is_empty()).then(|| elf_objects::stub(machine.target.cpu, 0, "libcuda.so.1", &names))
}
