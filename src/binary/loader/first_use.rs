//! Libraries that are opened on first use, and so are named in no table.

use std::path::PathBuf;

use super::{Closure, Loader};
use crate::binary::{Binary, short_name};
use crate::files;
use crate::lean::Gather;
use crate::target::Os;

/// The parts that are installed beside the closure's libraries, and not yet in it.
fn loaded_on_first_use(closure: &Closure, os: Os) -> Vec<PathBuf> {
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
            parts.extend(files::matching(files::parent(&library.binary.path), &pattern));
        }
    }
    parts.retain(|part: &PathBuf| closure.position(&files::real(part).to_string_lossy()).is_none());
    files::unique(parts)
}

impl Loader<'_> {
    /// Resolves the roots together with everything that they open on first use.
    /// What only such a part lacks is left out of `missing`: the program starts without it.
    pub fn resolve_with_parts(&self, roots: &[Binary]) -> Closure {
        let (mut roots, mut tried) = (roots.to_vec(), Vec::<PathBuf>::new());
        let mut closure = self.resolve(&roots);
        let at_start = closure.missing.iter().map(|missing| missing.name.clone()).gather();
        loop {
            let mut parts = loaded_on_first_use(&closure, self.system.target.os);
            parts.retain(|part| !tried.contains(part));
            if parts.is_empty() {
                closure.missing.retain(|missing| at_start.contains(&missing.name));
                return closure;
            }
            roots.extend(parts.iter().filter_map(|part| Binary::read(part, self.system.target.cpu).ok()));
            tried.extend(parts);
            closure = self.resolve(&roots);
        }
    }
}
