//! Doctor judges a project by what was built, and says how to repair a library.

use std::fs;
use std::path::Path;

use crate::support::fixtures::*;
use crate::support::project::{CONFIGURE, PROBE, stand_in_tch};
use crate::support::*;

fn tch(dir: &Path) -> String {
    format!("[dependencies]\n{}", stand_in_tch(dir))
}

#[test]
fn a_program_that_gets_tch_through_a_library_needs_someone_to_configure() {
    let dir = dir();
    let library =
        Project::new(&dir, "library", &tch(&dir)).library(&format!("use tch as _;{PROBE}"));
    let (app, root) = (library.dependent(), CUDA.zip(dir.join("libtorch")));
    write(
        dir.join("Cargo.toml"),
        "[workspace]\nmembers = [\"library\", \"dependent\"]\nresolver = \"3\"",
    );
    fs::copy(app.dir.join("Cargo.lock"), dir.join("Cargo.lock")).unwrap();
    let with_torch = |run: Run| {
        run.env("LIBTORCH", &root)
            .env("LD_LIBRARY_PATH", root.join("lib"))
    };
    let doctor = || with_torch(app.cli(&["doctor"]).cwd(&dir));
    app.cargo(&["metadata"]).ok();
    doctor()
        .fails()
        .has(format!("init -p {}", app.name))
        .lacks(format!("init -p {}", library.name));
    with_torch(app.build()).ok();
    doctor()
        .fails()
        .has("error[backend-dropped]")
        .has("error[build-script]");

    let _ = library.script(CONFIGURE);
    app.cargo(&["metadata"]).ok();
    doctor()
        .fails()
        .has("has not been built as it now is")
        .has("build it again with the project's present set-up");
    with_torch(app.build()).ok();
    doctor().ok().has("No faults found").has("CUDA, kept");
}

#[test]
fn only_what_the_script_did_counts() {
    let dir = dir();
    let (app, root) = (
        Project::new(&dir, "app", &tch(&dir)).script("").probing(),
        CUDA.zip(dir.join("libtorch")),
    );
    app.file(
        "src/main.rs",
        &format!("use tch as _;{}", read(app.dir.join("src/main.rs"))),
    );
    app.file(
        "helper.rs",
        "pub fn go() { cuda_link::Config::new().gpu(cfg!(unix)).configure(); }",
    );
    let doctor = |script: &str| {
        app.file("build.rs", script)
            .cli(&["doctor"])
            .env("LIBTORCH", &root)
            .outcome()
            .has("has not been built");
        app.build().env("LIBTORCH", &root).ok();
        app.cli(&["doctor"]).env("LIBTORCH", &root)
    };
    doctor("mod helper; fn main() { helper::go() }")
        .ok()
        .lacks("warning[")
        .lacks("unchecked");
    doctor("fn main() { /* cuda_link::configure(); */ }")
        .fails()
        .has("does not call cuda_link::configure()");
    doctor("fn main() { cuda_link::Config::new().gpu(1 > 2).configure(); }")
        .ok()
        .has("left out by choice");
    let falls_back = "fn main() { let _ = cuda_link::Kernels::new().file(\"no.cu\").try_compile(\"k\"); cuda_link::configure(); }";
    doctor(falls_back).ok().has("went on without its kernels");
    for comment in ["once", "again, with the same result"] {
        let script = format!(
            "fn main() {{ cuda_link::Config::new().gpu(false).configure(); }} // {comment}"
        );
        doctor(&script).ok().has("left out by choice");
    }
    let foreign = write(dir.join("foreign"), fs::read(app.program()).unwrap());
    app.cli(&["doctor"])
        .arg(foreign)
        .fails()
        .has("foreign does not load");
}

#[test]
fn a_cuda_zip_unpacked_over_the_cpu_one_needs_a_clean() {
    let dir = dir();
    let app = Project::new(&dir, "app", &tch(&dir))
        .script(CONFIGURE)
        .probing();
    let root = CPU.zip(dir.join("libtorch"));
    app.build().env("LIBTORCH", &root).ok();
    app.cli(&["doctor"]).env("LIBTORCH", &root).ok();
    fs::remove_dir_all(&root).unwrap();
    CUDA.zip(&root);
    let clean = format!("cargo clean -p torch-sys -p {}", app.name);
    app.cli(&["doctor"])
        .env("LIBTORCH", &root)
        .fails()
        .has("[torch-sys-stale]")
        .has(&clean);
    app.cli(&["doctor"])
        .arg(app.program())
        .fails()
        .has("[backend-dropped]")
        .has(&clean)
        .lacks("call cuda_link");
}

