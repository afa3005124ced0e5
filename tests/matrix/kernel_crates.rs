//! What a crate of kernels meets beyond nvcc: CUTLASS, static libraries, an editor and a terminal.

use std::path::{Path, PathBuf};

use crate::support::fixtures::{self, activated};
use crate::support::installs::*;
use crate::support::*;
use crate::{debian, from_conda_forge};

fn extras() -> PathBuf {
    from_conda_forge("extras", 3)
}

#[test]
fn the_manual_s_cutlass_recipe_works_with_both_packages() {
    let (extras, dir) = (extras(), dir());
    let manual = read(format!("{REPOSITORY}/docs/kernels.md"));
    let recipe = manual
        .split_once("## CUTLASS")
        .unwrap()
        .1
        .split("```")
        .find_map(|block| block.strip_prefix("rust"));
    let main =
        "unsafe extern \"C\" { safe fn size() -> i32; }\nfn main() { println!(\"{}\", size()); }";
    let app = real_project(&dir, "app", "")
        .script(recipe.unwrap())
        .main(main);
    app.file(
        "src/tile.cu",
        "#include <cute/layout.hpp>\n#include <cutlass/half.h>\nusing Tile = cute::Shape<cute::_4, cute::_8>;\n\
         __global__ void k(cutlass::half_t *p) { p[cute::make_layout(Tile{})(1, 2)] += p[0]; }\n\
         extern \"C\" int size() { return cute::size(Tile{}); }",
    );
    let build = |cutlass: &Path| {
        app.build()
            .envs(activated(&WHEEL.venv))
            .env("CUDA_COMPUTE_CAP", "80")
            .env("CUTLASS_DIR", cutlass)
    };
    build(&dir)
        .fails()
        .has("was given to .include(), and there is no such folder");
    write(dir.join("include/other.h"), "");
    build(&dir).fails().has("install CUTLASS's headers");
    for cutlass in ["cutlass", "site/cutlass_library/source"] {
        build(&extras.join(cutlass)).ok();
        start(&app.program()).has("32\n");
    }
}

#[test]
fn static_libraries_link_with_their_needs_and_run() {
    let (toolkit, dir) = (extras().join("static"), dir());
    let code = r#"use std::{ffi::c_char, ptr::null};
        unsafe extern "C" {
            fn nvrtcCreateProgram(made: &mut usize, code: *const c_char, name: *const u8, n: i32, a: usize, b: usize) -> i32;
            fn nvrtcCompileProgram(program: usize, count: i32, options: usize) -> i32;
            fn curandCreateGeneratorHost(made: &mut usize, kind: i32) -> i32;
        }
        pub fn report() -> String {
            let (mut program, mut generator) = (0, 0);
            unsafe { nvrtcCreateProgram(&mut program, c"__global__ void k() {}".as_ptr(), null(), 0, 0, 0) };
            unsafe { format!("{} {}", nvrtcCompileProgram(program, 0, 0), curandCreateGeneratorHost(&mut generator, 101)) }
        }"#;
    let script = r#"cuda_link::Config::new().cuda_lib_static("nvrtc").cuda_lib_static("curand").configure();"#;
    let app = real_project(&dir, "library", "")
        .script(script)
        .library(code)
        .dependent();
    for linker in ["lld", "bfd", "gold", "mold"] {
        app.link_with(linker)
            .env("CUDA_HOME", &toolkit)
            .ok()
            .lacks("cuda-link: ");
        dynamic_section(&app.program())
            .lacks("libcu")
            .lacks("nvrtc");
        start(&app.program()).has("0 0\n");
    }
}

#[test]
fn clangd_reads_a_kernel_as_nvcc_does() {
    let (clangd, script) = (extras().join("clangd/bin/clangd"), Script::new());
    write(
        script.package.join("headers/block.cuh"),
        "constexpr int BLOCK = VALUE;",
    );
    let code = "#include <cuda_fp16.h>\n#include <vector>\n#include <block.cuh>\nstatic_assert(BLOCK == 64);\n\
        __global__ void k(__half *p) { __shared__ float s[BLOCK]; __syncthreads(); p[threadIdx.x] = __float2half(s[0]); }\n\
        void launch(std::vector<__half> &v) { k<<<1, BLOCK>>>(v.data()); }\n";
    let source = write(script.package.join("k.cu"), code);
    let words = [
        "compile",
        "file=k.cu",
        "include=headers",
        "define=64",
        "arch=9.0",
        "flag=--expt-relaxed-constexpr",
    ];
    script.run(&words).envs(activated(&WHEEL.venv)).ok();
    let check = || {
        let database = format!(
            "--compile-commands-dir={}",
            script.dir.join("target/cuda-link").display()
        );
        Run::new(&clangd)
            .arg(database)
            .arg(format!("--check={}", source.display()))
            .arg("--check-locations=false")
    };
    check().ok().has("0 errors");
    write(
        &source,
        format!("{code}__global__ void wrong() {{ threadIdx.w; }}"),
    );
    check().fails().has("no member named 'w'").has("1 errors");
}

