//! `cargo cuda-link bundle`.

use std::fs;

use crate::support::fixtures::*;
use crate::support::project::{CONFIGURE, PROBE};
use crate::support::*;

#[test]
fn a_bundle_runs_after_it_has_moved_and_its_libtorch_is_gone() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("venv"));
    let driver = shared(dir.join("venv/lib/libcuda.so.1"), "", &[], &[]);
    let solver = shared(torch.with_file_name("nvidia").join("cu13/lib/libcusolver.so.12"), "", &[], &[]);
    shared(torch.join("lib/libtorch_cuda_linalg.so"), "", &[&solver, &driver], &[]);
    write(torch.with_file_name("torch-2.15.0.dist-info").join("RECORD"), "torch/lib/libc10.so,sha256=0,1\n");
    write(torch.with_file_name("torch-2.15.0.dist-info").join("licenses/LICENSE"), "terms");
    let app = Project::new(&dir, "library", "").script(CONFIGURE).library(PROBE).dependent();
    let (out, small) = (dir.join("out"), dir.join("small"));
    let bundle = |out| app.cli(&["bundle", "--out"]).arg(out).env("LIBTORCH", &torch);

    bundle(&out).ok().has("MB  lib/libtorch_cuda.so").has("no licence file was found for");
    bundle(&out).ok();
    assert_eq!(read(out.join("licenses/torch-2.15.0/LICENSE")), "terms");
    assert!(
        ["libtorch_cuda_linalg.so", "libcusolver.so.12"].iter().all(|name| out.join("lib").join(name).exists()),
        "these load on first use"
    );
    assert!(["libcuda.so.1", "libc.so.6", "libtorch.so"].iter().all(|name| !out.join("lib").join(name).exists()));
    bundle(&small).arg("--no-gpu").ok().lacks("libcublas");

    let notes = write(out.join("lib/notes.txt"), "the user's");
    bundle(&out).fails().has("notes.txt, which bundle did not put there");
    bundle(&torch).fails().has("which bundle did not put there").lacks("Compiling");
    assert_eq!(read(notes), "the user's");

    fs::remove_dir_all(dir.join("venv")).unwrap();
    fs::rename(out, dir.join("moved")).unwrap();
    start(&dir.join("moved").join(&app.name)).has("moved/lib/libtorch_cuda.so").has("moved/lib/libcublasLt.so.13");
    start(&small.join(&app.name)).has("threads 7").lacks("libtorch_cuda");
}

#[test]
fn a_bundle_that_would_not_run_leaves_nothing_behind() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("venv"));
    shared(
        torch.with_file_name("nvidia").join("nccl/lib/libnccl.so.2"),
        "int gone(void); int f(void) { return gone(); }",
        &[],
        &[],
    );
    let app = Project::new(&dir, "app", "")
        .script("cuda_link::configure(); println!(\"cargo::rustc-link-arg=-Wl,--allow-shlib-undefined\");")
        .probing();
    app.cli(&["bundle", "--out", "../ship/out"])
        .env("LIBTORCH", &torch)
        .fails()
        .has("the bundle would not run")
        .has("defines gone");
    assert_eq!(fs::read_dir(dir.join("ship")).unwrap().count(), 0);
}