#[test]
fn a_download_has_no_gpu_and_a_library_s_tch_needs_a_libtorch() {
    let dir = dir();
    let doctor = |app: &Project| app.cli(&["doctor"]).env("CUDA_LINK_SYSROOT", &*dir);
    let downloading = tch(&dir).replace(" }", ", features = [\"download-libtorch\"] }");
    for (manifest, expected) in [
        (tch(&dir), "[libtorch-not-found]"),
        (downloading, "fetches a libtorch with no GPU"),
    ] {
        let app = Project::new(&dir, "library", &manifest)
            .library(PROBE)
            .dependent()
            .script(CONFIGURE);
        app.cargo(&["metadata"]).ok();
        doctor(&app)
            .arg("--require-gpu")
            .fails()
            .has("error[no-gpu]")
            .has(expected);
    }
}

#[test]
fn an_included_config_and_the_host_tuple_are_read_as_cargo_does() {
    let dir = dir();
    let app = Project::new(&dir, "app", &tch(&dir))
        .script(CONFIGURE)
        .probing();
    CUDA.zip(app.dir.join("libtorch"));
    let includes =
        "include = ['weak.toml', { path = 'own.toml' }, { path = 'no.toml', optional = true }]";
    app.file(
        ".cargo/config.toml",
        &format!("{includes}\n[build]\ntarget = 'host-tuple'"),
    );
    app.file(".cargo/weak.toml", "env.LIBTORCH = { value = '/nothing' }");
    app.file(
        ".cargo/own.toml",
        "env.LIBTORCH = { value = 'libtorch', relative = true }",
    );
    app.build().ok();
    app.cli(&["doctor"])
        .ok()
        .has("No faults found")
        .has("CUDA, kept");
}

#[test]
fn a_failed_build_shows_that_the_project_needs_nvcc() {
    let dir = dir();
    let app = Project::new(&dir, "app", "")
        .script("cuda_link::Kernels::new().file(\"k.cu\").compile(\"k\");");
    let app = app.main("fn main() {}");
    app.file("k.cu", "")
        .cli(&["doctor"])
        .env("CUDA_LINK_SYSROOT", &*dir)
        .ok()
        .has("No faults in what could be checked");
    app.build()
        .env("CUDA_LINK_SYSROOT", &*dir)
        .env("CUDA_COMPUTE_CAP", "80")
        .fails();
    app.cli(&["doctor"])
        .env("CUDA_LINK_SYSROOT", &*dir)
        .fails()
        .has("error[toolkit-not-found]")
        .lacks("build it, and");
}

#[test]
fn a_missing_symbol_names_its_library_its_package_and_the_repair() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("venv"));
    let nccl = torch.with_file_name("nvidia").join("nccl/lib/libnccl.so.2");
    let code = "int ncclCommGrow(void); int f(void) { return ncclCommGrow(); }";
    let rpath = format!(
        "-Wl,-rpath,{}:{}/lib",
        nccl.parent().unwrap().display(),
        torch.display()
    );
    shared(
        torch.join("lib/libtorch_cuda.so"),
        code,
        &[&torch.join("lib/libtorch_cpu.so"), &nccl],
        &[&rpath],
    );
    let record = |package: &str, file: &str, text: &str| {
        write(torch.with_file_name(package).join(file), text)
    };
    record(
        "torch-2.15.0.dist-info",
        "RECORD",
        "torch/lib/libtorch_cuda.so,,\n",
    );
    record(
        "torch-2.15.0.dist-info",
        "METADATA",
        "Requires-Dist: nvidia-nccl-cu13==2.30.7; os_name == 'posix'\n",
    );
    // The wheel for CUDA 12 has overwritten the right one's file.
    for (package, size) in [
        ("nvidia_nccl_cu11-2.0", 1),
        ("nvidia_nccl_cu12-2.21.5", nccl.metadata().unwrap().len()),
    ] {
        record(
            &format!("{package}.dist-info"),
            "RECORD",
            &format!("nvidia/nccl/lib/libnccl.so.2,sha256=0,{size}\n"),
        );
    }
    let told = cli(&["doctor"], &dir)
        .env("LIBTORCH", &torch)
        .fails()
        .has("libnccl.so.2 lacks ncclCommGrow");
    told.has("the package nvidia-nccl-cu12 2.21.5")
        .has("--force-reinstall --no-deps")
        .has("nvidia-nccl-cu13==2.30.7");

    let library = shared(
        dir.join("conda/lib/libnccl.so.2"),
        &function("ncclGetVersion", 1),
        &[],
        &[],
    );
    write(
        dir.join("conda/conda-meta/nccl-2.1.0-h0_1.json"),
        r#"{"files": ["lib/libnccl.so.2"]}"#,
    );
    let program = shared(
        dir.join("program"),
        code,
        &[&library],
        &["-Wl,-rpath,$ORIGIN/conda/lib"],
    );
    cli(&["doctor"], &dir)
        .arg(program)
        .fails()
        .has("the package nccl 2.1.0")
        .has("conda update -p");
}

