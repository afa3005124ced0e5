//! Will these kernels run on this GPU with this driver? The driver and nvidia-smi are stand-ins.

use std::path::{Path, PathBuf};

use crate::support::fixtures::*;
use crate::support::*;

const CUDA_13_2: &str = "Driver Version: 595.45.04  CUDA Version: 13.2";
const CUDA_13_0: &str = "Driver Version: 580.65.06  CUDA Version: 13.0";

fn program(dir: &Path, code: &str) -> PathBuf {
    shared(dir.join("program"), code, &[], &[])
}

fn doctor(dir: &Path, summary: &str, gpus: &[&str]) -> Run {
    driver(&dir.join("lib"), &dir.join("bin"), summary, gpus);
    cli(&["doctor", "--require-gpu", "program"], dir)
        .env("PATH", dir.join("bin"))
        .env("LD_LIBRARY_PATH", dir.join("lib"))
}

#[test]
fn each_kind_of_target_runs_where_nvidia_says() {
    let dir = dir();
    let gpus = [
        "7.5", "8.0", "8.6", "8.7", "9.0", "10.0", "10.1", "10.3", "12.0", "12.1",
    ];
    for (targets, expected) in [
        ("sm_80", "8.0 8.6 8.7"),
        ("sm_110", "10.1"),
        ("sm_86 compute_100", "8.6 8.7 10.0 10.1 10.3 12.0 12.1"),
        ("sm_87", "8.7"),
        ("sm_90a compute_90a", "9.0"),
        ("sm_100a", "10.0"),
        ("sm_100f", "10.0 10.3"),
        ("compute_120f", "12.0 12.1"),
    ] {
        program(&dir, &fatbin(targets));
        let runs = |gpu: &&str| doctor(&dir, CUDA_13_2, &[gpu]).outcome().code == Some(0);
        assert_eq!(
            Vec::from_iter(gpus.into_iter().filter(runs)).join(" "),
            expected,
            "{targets}"
        );
    }
    program(&dir, &fatbin("sm_80"));
    doctor(&dir, CUDA_13_0, &["8.7"])
        .fails()
        .has("no code for this GPU (8.7)");
    program(
        &dir,
        &["sm_80", "sm_80 sm_90", "sm_90a"].map(fatbin).concat(),
    );
    doctor(&dir, CUDA_13_2, &["8.0"])
        .fails()
        .has("in 1 of its 3 files");
    let plain = cli(&["doctor", "program"], &dir)
        .env("PATH", dir.join("bin"))
        .env("LD_LIBRARY_PATH", dir.join("lib"));
    plain.ok().has("warning[gpu-unsupported]");
}

#[test]
fn ptx_needs_a_driver_that_can_compile_it_unless_there_is_machine_code() {
    let dir = dir();
    let as_text = r#"const char ptx[] = "//\n.version 9.2\n.target sm_80\n";"#;
    for code in [as_text, &fatbin("sm_80 compute_80")] {
        program(&dir, code);
        doctor(&dir, CUDA_13_0, &["9.0"])
            .fails()
            .has("cannot compile the PTX of CUDA 13.2")
            .has("driver 595 or later");
        doctor(&dir, CUDA_13_2, &["9.0"]).ok();
        doctor(&dir, CUDA_13_2, &["9.0"])
            .env("CUDA_DISABLE_PTX_JIT", "1")
            .fails()
            .has("unset CUDA_DISABLE_PTX_JIT");
    }
    doctor(&dir, CUDA_13_0, &["8.6"]).ok();
    doctor(&dir, CUDA_13_0, &["8.6"])
        .env("CUDA_FORCE_PTX_JIT", "1")
        .fails();
    doctor(&dir, CUDA_13_0, &["8.6"])
        .env("CUDA_FORCE_JIT", "1")
        .fails();
    doctor(&dir, CUDA_13_0, &["8.6"])
        .env("CUDA_FORCE_JIT", "1")
        .env("CUDA_FORCE_PTX_JIT", "0")
        .ok();
}

