//! Libraries that are opened on first use, and so are named in no table.

use std::path::PathBuf;

use super::closure::Closure;
use crate::base::{Os, files};
use crate::binary::short_name;

/// The parts that are installed beside the closure's libraries, and not yet in it.
pub(super) fn parts(closure: &Closure, os: Os) -> Vec<PathBuf> {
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
    let mut parts = Vec::new();
    for library in &closure.loaded {
        let name = short_name(&library.name);
        let name = name.trim_end_matches("_cpp");
        let prefixes = PARTS.iter().filter(|(owner, _)| *owner == name);
        for (_, prefix) in prefixes {
            let pattern = if os == Os::Windows { format!("{prefix}*.dll") } else { format!("lib{prefix}*.so*") };
            parts.extend(files::matching(library.folder(), &pattern));
        }
    }
    parts.retain(|part: &PathBuf| closure.position(&files::real(part).to_string_lossy()).is_none());
    files::unique(parts)
}