#[test]
fn a_built_project_is_held_to_its_present_manifest_and_its_own_profile() {
    let dir = dir();
    let app = Project::new(&dir, "app", &tch(&dir))
        .script(CONFIGURE)
        .probing();
    let root = ROCM.zip(dir.join("libtorch"));
    let doctor = || app.cli(&["doctor"]).env("LIBTORCH", &root);
    app.build()
        .env("LIBTORCH", &root)
        .env("CUDA_LINK_RPATH", "none")
        .ok();
    doctor()
        .ok()
        .has("so its start was not checked")
        .lacks("torch-sys-stale");
    fs::remove_dir_all(&root).unwrap();
    CPU.zip(&root);
    app.add_to_manifest("[package.metadata.cuda-link]\nrequire-gpu = true");
    doctor().fails().has("error[cpu-build]");

    let built = app.target_dir.join("debug/build");
    let script = glob::glob(&format!("{}/{}-*/out", built.display(), app.name))
        .unwrap()
        .flatten()
        .next()
        .unwrap();
    fs::create_dir_all(dir.join("target/dist/build")).unwrap();
    Run::new("cp")
        .arg("-a")
        .arg(script.parent().unwrap())
        .arg(dir.join("target/dist/build"))
        .ok();
    doctor()
        .arg("--target-dir")
        .arg(dir.join("target"))
        .fails()
        .has(format!("-p {} --profile dist", app.name));
}

#[test]
fn a_dependency_that_is_switched_off_serves_nobody() {
    let dir = dir();
    let library = Project::new(&dir, "library", "")
        .script(CONFIGURE)
        .library("");
    let optional = format!(
        "{} = {{ path = \"../library\", optional = true }}",
        library.name
    );
    let app = Project::new(&dir, "app", &format!("{}\n{optional}", tch(&dir))).probing();
    app.cargo(&["metadata"]).ok();
    let doctor = app
        .cli(&["doctor"])
        .env("LIBTORCH", CUDA.zip(dir.join("libtorch")));
    doctor.fails().has(format!("init -p {}", app.name));
}

#[test]
fn a_file_that_a_wheel_has_lost_is_named_with_its_repair() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("venv"));
    let record = |package: &str, text: &str| {
        write(
            torch.with_file_name(format!("{package}.dist-info/RECORD")),
            text,
        )
    };
    record(
        "torch-2.15.0",
        "torch/lib/libtorch_cuda.so,,\ntorch/lib/libtorch_cuda_linalg.so,,\n",
    );
    let doctor = || cli(&["doctor"], &dir).env("LIBTORCH", &torch);
    let reinstall = "--force-reinstall --no-deps torch==2.15.0";
    doctor()
        .ok()
        .has("warning[missing-library]: libtorch_cuda_linalg.so")
        .has(reinstall);
    let app = Project::new(&dir, "app", "").script(CONFIGURE).probing();
    let bundle = || {
        app.cli(&["bundle", "--out", "../out"])
            .env("LIBTORCH", &torch)
    };
    bundle().ok().has("libtorch_cuda_linalg.so was not found");
    bundle()
        .env("CUDA_LINK_GPU", "0")
        .ok()
        .has("CUDA_LINK_GPU leaves the GPU backend out");
    write(torch.join("lib/libtorch_cuda_linalg.so"), "\x7fELF");
    doctor().fails().has("error[damaged-file]").has(reinstall);
    shared(torch.join("lib/libtorch_cuda_linalg.so"), "", &[], &[]);
    bundle().ok().lacks("warning[");
    fs::remove_file(dir.join("out/lib/libtorch_cuda_linalg.so")).unwrap();
    cli(&["doctor"], &dir)
        .arg(dir.join("out").join(&app.name))
        .ok()
        .has("libtorch_cuda_linalg.so was not found");

    fs::remove_file(torch.with_file_name("nvidia").join("nccl/lib/libnccl.so.2")).unwrap();
    doctor().fails().has("torch==2.15.0`, which installs what");
    record(
        "nvidia_nccl_cu13-2.30.7",
        "nvidia/nccl/lib/libnccl.so.2,,\n",
    );
    doctor().fails().has("--no-deps nvidia-nccl-cu13==2.30.7");
}

#[test]
fn without_a_lock_file_no_program_is_passed_over_and_init_follows_the_other_member() {
    let dir = dir();
    let library = Project::new(&dir, "library", &tch(&dir))
        .script("")
        .library(PROBE);
    let (app, root) = (library.dependent(), CUDA.zip(dir.join("libtorch")));
    write(
        dir.join("Cargo.toml"),
        "[workspace]\nmembers = [\"library\", \"dependent\"]\nresolver = \"3\"",
    );
    fs::remove_file(app.dir.join("Cargo.lock")).unwrap();
    let doctor = app
        .cli(&["doctor", "--require-gpu"])
        .cwd(&dir)
        .env("LIBTORCH", &root);
    doctor
        .fails()
        .has(format!("Cargo.lock lacks dependencies of {}", app.name));

    let manifest = read(library.dir.join("Cargo.toml"))
        .replace(&format!("path = {REPOSITORY:?}"), "version = \"7\"");
    library.file("Cargo.toml", &manifest);
    app.cli(&["init", "--dry-run"])
        .env("LIBTORCH", &root)
        .ok()
        .has("version = \"7\"");
}
