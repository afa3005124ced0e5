//! CUDA's libraries by name: their static forms, their versions, and those that kernels call.

use crate::kernels::Bench;
use crate::support::fixtures::*;
use crate::support::*;

fn with_archives(names: &[&str]) -> Bench {
    let bench = Bench::new("13.2");
    names.iter().for_each(|name| {
        drop(write(
            bench.cuda.join(format!("lib64/lib{name}.a")),
            "!<arch>\n",
        ))
    });
    bench
}

fn archives(bench: &Bench, word: &str) -> String {
    bench
        .script
        .run(&["configure", word])
        .ok()
        .values("cargo:rustc-link-lib=static:-bundle=")
        .join(" ")
}

#[test]
fn a_static_library_brings_its_needs_after_it() {
    let bench = with_archives(&["cublas_static", "cublasLt_static", "culibos"]);
    for word in [
        "cuda_lib_static=cublas",
        "cuda_lib_static=libcublas_static.a",
        "cuda_lib=cublas_static",
    ] {
        assert_eq!(
            archives(&bench, word),
            "cublas_static cublasLt_static cudart_static culibos",
            "{word}"
        );
    }
    assert_eq!(archives(&bench, "cuda_lib=cudart_static"), "cudart_static");
    assert_eq!(archives(&bench, "cuda_lib=culibos"), "culibos");
}

#[test]
fn a_missing_form_is_named() {
    let bench = with_archives(&["cublas_static"]);
    let refused = |word| bench.script.run(&["configure", word]).fails();
    refused("cuda_lib_static=cublas")
        .has("libcublasLt_static.a, which another static library needs, is not in");
    refused("cuda_lib_static=curand")
        .has("libcurand_static.a is not in")
        .has("`libcurand-static`");
    refused("cuda_lib=cublas").has("cuda_lib_static(\"cublas\")");
    refused("cuda_lib_static=cudnn").has("cuda_lib(\"cudnn\")");
}

#[test]
fn a_library_s_version_is_that_of_the_copy_that_is_linked() {
    let bench = Bench::new("13.2");
    let install = |root: &std::path::Path, lib: &str, minor: u32| {
        shared(
            root.join(lib).join("libcudnn.so.9"),
            &function("cudnnGetVersion", 0),
            &[],
            &[],
        );
        let header = format!(
            "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR {minor}\n#define CUDNN_PATCHLEVEL 2\n"
        );
        write(root.join("include/cudnn_version.h"), header);
    };
    let version = |name: &str| {
        bench
            .script
            .run(&["library_version", &format!("name={name}")])
    };
    install(&bench.cuda, "lib64", 10);
    version("cudnn").ok().has("version: 9.10.2\n");
    let other = bench.script.dir.join("cudnn");
    install(&other, "lib", 21);
    version("cudnn")
        .env("CUDNN_PATH", &other)
        .ok()
        .has("version: 9.21.2\n");
    let linked = bench
        .script
        .run(&["configure", "cuda_lib=cudnn"])
        .env("CUDNN_PATH", &other)
        .ok();
    assert_eq!(linked.rpaths(), [text(other.join("lib"))]);

    version("nccl").fails().has("\"nccl\" is not in CUDA 13.2");
    let nccl = shared(bench.cuda.join("lib64/libnccl.so.2.27.5"), "", &[], &[]);
    link(nccl, bench.cuda.join("lib64/libnccl.so.2"));
    version("nccl").ok().has("version: 2.27.5\n");
}

#[test]
fn a_library_that_kernels_call_is_named_unless_the_script_links_it() {
    let bench = Bench::new("13.2");
    write(
        bench.cuda.join("include/cuda.h"),
        "CUresult CUDAAPI cuDriverGetVersion(int *version);\n",
    );
    let code = "int cuDriverGetVersion(int *), cuOurOwn(void);\nint a(int *p) { return cuDriverGetVersion(p) + cuOurOwn(); }";
    write(bench.script.package.join("k/a.cu"), code);
    let warned = bench
        .compile(&["arch=9.0"])
        .ok()
        .has("the kernels call cuDriverGetVersion");
    warned.has("cuda_lib(\"cuda\")").lacks("cuOurOwn");
    for order in ["compile+configure", "configure+compile"] {
        let linked = bench
            .script
            .run(&[order, "glob=k/*.cu", "arch=9.0", "cuda_lib=cuda"])
            .ok()
            .lacks("warning=");
        assert_eq!(linked.rpaths(), [""; 0]);
    }
}

#[test]
fn the_shared_runtime_is_that_of_the_toolkit_that_compiled() {
    let bench = Bench::new("13.2");
    // For libraries alone, libtorch's major version would lead to the other toolkit.
    let libtorch = CUDA.zip(bench.script.dir.join("libtorch"));
    let active = toolkit(bench.script.dir.join("older"), "12.9");
    let build = bench
        .compile(&["arch=9.0", "shared_cudart"])
        .env("LIBTORCH", libtorch)
        .env("CONDA_PREFIX", &active);
    assert_eq!(build.ok().rpaths(), [text(active.join("lib64"))]);
}

#[test]
fn a_libtorch_that_is_not_linked_still_leads_to_the_toolkit_beside_it() {
    let script = Script::new();
    write(script.package.join("a.cu"), "int a;");
    let libtorch = CUDA.wheel(script.dir.join("venv"));
    let cuda = toolkit_in(
        libtorch.with_file_name("nvidia").join("cu13"),
        "13.2",
        "include",
        "lib",
    );
    let compile = ["compile", "glob=a.cu", "arch=9.0", "shared_cudart"];
    for words in [
        &compile[..],
        &["configure", "libtorch=false", "cuda_lib=cudart"],
    ] {
        assert_eq!(
            script.run(words).env("LIBTORCH", &libtorch).ok().rpaths(),
            [text(cuda.join("lib"))]
        );
    }
}
