//! `Kernels` with pip's nvcc.

use crate::support::fixtures::activated;
use crate::support::installs::*;
use crate::support::*;

/// It launched, on a GPU or else with an error code, and did not crash.
fn assert_launched(outcome: &Outcome) {
    assert!(
        outcome.contains("on the GPU") || outcome.contains("returned CUDA error"),
        "{outcome}"
    );
}

fn build(project: &Project) -> Run {
    project
        .build()
        .envs(activated(&WHEEL.venv))
        .env("TORCH_CUDA_ARCH_LIST", "9.0")
}

#[test]
fn the_kernel_example_builds_with_only_the_venv_active() {
    let _alone = crate::test_crates();
    let build = || {
        project::cargo(&real_target())
            .cwd(&std::env::temp_dir())
            .args([
                "build",
                "-v",
                "-p",
                "kernel",
                "--manifest-path",
                &format!("{REPOSITORY}/test-crates/Cargo.toml"),
            ])
            .envs(activated(&WHEEL.venv))
    };
    build().ok();
    build().ok().lacks("Running");
    let program = real_target().join("debug/kernel");
    Run::new("readelf")
        .arg("-S")
        .arg(&program)
        .ok()
        .has(".nv_fatbin");
    dynamic_section(&program).lacks("torch");
    assert_launched(&start(&program).has("sm_"));
    assert_healthy(&program);
}

#[test]
fn a_plain_cc_build_and_a_custom_operator_share_libtorch_s_runtime() {
    let _alone = crate::test_crates();
    for name in ["cc-kernel", "custom-op"] {
        test_crate("build", name).ok().lacks("warning");
        dynamic_section(&real_target().join("debug").join(name)).has("[libcudart.so.13]");
        assert_healthy(&real_target().join("debug").join(name));
        cli(
            &["doctor", "-p", name],
            format!("{REPOSITORY}/test-crates").as_ref(),
        )
        .env("LIBTORCH", &WHEEL.torch)
        .ok()
        .lacks("warning[");
    }
    assert_launched(&start(&real_target().join("debug/cc-kernel")).has("loaded: true"));
    start(&real_target().join("debug/custom-op"))
        .has("[2.0, 4.0, 6.0]")
        .has("CUDA form registered: true");
}

#[test]
fn the_gpu_check_s_other_forms_build_and_start() {
    let _alone = crate::test_crates();
    test_crate("build", "kernel-forms").ok().lacks("warning");
    let program = real_target().join("debug/kernel-forms");
    dynamic_section(&program).has("[libcudart.so.13]");
    assert_launched(&start(&program));
}

#[test]
fn ptx_cubins_and_fatbins_are_embedded() {
    let dir = dir();
    let script = r#"use cuda_link::Output::*;
        for (output, name) in [(Ptx, "ptx"), (Cubin, "cubin"), (Fatbin, "fatbin")] {
            cuda_link::Kernels::new().glob("k/**/*.cu").arch("8.0 9.0").output(output).compile(name);
        }"#;
    let modules = ["ptx", "cubin", "fatbin"]
        .map(|name| {
            format!("mod {name} {{ include!(concat!(env!(\"OUT_DIR\"), \"/{name}.rs\")); }}\n")
        })
        .concat();
    let main = r#"fn main() {
        assert!(ptx::A_K.contains(".entry first") && ptx::A_K.contains(".target sm_80") && ptx::B_K.contains(".entry second"));
        assert_eq!(cubin::A_K.iter().map(|(arch, code)| (*arch, &code[1..4])).collect::<Vec<_>>(), [("sm_80", &b"ELF"[..]), ("sm_90", b"ELF")]);
        assert_eq!((&fatbin::B_K[..4], fatbin::B_K.as_ptr() as usize % 16), (&[0x50, 0xed, 0x55, 0xba][..], 0));
    }"#;
    let app = real_project(&dir, "app", "")
        .script(script)
        .main(&(modules + main));
    app.file("k/a/k.cu", "extern \"C\" __global__ void first() {}")
        .file("k/b/k.cu", "extern \"C\" __global__ void second() {}");
    build(&app).ok().lacks("warning");
    start(&app.program());
}

