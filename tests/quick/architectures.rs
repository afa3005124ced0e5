//! Which GPU architectures are compiled for.

use crate::kernels::Bench;
use crate::support::*;

fn chosen(run: Run) -> String {
    run.ok().values("cargo:rustc-env=CUDA_LINK_ARCHS=").concat()
}

#[test]
fn the_first_source_wins() {
    let bench = Bench::new("13.2");
    shell_script(bench.script.bin.join("nvidia-smi"), "echo 8.9");
    let variables = [
        ("TORCH_CUDA_ARCH_LIST", "8.0"),
        ("CUDAARCHS", "86"),
        ("CUDA_COMPUTE_CAP", "87"),
    ];
    assert_eq!(
        chosen(bench.compile(&["arch=7.5"]).envs(variables)),
        "sm_75"
    );
    for (skipped, expected) in [
        "sm_80",
        "sm_86 compute_86",
        "sm_87 compute_87",
        "sm_89 compute_89",
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(
            chosen(bench.compile(&[]).envs(variables[skipped..].to_vec())),
            expected
        );
    }
    assert!(bench.commands().pop().unwrap().contains(
        " -gencode=arch=compute_89,code=sm_89 -gencode=arch=compute_89,code=compute_89 "
    ));
}

#[test]
fn the_whole_grammar_is_understood() {
    let bench = Bench::new("13.2");
    for (list, expected) in [
        ("9.0;8.6+PTX  8.6,\r\n", "sm_86 sm_90 compute_86"),
        ("\"8.0 +ptx\"", "sm_80 compute_80"),
        (
            "9.0a 10.0f SM_120 compute_75",
            "sm_90a sm_100f sm_120 compute_75",
        ),
        ("80-real;90-virtual", "sm_80 compute_90"),
        ("8.6(8.0)+PTX", "sm_86 compute_80"),
        ("Ampere;Hopper", "sm_80 sm_86 sm_90 compute_86 compute_90"),
        ("Blackwell Ampere+Tegra", "sm_87 sm_100 sm_120 compute_120"),
        (
            "all-major",
            "sm_75 sm_80 sm_90 sm_100 sm_110 sm_120 compute_120",
        ),
        (
            "Common",
            "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120",
        ),
    ] {
        assert_eq!(
            chosen(bench.compile(&[]).env("TORCH_CUDA_ARCH_LIST", list)),
            expected,
            "{list}"
        );
    }
}

#[test]
fn an_architecture_that_nvcc_lacks_is_an_error_before_compiling() {
    let bench = Bench::new("13.2");
    bench
        .compile(&[])
        .env("TORCH_CUDA_ARCH_LIST", "5.0 9.0")
        .fails()
        .has("\"5.0\" in TORCH_CUDA_ARCH_LIST")
        .has("its lowest target is 7.5");
    bench
        .compile(&["arch=8.0a"])
        .fails()
        .has("\"8.0a\" in Kernels::arch");
    bench
        .compile(&[])
        .env("CUDAARCHS", "8.x")
        .fails()
        .has("\"8.x\" in CUDAARCHS is not a GPU architecture");
    assert_eq!(bench.commands().len(), 0);
}

#[test]
fn a_release_and_a_target_that_we_have_never_seen_are_accepted() {
    let bench = Bench::new("13.9");
    write(bench.cuda.join("targets.txt"), "sm_90\nsm_137\n");
    assert_eq!(chosen(bench.compile(&["arch=13.7"])), "sm_137");
}

#[test]
fn a_probe_that_finds_no_gpu_gives_the_default_set_and_one_that_hangs_or_crashes_is_an_error() {
    let bench = Bench::new("13.2");
    let default = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120";
    bench.compile(&[]).ok().has(format!(
        "compiling for {default}. TORCH_CUDA_ARCH_LIST narrows this"
    ));
    for body in [
        "echo 'Failed to initialize NVML: Driver/library version mismatch'",
        "exit 9",
        "echo '[N/A]'",
    ] {
        shell_script(bench.script.bin.join("nvidia-smi"), body);
        assert_eq!(
            chosen(bench.compile(&[]).env("CUDA_LINK_TIMEOUT", "2").limit(15)),
            default,
            "{body}"
        );
    }
    assert!(!bench.commands().concat().contains("NVML"));
    for body in ["exec sleep 30", "kill -SEGV $$"] {
        shell_script(bench.script.bin.join("nvidia-smi"), body);
        bench
            .compile(&[])
            .env("CUDA_LINK_TIMEOUT", "2")
            .limit(15)
            .fails()
            .has("[no-answer]")
            .has("nvidia-smi");
    }
    assert!(bench.commands().is_empty());
}

#[test]
fn a_detected_gpu_is_fitted_to_what_nvcc_can_do() {
    let bench = Bench::new("13.2");
    for (present, expected) in [
        ("8.8", "sm_86 compute_86"),
        ("14.0", "compute_120"),
        ("6.1\n9.0", "sm_90 compute_90"),
    ] {
        shell_script(
            bench.script.bin.join("nvidia-smi"),
            &format!("echo '{present}'"),
        );
        assert_eq!(chosen(bench.compile(&[])), expected);
    }
}

#[test]
fn a_jetson_gets_the_tegra_targets() {
    let bench = Bench::on(Script::targeting(ARM), "12.6");
    write(bench.script.root.join("etc/nv_tegra_release"), "# R36");
    assert_eq!(
        chosen(bench.compile(&[]).env("CXX", "cc").env("AR", "ar")),
        "sm_72 sm_87 compute_87"
    );
}