#[test]
fn a_long_compile_shows_its_progress_on_a_terminal_and_nowhere_else() {
    let dir = dir();
    let toolkit = fixtures::toolkit(dir.join("cuda"), "13.2");
    let app = Project::new(&dir, "app", "")
        .script(
            "cuda_link::Kernels::new().glob(\"k/*.cu\").arch(\"9.0\").jobs(1).compile(\"slow\");",
        )
        .main("fn main() {}");
    let prepare = |value| {
        app.file("k/a.cu", &fixtures::function("a", value))
            .file("k/b.cu", &fixtures::function("b", value));
        write(toolkit.join("meanwhile"), "sleep 6");
        [
            ("CUDA_HOME", text(&toolkit)),
            ("CXX", "cc".into()),
            ("CXXSTDLIB", String::new()),
        ]
    };
    app.build().envs(prepare(1)).ok().lacks("of 2");

    // A server of its own, which ends with its one window.
    let tmux = || {
        Run::new(debian("tmux", "tmux"))
            .args(["-f", "/dev/null", "-S"])
            .arg(dir.join("socket"))
    };
    let (screen, cargo) = (dir.join("screen"), env!("CARGO"));
    let command =
        format!("{cargo:?} build; tmux capture-pane -p >{screen:?}; tmux wait-for -S built");
    let window = tmux()
        .envs(project::cargo_variables(&app.target_dir))
        .envs(prepare(2))
        .cwd(&app.dir);
    window
        .args([
            "new-session",
            "-d",
            "-x120",
            &command,
            ";",
            "wait-for",
            "built",
        ])
        .limit(300)
        .ok();
    let screen = read(screen);
    let lines: Vec<_> = screen
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    let progress = format!("Kernels {} (slow): 0 of 2 done in ", app.name);
    let [.., compiling, shown, finished] = lines[..] else {
        panic!("{screen}")
    };
    assert!(
        compiling.starts_with("Compiling") && finished.starts_with("Finished"),
        "{screen}"
    );
    assert!(
        shown.starts_with(&progress) && shown.ends_with(" s left"),
        "{screen}"
    );
}

#[test]
fn old_constructors_run_once_and_in_order_under_every_linker() {
    let dir = dir();
    let toolkit = fixtures::toolkit(dir.join("cuda"), "13.2");
    let code = "static int trail;\nstatic void one(void) { trail = 10 * trail + 1; }\nstatic void two(void) { trail = 10 * trail + 2; }\n\
        __attribute__((used, section(\".ctors\"), aligned(8))) static void (*list[])(void) = {two, one};\nint seen(void) { return trail; }";
    Run::new("cc")
        .args(["-fPIC", "-c"])
        .arg(write(dir.join("old.c"), code))
        .cwd(&dir)
        .ok();
    Run::new("ar")
        .arg("rcs")
        .arg(toolkit.join("lib64/libold_static.a"))
        .arg(dir.join("old.o"))
        .ok();
    let script = r#"cuda_link::Config::new().cuda_lib_static("old").configure();"#;
    let report =
        "unsafe extern \"C\" { safe fn seen() -> i32; }\npub fn report() -> i32 { seen() }";
    // Both the library and the program ask for it.
    let app = real_project(&dir, "library", "")
        .script(script)
        .library(report)
        .dependent()
        .script(script);
    for linker in ["lld", "bfd", "gold", "mold"] {
        app.link_with(linker)
            .env("CUDA_HOME", &toolkit)
            .ok()
            .lacks("cuda-link: ");
        // gold has an order of its own, with or without us.
        assert_eq!(
            start(&app.program()).stdout,
            if linker == "gold" { "21\n" } else { "12\n" },
            "{linker}"
        );
    }
}
