//! Other host compilers, compiler caches, and hipcc.

use crate::support::fixtures::activated;
use crate::support::installs::*;
use crate::support::*;
use crate::{debian, from_conda_forge, kernel_example};

fn build(project: &Project) -> Run {
    project.build().envs(activated(&WHEEL.venv)).env("TORCH_CUDA_ARCH_LIST", "9.0")
}

#[test]
fn clang_with_an_argument_and_a_gcc_without_pie_are_host_compilers() {
    let dir = dir();
    let app = kernel_example(real_project(&dir, "app", ""));
    let without_pie = shell_script(dir.join("bin/g++"), "exec g++ -fno-pie \"$@\"");
    for cxx in [format!("{} -m64", debian("clang++", "clang").display()), text(without_pie)] {
        build(&app).env("CXX", cxx).ok();
        start(&app.program()).has("compiled for sm_90");
    }
}

/// Builds twice with our own objects removed in between, so that only the compiler cache can save the work.
fn build_twice(script: &Script, variables: &[(&str, String)]) {
    write(script.package.join("k.cu"), "#include \"k.cuh\"\n__global__ void k() {}");
    write(script.package.join("k.cuh"), "");
    for _ in 0..2 {
        let _ = std::fs::remove_dir_all(script.out_dir().join("cuda-link"));
        let run =
            script.run(&["compile", "file=k.cu", "arch=9.0"]).envs(activated(&WHEEL.venv)).envs(variables.to_vec());
        run.ok().has(format!("rerun-if-changed={}", script.package.join("k.cuh").display()));
    }
}

#[test]
fn ccache_and_sccache_serve_the_second_build() {
    let script = Script::new();
    let ccache = debian("ccache", "ccache");
    let variables = [
        ("CXX", "ccache g++".to_owned()),
        ("CCACHE_DIR", text(script.dir.join("ccache"))),
        ("CCACHE_SLOPPINESS", "include_file_mtime,include_file_ctime".into()),
    ];
    build_twice(&script, &variables);
    Run::new(ccache).arg("--print-stats").envs(variables).ok().has("direct_cache_hit\t1");

    let sccache = from_conda_forge("small", 3).join("tools/bin/sccache");
    let variables = [
        ("RUSTC_WRAPPER", text(&sccache)),
        ("SCCACHE_DIR", text(script.dir.join("sccache"))),
        ("SCCACHE_SERVER_UDS", text(script.dir.join("socket"))),
        ("SCCACHE_IDLE_TIMEOUT", "60".into()),
    ];
    build_twice(&script, &variables);
    Run::new(sccache).arg("--stop-server").envs(variables).ok().has("Cache hits (CUDA");
}

#[test]
fn the_same_builder_compiles_with_hipcc() {
    let dir = dir();
    debian("hipcc", "hipcc libamdhip64-dev rocm-device-libs");
    let main = "unsafe extern \"C\" { safe fn launch() -> i32; }\nfn main() { println!(\"{} gave {}\", env!(\"CUDA_LINK_ARCHS\"), launch()); }";
    let app = real_project(&dir, "app", "")
        .script("cuda_link::Kernels::new().file(\"k.cu\").hip(true).compile(\"k\");")
        .main(main);
    app.file("k.cu", "#include \"k.h\"\n__global__ void k() {}\nextern \"C\" int launch() { int n; if (hipGetDeviceCount(&n)) return VALUE; k<<<1, 1>>>(); return VALUE; }");
    for value in ["1", "2"] {
        app.file("k.h", &format!("#define VALUE {value}"))
            .build()
            .env("PYTORCH_ROCM_ARCH", "gfx90a;gfx1030")
            .ok()
            .lacks("warning")
            .lacks("CUDA");
        start(&app.program()).has(format!("gfx1030 gfx90a gave {value}"));
    }
    Run::new("strings").arg(app.program()).ok().has("amdgcn-amd-amdhsa--gfx90a");
    app.build().env("PYTORCH_ROCM_ARCH", "sm_90").fails().has("\"sm_90\" in PYTORCH_ROCM_ARCH");
}
