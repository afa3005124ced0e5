//! `cargo cuda-link bundle`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::support::fixtures::*;
use crate::support::project::{CONFIGURE, PROBE, stand_in_tch};
use crate::support::*;

#[test]
fn a_bundle_runs_after_it_has_moved_and_its_libtorch_is_gone() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("venv"));
    let driver = shared(dir.join("venv/lib/libcuda.so.1"), "", &[], &[]);
    let solver = shared(
        torch
            .with_file_name("nvidia")
            .join("cu13/lib/libcusolver.so.12"),
        "",
        &[],
        &[],
    );
    shared(
        torch.join("lib/libtorch_cuda_linalg.so"),
        "",
        &[&solver, &driver],
        &[],
    );
    write(
        torch
            .with_file_name("torch-2.15.0.dist-info")
            .join("RECORD"),
        "torch/lib/libc10.so,sha256=0,1\n",
    );
    write(
        torch
            .with_file_name("torch-2.15.0.dist-info")
            .join("licenses/LICENSE"),
        "terms",
    );
    let app = Project::new(&dir, "library", "")
        .script(CONFIGURE)
        .library(PROBE)
        .dependent();
    let (out, small) = (dir.join("out"), dir.join("small"));
    let bundle = |out| {
        app.cli(&["bundle", "--out"])
            .arg(out)
            .env("LIBTORCH", &torch)
    };

    bundle(&out)
        .ok()
        .has("MB  lib/libtorch_cuda.so")
        .has("no licence file was found for");
    bundle(&out).ok();
    assert_eq!(read(out.join("licenses/torch-2.15.0/LICENSE")), "terms");
    assert!(
        ["libtorch_cuda_linalg.so", "libcusolver.so.12"]
            .iter()
            .all(|name| out.join("lib").join(name).exists()),
        "these load on first use"
    );
    assert!(
        ["libcuda.so.1", "libc.so.6", "libtorch.so"]
            .iter()
            .all(|name| !out.join("lib").join(name).exists())
    );
    bundle(&small).arg("--no-gpu").ok().lacks("libcublas");

    fs::remove_file(out.join("lib/libc10.so")).unwrap();
    cli(&["doctor"], &dir)
        .arg(out.join(&app.name))
        .fails()
        .has("run `cargo cuda-link bundle` again");
    bundle(&out).ok();

    let notes = write(out.join("lib/notes.txt"), "the user's");
    bundle(&out)
        .fails()
        .has("notes.txt, which bundle did not put there");
    bundle(&torch)
        .fails()
        .has("which bundle did not put there")
        .lacks("Compiling");
    assert_eq!(read(notes), "the user's");

    fs::remove_dir_all(dir.join("venv")).unwrap();
    fs::rename(out, dir.join("moved")).unwrap();
    start(&dir.join("moved").join(&app.name))
        .has("moved/lib/libtorch_cuda.so")
        .has("moved/lib/libcublasLt.so.13");
    start(&small.join(&app.name))
        .has("threads 7")
        .lacks("libtorch_cuda");
}

#[test]
fn a_bundle_that_would_not_run_leaves_nothing_behind() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("venv"));
    shared(
        torch.with_file_name("nvidia").join("nccl/lib/libnccl.so.2"),
        "int gone(void); int f(void) { return gone(); }",
        &[],
        &[],
    );
    let app = Project::new(&dir, "app", "")
        .script("cuda_link::configure(); println!(\"cargo::rustc-link-arg=-Wl,--allow-shlib-undefined\");")
        .probing();
    app.cli(&["bundle", "--out", "../ship/out"])
        .env("LIBTORCH", &torch)
        .fails()
        .has("the bundle would not run")
        .has("defines gone");
    assert_eq!(fs::read_dir(dir.join("ship")).unwrap().count(), 0);
}

