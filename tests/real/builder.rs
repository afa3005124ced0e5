//! The builder's choices and raw flags, against what pip's nvcc really does.

use crate::support::installs::*;
use crate::support::*;

fn compile(script: &Script, code: &str, words: &[&str]) -> Run {
    write(script.package.join("k.cu"), code);
    let run = script
        .run(&[&["compile", "file=k.cu"], words].concat())
        .env("PATH", "/usr/bin:/bin");
    run.env("CUDA_HOME", WHEEL.site.join("nvidia/cu13"))
        .env("CUDA_COMPUTE_CAP", "90")
}

const EMPTY: &str = "__global__ void k() {}";

#[test]
fn an_error_that_our_choice_caused_names_it_and_the_advice_works() {
    let wgmma = r#"__global__ void k() { asm("wgmma.fence.sync.aligned;"); }"#;
    let reduce = "__global__ void k(int *p) { *p = __reduce_add_sync(~0u, *p); }";
    let concept = "template <class T> concept Any = true;";
    for (code, asked, advice, mended) in [
        (
            wgmma,
            "define=1",
            "as CUDA_COMPUTE_CAP says. Put 9.0a there",
            "arch=9.0a",
        ),
        (
            reduce,
            "arch=7.5",
            "as Kernels::arch says. Put 8.0 there",
            "arch=8.0",
        ),
        (concept, "define=1", ".std(\"c++20\")", "std=c++20"),
    ] {
        let script = Script::new();
        compile(&script, code, &[asked])
            .fails()
            .has(advice)
            .lacks("what was looked at");
        compile(&script, code, &[mended]).ok();
    }
}

#[test]
fn reports_can_be_seen_and_intermediate_files_stay_out_of_the_package() {
    let script = Script::new();
    let outcome = compile(&script, EMPTY, &["flag=-Xptxas=-v", "flag=--keep"]).ok();
    outcome
        .has("cuda-link: ptxas info")
        .has("keeps its intermediate files under");
    assert_eq!(
        std::fs::read_dir(&script.package).unwrap().count(),
        ["build.rs", "k.cu"].len()
    );
    assert_eq!(
        glob::glob(&format!("{}/**/k.ptx", script.out_dir().display()))
            .unwrap()
            .count(),
        1
    );
}

#[test]
fn quick_gives_other_code() {
    let script = Script::new();
    let code = "__global__ void k(int *p) { for (int i = 0; i < 8; i++) p[i] += i; }";
    let ptx = |quick| {
        compile(&script, code, &["ptx"])
            .env("CUDA_LINK_QUICK", quick)
            .ok();
        read(script.out_dir().join("kernels/k.ptx"))
    };
    let normal = ptx("0");
    assert_ne!(ptx("1"), normal);
    assert_eq!(ptx("0"), normal);
    compile(&script, code, &["flag=-Xptxas=-O3"])
        .env("CUDA_LINK_QUICK", "1")
        .ok()
        .lacks("compiler-warning");
}

#[test]
fn raw_and_packagers_flags_leave_objects_that_link() {
    let dir = dir();
    let script = r#"cuda_link::Kernels::new().glob("*.cu").flags(["-rdc=true", "-arch=sm_86", "-cudart=shared"]).compile("k");"#;
    let main = "unsafe extern \"C\" { safe fn launch() -> i32; }\nfn main() { println!(\"{} {}\", launch(), env!(\"CUDA_LINK_ARCHS\")); }";
    let app = real_project(&dir, "app", "").script(script).main(main);
    app.file("far.cu", "__device__ int far() { return 1; }").file(
        "call.cu",
        "extern __device__ int far();\n__global__ void k() { far(); }\nextern \"C\" int launch() { k<<<1, 1>>>(); return 7; }",
    );
    let packager = [
        ("CXXFLAGS", "-O2 -flto=auto -fno-pie"),
        ("NVCC_APPEND_FLAGS", "-Xcompiler -O2,-flto"),
    ];
    app.build()
        .envs(fixtures::activated(&WHEEL.venv))
        .envs(packager)
        .ok();
    start(&app.program()).has("7 sm_86 compute_86\n");
    dynamic_section(&app.program()).has("[libcudart.so.13]");
}

#[test]
fn the_driver_links_where_neither_it_nor_a_stub_is_installed() {
    let dir = dir();
    let kernels = r#"cuda_link::Kernels::new().file("k.cu").arch("9.0").per_thread_stream(true).compile("k");"#;
    let code = "unsafe extern \"C\" { safe fn wait() -> i32; }\npub fn report() -> String { wait().to_string() }";
    let library = real_project(&dir, "library", "")
        .script(kernels)
        .library(code);
    library.file(
        "k.cu",
        "#include <cuda.h>\nextern \"C\" int wait() { return cuStreamSynchronize(0); }",
    );
    let venv = || fixtures::activated(&WHEEL.venv);
    library
        .build()
        .envs(venv())
        .ok()
        .has("the kernels call cuStreamSynchronize_ptsz")
        .has("cuda_lib(\"cuda\")");

    let with_driver = format!(
        "fn main() {{ {kernels} cuda_link::Config::new().cuda_lib(\"cuda\").configure(); }}"
    );
    let app = library.file("build.rs", &with_driver).dependent();
    for linker in ["lld", "bfd"] {
        app.link_with(linker).envs(venv()).ok().lacks("warning");
        dynamic_section(&app.program())
            .has("[libcuda.so.1]")
            .lacks("stubs");
    }
    let driver = dir.join("driver/libcuda.so.1");
    fixtures::shared(
        &driver,
        &fixtures::function("cuStreamSynchronize_ptsz", 42),
        &[],
        &[],
    );
    Run::bare(app.program())
        .env("LD_LIBRARY_PATH", dir.join("driver"))
        .ok()
        .has("42\n");
}

#[test]
fn ordinary_slips_are_named() {
    let script = Script::new();
    for (word, advice) in [
        (
            "include=typo",
            "typo was given to .include(), and there is no such folder",
        ),
        ("flag=-Wno-unused-function", ".host_flag()"),
        (
            "flag=-O3 --use_fast_math",
            "give its words to .flags() apart",
        ),
        ("glob=*.{cu,cpp}", "braces have no meaning"),
        ("file=.", "is a folder"),
        ("arch=8.0a", "`a` forms start at 9.0"),
    ] {
        compile(&script, "#include <own.h>", &[word])
            .fails()
            .has(advice);
    }
}

#[test]
fn an_embedded_file_follows_its_headers_whatever_their_names() {
    let script = Script::new();
    for (kind, file) in [("ptx", "k.ptx"), ("cubin", "k.sm_90.cubin")] {
        for name in ["first_name", "second_name"] {
            write(
                script.package.join("a b#$/name.h"),
                format!("#define NAME {name}"),
            );
            let code = "#include \"a b#$/name.h\"\nextern \"C\" __global__ void NAME() {}";
            let build = || {
                compile(&script, code, &[kind])
                    .env("CUDA_LINK_DEBUG", "1")
                    .ok()
            };
            build().has("1 of 1 to compile");
            build().has("0 of 1 to compile");
            assert!(
                String::from_utf8_lossy(
                    &std::fs::read(script.out_dir().join("kernels").join(file)).unwrap()
                )
                .contains(name)
            );
        }
    }
}
