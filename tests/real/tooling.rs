//! `init`, `bundle` and `doctor` with the real wheel.

use std::fs;

use crate::support::fixtures::{driver, shared};
use crate::support::installs::*;
use crate::support::project::CONFIGURE;
use crate::support::*;

#[test]
fn a_bundle_runs_after_it_has_moved_and_its_libtorch_is_deleted() {
    let (venv, dir) = (&WHEEL.venv, dir_in(&cache()));
    copy_install(venv, &dir.join("venv"));
    let torch = dir
        .join("venv")
        .join(WHEEL.torch.strip_prefix(venv).unwrap());
    let app = real_project(&dir, "app", "").script(CONFIGURE).probing();
    app.cli(&["bundle", "--out", "../out"])
        .env("LIBTORCH", &torch)
        .ok()
        .lacks("warning[")
        .lacks("no licence file");
    app.cli(&["bundle", "--no-gpu", "--out", "../small"])
        .env("LIBTORCH", &torch)
        .ok()
        .lacks("libtorch_cuda");
    fs::remove_dir_all(dir.join("venv")).unwrap();
    fs::rename(dir.join("out"), dir.join("moved")).unwrap();
    start(&dir.join("moved").join(&app.name))
        .has("moved/lib/libtorch_cuda.so")
        .has("moved/lib/libcublasLt.so.13");
    start(&dir.join("small").join(&app.name)).has("small/lib/libtorch_cpu.so");
    let on_first_use = [
        "libtorch_cuda_linalg.so",
        "libcusolver.so.12",
        "libcudnn_graph.so.9",
        "libnvrtc-builtins.so.13.2",
        "libcaffe2_nvrtc.so",
    ];
    assert!(
        on_first_use
            .iter()
            .all(|name| dir.join("moved/lib").join(name).is_file())
    );
    assert!(dir.join("moved/licenses/torch-2.15.0").is_dir());
}

#[test]
fn doctor_reads_the_wheel_s_architectures() {
    let dir = dir();
    shared(dir.join("driver/libcuda.so.1"), "", &[], &[]);
    for (capability, is_supported) in [("6.1", false), ("7.5", true), ("8.9", true), ("12.0", true)]
    {
        // nvidia-smi and the driver are stand-ins.
        shell_script(dir.join("driver/nvidia-smi"), &format!("echo {capability}"));
        let run = cli(&["doctor"], &dir)
            .env("LIBTORCH", &WHEEL.torch)
            .env("PATH", dir.join("driver"))
            .env("LD_LIBRARY_PATH", dir.join("driver"));
        let outcome = run.outcome();
        assert_eq!(
            outcome.contains("built for 7.5 8.0 8.6 9.0 10.0 12.0"),
            !is_supported,
            "{outcome}"
        );
        assert_eq!(outcome.code, Some(i32::from(!is_supported)));
    }
}

#[test]
fn two_programs_share_one_lib_and_run_where_there_is_only_glibc() {
    let dir = dir_in(&cache());
    let code = r#"unsafe extern "C" {
        #[link_name = "_ZN2at15get_num_threadsEv"] safe fn threads() -> i32;
        fn dlsym(handle: usize, name: *const std::ffi::c_char) -> usize;
    }
    fn main() { println!("{} {}", threads() > 0, unsafe { dlsym(0, c"_ZN2at4cuda9warp_sizeEv".as_ptr()) } != 0); }"#;
    let app = real_project(&dir, "app", "").script(CONFIGURE).main(code);
    let (root, out) = (dir.join("root"), dir.join("root/app"));
    let size_with = |words: &[&str]| {
        let bundle = app
            .file("src/bin/second.rs", code)
            .cli(&["bundle", "--out"])
            .arg(&out)
            .args(words);
        let made = bundle
            .env("LIBTORCH", &WHEEL.torch)
            .ok()
            .has("driver 580 or later")
            .has("or later, for lib/");
        let size = Run::new("du")
            .arg("-sb")
            .arg(&out)
            .ok()
            .stdout
            .split('\t')
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap();
        (made, size)
    };
    let (_, one) = size_with(&["--bin", "second"]);
    let (made, two) = size_with(&["--bins"]);
    assert_eq!(made.stderr.matches("Copied").count(), 1, "{made}");
    assert!((two - out.join(&app.name).metadata().unwrap().len()).abs_diff(one) < one / 100);
    assert!(out.join("lib/nvshmem_bootstrap_uid.so.3").is_file());

    let loaded = Run::bare(out.join("second"))
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .ok()
        .stdout;
    let glibc = Vec::from_iter(
        loaded
            .split_whitespace()
            .filter(|path| path.starts_with("/lib") || path.starts_with("/usr/")),
    );
    let names = [
        "ld-",
        "libc.",
        "libm.",
        "libdl.",
        "librt.",
        "libpthread.",
        "libutil.",
    ];
    assert!(
        glibc
            .iter()
            .all(|path| names.iter().any(|name| path.contains(&format!("/{name}")))),
        "{glibc:?}"
    );
    Run::new("cp")
        .args(["--parents", "-L"])
        .args(&glibc)
        .arg(&root)
        .ok();
    // Without /proc, the loader knows $ORIGIN only when it is itself given the program's path.
    let loader = glibc.iter().find(|path| path.contains("/ld-")).unwrap();
    for name in [&app.name, "second"] {
        let is_root = Run::new("id").arg("-u").ok().stdout.trim() == "0";
        let confined = if is_root {
            Run::new("chroot").arg(&root)
        } else {
            Run::new("unshare").arg("-rR").arg(&root)
        };
        confined
            .args([*loader, &format!("/app/{name}")])
            .ok()
            .has("true true");
    }
}

#[test]
fn doctor_reads_what_the_real_nvcc_made() {
    let dir = dir();
    let script = "cuda_link::Kernels::new().file(\"k.cu\").compile(\"k\");";
    let code = "unsafe extern \"C\" { safe fn launch(); } fn main() { launch() }";
    let app = real_project(&dir, "app", "").script(script).main(code);
    app.file(
        "k.cu",
        "__global__ void k() {} extern \"C\" void launch() { k<<<1, 1>>>(); }",
    );
    for (list, supports, gpu, expected) in [
        ("8.0", "12.4", "8.0", "the program uses CUDA 13"),
        (
            "8.0+PTX",
            "13.0",
            "9.0",
            "cannot compile the PTX of CUDA 13.2",
        ),
        ("8.0+PTX", "13.2", "9.0", "No faults found"),
        (
            "9.0a+PTX",
            "13.2",
            "12.0",
            "has no code for this GPU (12.0)",
        ),
        ("10.0f", "13.2", "10.3", "No faults found"),
    ] {
        app.build()
            .env("VIRTUAL_ENV", &WHEEL.venv)
            .env("TORCH_CUDA_ARCH_LIST", list)
            .ok();
        driver(
            &dir.join("driver"),
            &dir.join("driver"),
            &format!("CUDA Version: {supports}"),
            &[gpu],
        );
        let path = format!("{}/driver:{}", dir.display(), variable("PATH").unwrap());
        let stripped = dir.join("stripped");
        Run::new("strip")
            .arg(app.program())
            .arg("-o")
            .arg(&stripped)
            .ok();
        for binary in [None, Some(&stripped)] {
            let doctor = app
                .cli(&["doctor", "--require-gpu"])
                .args(binary)
                .env("VIRTUAL_ENV", &WHEEL.venv);
            doctor
                .env("PATH", &path)
                .env("LD_LIBRARY_PATH", dir.join("driver"))
                .outcome()
                .has(expected);
        }
    }
}
