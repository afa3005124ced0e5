//! `peers TOOL LIBRARY` builds `k/*.cu` into a library, with the headers watched by hand where the tool needs that.

use std::path::PathBuf;

fn files(extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir("k")
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect()
}

fn main() {
    let [tool, library] = [1, 2].map(|position| std::env::args().nth(position).unwrap());
    match tool.as_str() {
        "cc" => cc::Build::new()
            .cuda(true)
            .flag("-gencode=arch=compute_90,code=sm_90")
            .files(files("cu"))
            .compile("kernels"),
        "bindgen_cuda" => bindgen_cuda::Builder::default()
            .kernel_paths(files("cu"))
            .watch(files("cuh"))
            .build_lib(library),
        "cudaforge" => cudaforge::KernelBuilder::new()
            .source_files(files("cu"))
            .watch(files("cuh"))
            .thread_percentage(1.0)
            .build_lib(library)
            .unwrap(),
        other => panic!("{other} is not a peer"),
    }
}