#[test]
fn a_runtime_is_known_by_what_it_holds_and_a_driver_by_either_label() {
    let dir = dir();
    let runtime = r#"const char all[] = "CUDA driver version is insufficient for CUDA runtime version\0cuMemGetDefaultMemPool";"#;
    let renamed = shared(
        dir.join("libcudart.so.12"),
        "",
        &[],
        &["-Wl,-soname,libcudart.so.13"],
    );
    link(&renamed, dir.join("lib/libcudart.so.13"));
    for (code, needs) in [
        (runtime, &[][..]),
        (r#"const char loader[] = "nvcudart_hybrid64.dll";"#, &[]),
        ("", &[&*renamed]),
    ] {
        shared(dir.join("program"), &(fatbin("sm_80") + code), needs, &[]);
        doctor(&dir, "Driver Version: 550.54 CUDA Version: 12.4", &["8.0"])
            .fails()
            .has("the program uses CUDA 13");
        doctor(&dir, "KMD Version: 610.1 CUDA UMD Version: 12.4", &["8.0"])
            .fails()
            .has("[driver-too-old]");
        doctor(&dir, "KMD Version: 610.1 CUDA UMD Version: 13.3", &["8.0"]).ok();
    }
}

#[test]
fn cuda_visible_devices_counts_in_all_its_forms() {
    let dir = dir();
    program(&dir, &fatbin("sm_90"));
    let with =
        |list: &str| doctor(&dir, CUDA_13_2, &["6.1", "9.0"]).env("CUDA_VISIBLE_DEVICES", list);
    for (lists, expected) in [
        (
            &[
                "1",
                " 1",
                "1,-1,0",
                "1,7,0",
                "GPU-1",
                "GPU-1abc",
                "MIG-77",
                "MIG-GPU-1abc/1/0",
            ][..],
            "No faults found",
        ),
        (&["0", "1,0", "GPU-0"], "[gpu-unsupported]"),
        (
            &[
                "",
                "-1",
                "2",
                "all",
                "1,1",
                "GPU-",
                "GPU-9",
                "MIG-8",
                "NoDevFiles",
            ],
            "leaves no GPU visible",
        ),
    ] {
        lists.iter().for_each(|list| {
            drop(
                with(list)
                    .env("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
                    .outcome()
                    .has(expected),
            )
        });
    }
    with("GPU-1").ok();
    with("1")
        .fails()
        .has("error[unchecked]")
        .has("CUDA_DEVICE_ORDER")
        .lacks("gpu-unsupported");
    doctor(&dir, CUDA_13_2, &["9.0", "8.0"])
        .env("CUDA_VISIBLE_DEVICES", "0")
        .fails()
        .has("error[unchecked]");
    doctor(&dir, CUDA_13_2, &["9.0", "9.0"])
        .env("CUDA_VISIBLE_DEVICES", "0")
        .ok();
}

#[test]
fn what_could_not_be_checked_is_said_and_is_a_fault_only_on_request() {
    let dir = dir();
    program(&dir, &fatbin("sm_90"));
    doctor(&dir, "", &["9.0"])
        .fails()
        .has("error[unchecked]: nothing says which CUDA");
    doctor(&dir, CUDA_13_2, &["[N/A]"])
        .fails()
        .has("error[unchecked]: the GPUs were not checked");
    let plain = cli(&["doctor", "program"], &dir)
        .env("PATH", dir.join("bin"))
        .env("LD_LIBRARY_PATH", dir.join("lib"));
    plain.ok().has("note[unchecked]").lacks("No faults found");
    program(&dir, "");
    doctor(&dir, CUDA_13_2, &["9.0"])
        .fails()
        .has("no kernels were found");
}

#[test]
fn a_stub_or_an_empty_file_is_no_driver_wherever_it_lies() {
    let dir = dir();
    program(&dir, &fatbin("sm_90"));
    let run = doctor(&dir, CUDA_13_2, &["9.0"]);
    let functions =
        String::from_iter((0..200).map(|index| function(&format!("cuCall{index}"), 34)));
    shared(dir.join("lib/libcuda.so.1"), &functions, &[], &[]);
    run.fails().has("[driver-stub]");
    let run = doctor(&dir, CUDA_13_2, &["9.0"]);
    write(dir.join("lib/libcuda.so.1"), "");
    run.fails().has("[damaged-file]").has("it is empty");
}

#[test]
fn the_user_s_libraries_are_read_whatever_their_names_and_depth() {
    let dir = dir();
    let kernels = shared(dir.join("lib/libcustom_ops.so"), &fatbin("sm_80"), &[], &[]);
    let wrapper = shared(dir.join("lib/libtorchvision.so"), "", &[&kernels], &[]);
    shared(dir.join("program"), &fatbin("sm_90"), &[&wrapper], &[]);
    doctor(&dir, CUDA_13_2, &["9.0"])
        .fails()
        .has("libcustom_ops.so has no code for this GPU");
}

#[test]
fn a_driver_library_has_to_suit_the_kernel_module_and_the_card() {
    let dir = dir();
    program(&dir, &fatbin("sm_90"));
    let with = |file: &str, card: &str| {
        let library = shared(dir.join(file), "", &[], &[]);
        link(&library, library.with_file_name("libcuda.so.1"));
        doctor(&dir, &format!("{CUDA_13_0} {card}"), &["9.0"])
            .env("LD_LIBRARY_PATH", library.parent().unwrap())
    };
    with("same/libcuda.so.580.65.06", "").ok();
    with("stray/libcuda.so.535.1.2", "")
        .fails()
        .has("[driver-mismatch]");
    with("a/compat/libcuda.so.595.45.04", "NVIDIA H100").ok();
    with("b/compat/libcuda.so.595.45.04", "NVIDIA GeForce RTX")
        .fails()
        .has("[driver-compat]");
}
