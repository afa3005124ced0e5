//! Libraries and data that are opened on first use, and so are named in no table.

use std::path::PathBuf;

use super::closure::{Closure, Loaded};
use crate::base::{Os, files};
use crate::binary::short_name;

/// A library, and the prefix of the names of the parts that it opens from its own folder.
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

/// A library, and what it finds by a path from its own folder. NVSHMEM's plug-ins need libraries that are the cluster's.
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
    /// It is in the library's folder. Else it is in `share`, beside that folder.
    pub is_beside: bool,
}

pub fn data(library: &Loaded) -> Vec<Data> {
    let (name, real) = (short_name(&library.name), files::real(&library.binary.path));
    let mut found = Vec::new();
    for (_, pattern) in DATA
        .iter()
        .filter(|(owner, _)| *owner == name.trim_start_matches("lib"))
    {
        let paths = files::matching(files::parent(&real), pattern);
        found.extend(paths.into_iter().map(|path| Data {
            path,
            is_beside: !pattern.starts_with(".."),
        }));
    }
    found
}

/// For the file names of a library's parts.
pub fn patterns(library: &Loaded) -> Vec<String> {
    let name = short_name(&library.name);
    // As in `hiprtc0701.dll` and `libamdhip64.so`.
    let plain = [
        name.trim_end_matches("_cpp"),
        name.trim_end_matches(|c: char| c.is_ascii_digit()),
    ];
    let prefixes = PARTS.iter().filter(|(owner, _)| plain.contains(owner));
    let (start, end) = if library.binary.os == Os::Windows {
        ("", "*.dll")
    } else {
        ("lib", "*.so*")
    };
    prefixes
        .map(|(_, prefix)| format!("{start}{prefix}{end}"))
        .collect()
}

/// The parts that are installed beside the closure's libraries, and not yet in it.
pub(super) fn parts(closure: &Closure) -> Vec<PathBuf> {
    let mut parts = Vec::new();
    for library in &closure.loaded {
        parts.extend(
            patterns(library)
                .iter()
                .flat_map(|pattern| files::matching(library.folder(), pattern)),
        );
    }
    parts.retain(|part| {
        closure
            .position(&files::real(part).to_string_lossy())
            .is_none()
    });
    files::unique(parts)
}