#[test]
fn odd_paths_and_defines_stay_text_and_a_nested_header_is_watched() {
    let dir = dir();
    let odd = "a,b $HOME `id` 'é%";
    let script = format!(
        "cuda_link::Kernels::new().separate_compilation(true).files([{0:?}, \"call.cu\", \"glue.cpp\"]).include({odd:?}).define(\"TEXT\", {1:?}).compile(\"k\");",
        format!("{odd}/device.cu"),
        format!("\"{odd}\\\\n\"")
    );
    let code = "unsafe extern \"C\" { safe fn text() -> *const std::ffi::c_char; safe fn value() -> i32; }\n\
        pub fn report() -> String { format!(\"{} {}\", unsafe { std::ffi::CStr::from_ptr(text()) }.to_str().unwrap(), value()) }";
    let library = real_project(&dir, "library", "")
        .script(&script)
        .library(code);
    library
        .file(
            &format!("{odd}/device.cu"),
            "__device__ int helper() { return 1; }",
        )
        .file(&format!("{odd}/outer.cuh"), "#include \"inner.cuh\"");
    library.file(
        "glue.cpp",
        "#include <string>\nextern \"C\" const char *text() { static std::string own = TEXT; return own.c_str(); }",
    );
    library.file("call.cu", "#include \"outer.cuh\"\nextern __device__ int helper();\n__global__ void k(int *p) { *p = helper(); }\nextern \"C\" int value() { k<<<1, 1>>>(nullptr); return INNER; }");
    let app = library.dependent();
    for value in [1, 2] {
        library.file(
            &format!("{odd}/inner.cuh"),
            &format!("#define INNER {value}"),
        );
        build(&app)
            .env("CUDA_LINK_DEBUG", "1")
            .ok()
            .has(if value == 1 {
                "3 of 3 to compile"
            } else {
                "1 of 3 to compile"
            });
        start(&app.program()).has(format!("{odd}\\n {value}\n"));
        build(&app)
            .env("CUDA_LINK_DEBUG", "1")
            .arg("-v")
            .ok()
            .lacks("Running");
    }
}

#[test]
fn nvcc_s_diagnostics_arrive_whole() {
    let dir = dir();
    let app = real_project(&dir, "app", "")
        .script("cuda_link::Kernels::new().file(\"k.cu\").compile(\"k\");")
        .main("fn main() {}");
    app.file("k.cu", "__global__ void k() {\n  undefined_name = 1;\n}");
    build(&app)
        .fails()
        .has("k.cu:2:3: error: identifier \"undefined_name\" is undefined");
    build(app.file("k.cu", "#include <ATen/ATen.h>"))
        .fails()
        .has("call .torch(true)");
    build(app.file("k.cu", "__global__ void k() { int unused; }"))
        .ok()
        .has("k.cu:1: warning");
    build(&app)
        .env("TORCH_CUDA_ARCH_LIST", "5.0")
        .fails()
        .has("its lowest target is 7.5");
}

#[test]
fn a_static_program_gets_its_kernel() {
    let dir = dir();
    let example = |name: &str| read(format!("{REPOSITORY}/test-crates/kernel/{name}"));
    let app = real_project(&dir, "app", "")
        .script("")
        .main(&example("src/main.rs"));
    app.file("build.rs", &example("build.rs"))
        .file("src/scale.cu", &example("src/scale.cu"));
    build(&app)
        .args(["--target", &host()])
        .env("RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .ok();
    let program = real_target().join(host()).join("debug").join(&app.name);
    dynamic_section(&program).lacks("NEEDED");
    assert_launched(&start(&program));
}

#[test]
fn any_text_reaches_the_host_compiler_as_it_is_written() {
    let script = Script::new();
    write(script.package.join("k.cu"), "__global__ void k() {}");
    let log = script.dir.join("received");
    // Most runs stop at nvcc's first real step, which has all the text.
    let body = format!(
        "case \"$*\" in *-DD0=* | *' D0='*) printf '%s\\n' \"$@\" >{log:?}; [ -n \"$WHOLE\" ] || exit 1 ;; esac\nPATH=/usr/bin exec g++ \"$@\""
    );
    let host = shell_script(script.dir.join("g++"), &body);
    for seed in 0..24 {
        let case = quoting::case(seed, "/nowhere/");
        let run = script
            .run(&["compile", "file=k.cu", "arch=9.0"])
            .args(&case.words)
            .env("CXX", &host);
        let run = run.env("CUDA_HOME", &WHEEL.venv);
        drop(if seed < 2 {
            run.env("WHOLE", "1").ok()
        } else {
            run.fails()
        });
        case.check(&read(&log));
        std::fs::remove_file(&log).unwrap();
    }
    let refused = script
        .run(&["compile", "file=k.cu", "arch=9.0", "host_flag=-DA\n-DB"])
        .env("CUDA_HOME", &WHEEL.venv);
    refused.fails().has(r#""-DA\n-DB" cannot be passed"#);
}