#[test]
fn a_bundle_without_its_gpu_is_never_made_in_silence() {
    let dir = dir();
    let code = format!("use tch as _;{PROBE}fn main() {{ report(); }}");
    let app = Project::new(
        &dir,
        "app",
        &format!("[dependencies]\n{}", stand_in_tch(&dir)),
    )
    .main(&code);
    let (cuda, cpu) = (CUDA.zip(dir.join("cuda")), CPU.zip(dir.join("cpu")));
    let bundle = |root| {
        app.cli(&["bundle", "--out", "../out"])
            .env("LIBTORCH", root)
    };
    // The linker's wrapper would keep the backend.
    let linker = shell_script(dir.join("cc"), "COMPILER_PATH= exec cc \"$@\"");
    let unwrapped = bundle(&cuda).env("RUSTFLAGS", format!("-Clinker={}", linker.display()));
    unwrapped.fails().has("[backend-dropped]");
    assert!(!dir.join("out").exists());
    bundle(&cuda).arg("--no-gpu").ok().lacks("warning[");
    bundle(&cpu).ok().has("will run only on the CPU");
    app.add_to_manifest("[package.metadata.cuda-link]\nrequire-gpu = true");
    bundle(&cpu).fails().has("error[cpu-build]");
}

#[test]
fn a_release_job_s_flags_work_and_the_user_s_build_stays() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("venv"));
    let features = "[features]\ndefault = [\"broken\"]\nbroken = []\nextra = []\n\
        [[bin]]\nname = \"gated\"\npath = \"examples/demo.rs\"\nrequired-features = [\"broken\"]";
    let [a, b] = [("a", features), ("b", "")].map(|(name, manifest)| {
        Project::new(&dir, name, manifest)
            .script(CONFIGURE)
            .probing()
    });
    let checked =
        "#[cfg(any(feature = \"broken\", not(feature = \"extra\")))] compile_error!(\"features\");";
    for name in ["src/main.rs", "src/bin/second.rs", "examples/demo.rs"] {
        a.file(
            name,
            &format!("{checked}{}", read(b.dir.join("src/main.rs"))),
        );
    }
    write(
        dir.join("Cargo.toml"),
        "[workspace]\nmembers = [\"a\", \"b\"]\nresolver = \"3\"\n[profile.ship]\ninherits = \"dev\"",
    );
    fs::copy(a.dir.join("Cargo.lock"), dir.join("Cargo.lock")).unwrap();
    write(dir.join("models/small/weights.pt"), "weights");
    let bundle = |words: &[&str]| {
        let run = a.cli(&[
            "bundle",
            "--out",
            "out",
            "--no-default-features",
            "-F",
            "extra",
            "--profile=ship",
            "--locked",
        ]);
        run.args(words).cwd(&dir).env("LIBTORCH", &torch)
    };
    bundle(&["--workspace"]).fails().has("--locked");
    b.build().env("LIBTORCH", &torch).ok();
    bundle(&[]).fails().has("choose programs with --bin");
    bundle(&["--bin", "third"])
        .fails()
        .has("there is no bin `third`");
    bundle(&["-p", &b.name]).fails().has("the feature `extra`");
    bundle(&["--bins", "--include", "."])
        .fails()
        .has("one in the other");
    bundle(&["--bins", "--include", "absent.pt"])
        .fails()
        .has("absent.pt is no file");

    let made = bundle(&[
        "-p",
        &a.name,
        "-p",
        &b.name,
        "--bins",
        "--example=demo",
        "--include",
        "models/",
    ])
    .ok();
    made.has("glibc 2.")
        .has("NVIDIA's driver 580 or later (CUDA 13.0), for libcudart.so.13");
    for name in [&a.name, &b.name, "second", "demo"] {
        start(&dir.join("out").join(name)).has("out/lib/libtorch_cuda.so");
    }
    assert_eq!(read(dir.join("out/models/small/weights.pt")), "weights");
    start(&b.program()).has(torch.join("lib/libtorch_cuda.so"));
}

