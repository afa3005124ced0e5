//! The libraries and data that a library opens on first use. No header names them, so they are
//! listed here.

use std::path::PathBuf;

use super::closure::{Closure, Loaded};
use crate::base::{Os, files};
use crate::binary::short_name;

/// A library, and the prefix of the libraries (its parts) that it opens from its folder.
const PARTS: [(&str, &str); 11] = [
    ("torch_cuda", "torch_cuda_linalg"),
    ("torch_cuda", "caffe2_nvrtc"),
    ("torch_hip", "caffe2_nvrtc"),
    ("amdhip", "amd_comgr"),
    ("hiprtc", "hiprtc-builtins"),
    ("cudnn", "cudnn_"),
    ("nvrtc", "nvrtc-builtins"),
    ("cublas", "nvjitlink"),
    ("cufft", "nvjitlink"),
    ("mkl_rt", "mkl_"),
    ("mkl_core", "mkl_"),
];

/// A library, and a glob for what it reads relative to its folder. NVSHMEM's plug-ins count as
/// data, because their dependencies, such as MPI, come with the cluster.
const DATA: [(&str, &str); 7] = [
    ("nvshmem_host", "nvshmem_bootstrap_*"),
    ("nvshmem_host", "nvshmem_transport_*"),
    ("rocblas", "rocblas"),
    ("hipblaslt", "hipblaslt"),
    ("hipsparselt", "hipsparselt"),
    ("aotriton_v2", "aotriton.images"),
    ("miopen", "../share/miopen"),
];

/// A file or a folder that a library reads.
pub struct Data {
    pub path: PathBuf,
    /// Whether `path` is in the library's folder. If not, it is in `../share`.
    pub is_beside: bool,
}

/// Returns the data that is installed for `library`.
pub fn data(library: &Loaded) -> Vec<Data> {
    let name = short_name(&library.name);
    let real = files::real(&library.binary.path);
    let mut found = Vec::new();
    for (owner, pattern) in DATA {
        if owner == name.trim_start_matches("lib") {
            let is_beside = !pattern.starts_with("..");
            let paths = files::matching(files::parent(&real), pattern);
            found.extend(paths.into_iter().map(|path| Data { path, is_beside }));
        }
    }
    found
}

/// Returns globs for the file names of `library`'s parts.
pub fn patterns(library: &Loaded) -> Vec<String> {
    let name = short_name(&library.name);
    // A name may have a suffix, as in `torch_cuda_cpp`, `hiprtc0701.dll` and `libamdhip64.so`.
    let stems = [
        name.trim_end_matches("_cpp"),
        name.trim_end_matches(|c: char| c.is_ascii_digit()),
    ];
    let parts = PARTS.iter().filter(|(owner, _)| stems.contains(owner));
    let globs = parts.map(|(_, prefix)| match library.binary.os {
        Os::Windows => format!("{prefix}*.dll"),
        _ => format!("lib{prefix}*.so*"),
    });
    globs.collect()
}

/// Returns the parts that are installed beside the closure's libraries, and are not yet in it.
pub(super) fn parts(closure: &Closure) -> Vec<PathBuf> {
    let mut parts = Vec::new();
    for library in &closure.loaded {
        for pattern in patterns(library) {
            parts.extend(files::matching(library.folder(), &pattern));
        }
    }
    parts.retain(|part| closure.get(&files::real(part).to_string_lossy()).is_none());
    files::unique(parts)
}
