//! Libraries that are opened on first use, and so are named in no table.

use std::path::PathBuf;

use super::closure::{Closure, Loaded};
use crate::base::{Os, files};
use crate::binary::short_name;

/// A library, and the prefix of the names of the parts that it opens from its own folder.
const PARTS: [(&str, &str); 9] = [
    ("torch_cuda", "torch_cuda_linalg"),
    ("torch_cuda", "caffe2_nvrtc"),
    ("torch_hip", "caffe2_nvrtc"),
    ("cudnn", "cudnn_"),
    ("nvrtc", "nvrtc-builtins"),
    ("cublas", "nvjitlink"),
    ("cufft", "nvjitlink"),
    ("mkl_rt", "mkl_"),
    ("mkl_core", "mkl_"),
];

/// For the file names of a library's parts.
pub(crate) fn patterns(library: &Loaded) -> Vec<String> {
    let name = short_name(&library.name);
    let prefixes = PARTS.iter().filter(|(owner, _)| *owner == name.trim_end_matches("_cpp"));
    let (start, end) = if library.binary.os == Os::Windows { ("", "*.dll") } else { ("lib", "*.so*") };
    prefixes.map(|(_, prefix)| format!("{start}{prefix}{end}")).collect()
}

/// The parts that are installed beside the closure's libraries, and not yet in it.
pub(super) fn parts(closure: &Closure) -> Vec<PathBuf> {
    let mut parts = Vec::new();
    for library in &closure.loaded {
        parts.extend(patterns(library).iter().flat_map(|pattern| files::matching(library.folder(), pattern)));
    }
    parts.retain(|part| closure.position(&files::real(part).to_string_lossy()).is_none());
    files::unique(parts)
}
