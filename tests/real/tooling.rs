//! `init`, `bundle` and `doctor` with the real wheel.

use std::fs;

use crate::support::fixtures::shared;
use crate::support::installs::*;
use crate::support::project::CONFIGURE;
use crate::support::*;

#[test]
fn cargo_new_add_tch_init_install_and_run() {
    let dir = dir();
    project::cargo(&real_target()).args(["new", "fresh"]).cwd(&dir).ok();
    let app = Project { dir: dir.join("fresh"), name: "fresh".into(), target_dir: dir.join("target") };
    app.file("Cargo.lock", &read(format!("{REPOSITORY}/test-crates/Cargo.lock")));
    app.cargo(&["add", "tch@0.27"]).ok();
    app.file("src/main.rs", &format!("{TCH_REPORT} fn main() {{ println!(\"{{}}\", report()); }}"));
    app.cli(&["init", "--install", "--venv"]).arg(&WHEEL.venv).ok();
    app.cargo(&["run"]).ok().has("sum = 12, CUDA backend loaded: true");
    app.cli(&["doctor"]).ok().lacks("warning[").has("libtorch 2.15.0 (CUDA 13.2)");
}

#[test]
fn a_bundle_runs_after_it_has_moved_and_its_libtorch_is_deleted() {
    let (venv, dir) = (&WHEEL.venv, dir_in(&cache()));
    Run::new("cp").arg("-al").arg(venv).arg(dir.join("venv")).ok();
    let torch = dir.join("venv").join(WHEEL.torch.strip_prefix(venv).unwrap());
    let app = real_project(&dir, "app", "").script(CONFIGURE).probing();
    app.cli(&["bundle", "--out", "../out"]).env("LIBTORCH", &torch).ok().lacks("warning[").lacks("no licence file");
    app.cli(&["bundle", "--no-gpu", "--out", "../small"]).env("LIBTORCH", &torch).ok().lacks("libtorch_cuda");
    fs::remove_dir_all(dir.join("venv")).unwrap();
    fs::rename(dir.join("out"), dir.join("moved")).unwrap();
    start(&dir.join("moved").join(&app.name)).has("moved/lib/libtorch_cuda.so").has("moved/lib/libcublasLt.so.13");
    start(&dir.join("small").join(&app.name)).has("small/lib/libtorch_cpu.so");
    let on_first_use = [
        "libtorch_cuda_linalg.so",
        "libcusolver.so.12",
        "libcudnn_graph.so.9",
        "libnvrtc-builtins.so.13.2",
        "libcaffe2_nvrtc.so",
    ];
    assert!(on_first_use.iter().all(|name| dir.join("moved/lib").join(name).is_file()));
    assert!(dir.join("moved/licenses/torch-2.15.0").is_dir());
}

#[test]
fn doctor_reads_the_wheel_s_architectures() {
    let dir = dir();
    shared(dir.join("driver/libcuda.so.1"), "", &[], &[]);
    for (capability, is_supported) in [("6.1", false), ("7.5", true), ("8.9", true), ("12.0", true)] {
        // nvidia-smi and the driver are stand-ins.
        shell_script(dir.join("driver/nvidia-smi"), &format!("echo {capability}"));
        let run = cli(&["doctor"], &dir)
            .env("LIBTORCH", &WHEEL.torch)
            .env("PATH", dir.join("driver"))
            .env("LD_LIBRARY_PATH", dir.join("driver"));
        let outcome = run.outcome();
        assert_eq!(outcome.contains("built for 7.5 8.0 8.6 9.0 10.0 12.0"), !is_supported, "{outcome}");
        assert_eq!(outcome.code, Some(i32::from(!is_supported)));
    }
}
