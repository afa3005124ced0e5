//! Published crates, each with the build script from test-crates/ports. All but a few of their kernel files are
//! emptied, to save time.

use std::path::Path;

use crate::support::fixtures::activated;
use crate::support::installs::*;
use crate::support::*;

fn port(parent: &Path, name: &str, version: &str, tables: &str, kept: &[&str]) -> Project {
    let (source, script) = (
        published::source(name, version),
        published::our_script(name),
    );
    assert!(script.lines().count() < read(source.join("build.rs")).lines().count());
    let tables = format!("{tables}\n[build-dependencies]\ncuda-link = {{ path = {REPOSITORY:?} }}");
    let project = published::copy(&source, parent, &name.replace('-', "_"), &tables, &script);
    for kernel in glob::glob(&format!("{}/**/*.cu", project.dir.display()))
        .unwrap()
        .flatten()
    {
        if !kept.iter().any(|name| kernel.ends_with(name)) {
            write(kernel, "");
        }
    }
    project.in_target(real_target())
}

/// What a dependent program prints of the `library`, which is built with only the venv active.
fn report(library: &Project, compute_capability: &str) -> Outcome {
    let app = library.dependent();
    app.build()
        .envs(activated(&WHEEL.venv))
        .env("CUDA_COMPUTE_CAP", compute_capability)
        .ok()
        .lacks("cuda-link: error");
    assert_healthy(&app.program());
    start(&app.program())
}

/// Rust code in place of a crate's own. It links each of the `launchers`, and reports which of the `cfgs` are set.
fn using(launchers: &[&str], cfgs: &[&str]) -> String {
    let links = launchers.iter().map(|name| {
        format!("extern \"C\" {{ fn {name}(); }} std::hint::black_box({name} as *const ());")
    });
    let states = cfgs.iter().map(|cfg| format!("({cfg:?}, cfg!({cfg})),"));
    let (links, states) = (String::from_iter(links), String::from_iter(states));
    format!("pub fn report() -> String {{ {links} format!(\"{{:?}}\", [{states}]) }}")
}

const CUDA_FEATURE: &str = "[features]\ndefault = [\"cuda\"]\ncuda = []";

#[test]
fn candle_kernels() {
    let dir = dir();
    let library = port(
        &dir,
        "candle-kernels",
        "0.11.1",
        "[features]\ncutile = []",
        &["affine.cu", "mmq_quantize.cu"],
    );
    let ours = "extern \"C\" { fn launch_mmq_quantize_q8_1_D4(); }\n\
        pub fn report() -> String { std::hint::black_box(launch_mmq_quantize_q8_1_D4 as *const ()); AFFINE.ptx().into() }";
    library.file("src/lib.rs", &(read(library.dir.join("src/lib.rs")) + ours));
    report(&library, "80")
        .has(".target sm_80")
        .has(".entry affine_bf16(");
    let program = library.dependent().program();
    dynamic_section(&program).has("/libcudart.so.13]");
    Run::new("nm").arg(program).ok().has("LaunchKernel_ptsz");
}

#[test]
fn mistralrs_quant() {
    let dir = dir();
    let kept = ["rotary.cu", "scalar_fp8.cu", "scalar_fp8_dummy.cu"];
    let library = port(&dir, "mistralrs-quant", "0.8.1", CUDA_FEATURE, &kept).library(&using(
        &["rotary_embedding", "launch_fp8_to_f32_kernel"],
        &["has_marlin_kernels", "has_mxfp4_kernels"],
    ));
    report(&library, "75").has(r#"[("has_marlin_kernels", false), ("has_mxfp4_kernels", true)]"#);
}

#[test]
fn mistralrs_paged_attn() {
    let dir = dir();
    let kept = ["copy_blocks_kernel.cu", "reshape_and_cache_kernel.cu"];
    let library = port(&dir, "mistralrs-paged-attn", "0.8.1", CUDA_FEATURE, &kept).library(&using(
        &["copy_blocks_bf16", "reshape_and_cache"],
        &["has_fp8"],
    ));
    report(&library, "89").has(r#"("has_fp8", true)"#);
}

#[test]
fn cudarc() {
    let dir = dir();
    let features = [
        "std",
        "driver",
        "nvrtc",
        "cublas",
        "dynamic-linking",
        "cudnn-version-from-build-system",
        "nccl-version-from-build-system",
    ];
    let declared: String = features
        .iter()
        .map(|name| format!("{name} = []\n"))
        .collect();
    let tables = format!(
        "[lints.rust]\nwarnings = \"allow\"\n[features]\ndefault = {features:?}\n{declared}"
    );
    let library = port(&dir, "cudarc", "0.19.10", &tables, &[]);
    let ours = r#"pub fn report() -> String { nvrtc::compile_ptx("__global__ void late() {}").unwrap().to_src() }"#;
    library.file("src/lib.rs", &(read(library.dir.join("src/lib.rs")) + ours));
    report(&library, "")
        .has(".entry _Z4latev")
        .has("release 13.2");

    let said = library
        .build()
        .arg("-vv")
        .envs(activated(&WHEEL.venv))
        .ok()
        .has("feature=\"cuda-13020\"");
    for (wheel, feature) in [("nvidia_cudnn_cu13", "cudnn"), ("nvidia_nccl_cu13", "nccl")] {
        let installed = glob::glob(&format!("{}/{wheel}-*", WHEEL.site.display()))
            .unwrap()
            .flatten()
            .next()
            .unwrap();
        let version: Vec<_> = installed.to_str().unwrap().rsplit_once(wheel).unwrap().1[1..]
            .split('.')
            .collect();
        assert!(
            said.contains(&format!(
                "feature=\"{feature}-{:0>2}{:0>3}\"",
                version[0], version[1]
            )),
            "{said}"
        );
    }
}