#[test]
fn the_folder_itself_stays_and_only_what_changed_is_copied() {
    let dir = dir();
    let (torch, out) = (CUDA.wheel(dir.join("venv")), dir.join("out"));
    let app = Project::new(&dir, "app", "").script(CONFIGURE).probing();
    fs::create_dir_all(out.join("lost+found")).unwrap();
    fs::set_permissions(&out, fs::Permissions::from_mode(0o2750)).unwrap();
    let identity = |name: &str| {
        out.join(name)
            .metadata()
            .map(|metadata| (metadata.ino(), metadata.mode()))
            .unwrap()
    };
    let bundle = || {
        let run = app
            .cli(&["bundle", "--out", ".", "--manifest-path"])
            .arg(app.dir.join("Cargo.toml"));
        run.cwd(&out).env("LIBTORCH", &torch)
    };
    let folder = identity(".");
    bundle()
        .arg("--include")
        .arg(write(dir.join("data/model.pt"), "one").parent().unwrap())
        .ok();
    let library = identity("lib/libtorch_cpu.so");
    bundle().ok().lacks("Copied").has("Removed data/model.pt");
    assert!(!out.join("data").exists());

    let mut damaged = fs::read(out.join("lib/libc10.so")).unwrap();
    damaged[0] = 0;
    write(out.join("lib/libc10.so"), &damaged);
    bundle()
        .fails()
        .has("lib/libc10.so changed after bundle wrote it");
    assert_eq!(fs::read(out.join("lib/libc10.so")).unwrap(), damaged);
    fs::remove_file(out.join("lib/libc10.so")).unwrap();
    write(
        out.join(".cuda-link-partial/lib/left.so"),
        "by an interrupted run",
    );
    assert_eq!(
        bundle()
            .ok()
            .has("lib/libc10.so")
            .stderr
            .matches("Copied")
            .count(),
        1
    );
    assert_eq!(
        (identity("."), identity("lib/libtorch_cpu.so")),
        (folder, library)
    );
    assert!(!out.join(".cuda-link-partial").exists());
    start(&out.join(&app.name)).has("threads 7");
}

#[test]
fn what_libraries_open_by_name_or_by_path_is_taken() {
    let dir = dir();
    let cuda = toolkit(dir.join("cuda"), "13.2");
    for name in [
        "cudnn.so.9",
        "cublasLt.so.13",
        "nvrtc.so.13",
        "nvrtc-builtins.so.13.2",
    ] {
        shared(
            cuda.join(format!("lib64/lib{name}")),
            &function("cudnnCreate", 0),
            &[],
            &[],
        );
    }
    let code = "unsafe extern \"C\" { safe fn cudnnCreate() -> i32; } fn main() { cudnnCreate(); }";
    let app = Project::new(&dir, "app", "")
        .script("cuda_link::Config::new().cuda_lib(\"cudnn\").configure();")
        .main(code);
    app.cli(&["bundle", "--out", "../out"])
        .env("CUDA_HOME", &cuda)
        .ok()
        .has("libcublasLt.so.13")
        .has("nvrtc-builtins");

    let root = dir.join("torch");
    let needs = ["libnvshmem_host.so.3", "librocblas.so", "libMIOpen.so"]
        .map(|name| shared(root.join("lib").join(name), "", &[], &[]));
    ROCM.libraries(&root.join("lib"), &[&needs[0], &needs[1], &needs[2]]);
    let data = [
        "lib/nvshmem_bootstrap_uid.so.3",
        "lib/rocblas/library/gfx90a.dat",
        "share/miopen/db/gfx90a.db",
    ];
    data.iter()
        .for_each(|name| drop(write(root.join(name), "data")));
    let app = Project::new(&dir, "amd", "").script(CONFIGURE).probing();
    app.cli(&["bundle", "--out", "../out"])
        .env("LIBTORCH", &root)
        .ok()
        .has("amdgpu");
    assert!(data.iter().all(|name| dir.join("out").join(name).is_file()));
}
