//! Projects that only use other people's CUDA crates, through real cargo. The toolkit and those
//! crates are stand-ins.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::fixtures::*;
use crate::support::*;

/// STAND-IN for bindgen_cuda: it compiles only if its output is missing.
const LAZY_SCRIPT: &str = r#"
fn main() {
    let variable = |name| std::env::var(name).unwrap();
    println!("cargo::rerun-if-env-changed=CUDA_COMPUTE_CAP");
    let object = variable("OUT_DIR") + "/k.o";
    if !std::path::Path::new(&object).exists() {
        let mut nvcc = std::process::Command::new(variable("NVCC"));
        nvcc.arg(format!("-DCAP={}", variable("CUDA_COMPUTE_CAP")));
        assert!(nvcc.args(["-c", "k.cu", "-o", &object]).status().unwrap().success());
        let mut ar = std::process::Command::new("ar");
        assert!(ar.args(["rcs", &(variable("OUT_DIR") + "/libk.a"), &object]).status().unwrap().success());
    }
    println!("cargo::rustc-link-search={}", variable("OUT_DIR"));
    println!("cargo::rustc-link-lib=static=k");
    println!("cargo::rustc-link-lib=cublas");
}"#;

/// An environment with an installer's toolkit in it, whose cuBLAS has this version.
fn toolkit_with_cublas(root: PathBuf, version: i32) -> PathBuf {
    let root = toolkit(root, "13.2");
    write(root.join("lib64/stubs/libcuda.so"), "");
    let cublas = shared(
        root.join("lib64/libcublas.so.13"),
        &function("version", version),
        &[],
        &[],
    );
    link(cublas, root.join("lib64/libcublas.so"));
    root
}

/// A crate beside the project, and the line that depends on it.
fn dependency(dir: &Path, name: &str, version: &str, tables: &str) -> String {
    let package = dir.join(name);
    let manifest =
        format!("[package]\nname = {name:?}\nversion = {version:?}\nedition = \"2024\"\n{tables}");
    write(package.join("Cargo.toml"), manifest);
    write(package.join("src/lib.rs"), "");
    format!("{name} = {{ path = \"../{name}\" }}\n")
}

fn app(dir: &Path) -> Project {
    let line = dependency(dir, "lazy", "1.0.0", "");
    write(dir.join("lazy/build.rs"), LAZY_SCRIPT);
    write(dir.join("lazy/k.cu"), "int cap(void) { return CAP; }");
    let functions =
        "unsafe extern \"C\" { pub safe fn cap() -> i32; pub safe fn version() -> i32; }";
    write(dir.join("lazy/src/lib.rs"), functions);
    Project::new(dir, "app", &format!("[dependencies]\n{line}"))
        .in_target(dir.join("target"))
        .main("fn main() { println!(\"cap {}, cuBLAS {}\", lazy::cap(), lazy::version()); }")
}

fn init(app: &Project, toolkit: &Path) -> Run {
    app.cli(&["init", "--venv"]).arg(toolkit)
}

#[test]
fn after_init_plain_cargo_builds_a_program_that_starts_and_nothing_committed_is_this_machine_s() {
    let dir = dir();
    let (app, cuda) = (app(&dir), toolkit_with_cublas(dir.join("cuda"), 1));
    app.file(".cargo/config.toml", "# Ours.\n[env]\nMINE = \"1\"\n");
    let manifest = read(app.dir.join("Cargo.toml"));
    init(&app, &cuda).env("CUDA_COMPUTE_CAP", "86").ok();
    assert!(!app.dir.join("build.rs").exists() && read(app.dir.join("Cargo.toml")) == manifest);
    // The shell's own list takes the place of ours.
    app.build().env("LIBRARY_PATH", "/mine").ok();
    start(&app.program()).has("cap 86, cuBLAS 1");
    app.cli(&["exec", "--", env!("CARGO"), "build"])
        .ok()
        .lacks("Compiling")
        .lacks("warning");
    app.cli(&["init"])
        .env("LIBRARY_PATH", "/mine")
        .ok()
        .has("Nothing to change");
    app.cli(&["doctor"]).ok().lacks("warning[");

    let clone = app.committed_and_cloned("clone");
    let committed = read(clone.dir.join(".cargo/config.toml"));
    assert!(
        committed.ends_with("# Ours.\n[env]\nMINE = \"1\"\n") && !committed.contains(&text(&*dir))
    );
    clone.cargo(&["metadata", "--no-deps"]).ok();
    clone.cli(&["doctor"]).ok().has("has not been set up");
    clone
        .cli(&["init"])
        .env("CUDA_LINK_SYSROOT", &*dir)
        .fails()
        .has("no CUDA toolkit was found");
    clone
        .cli(&["init", "--install", "--dry-run"])
        .ok()
        .has("would install CUDA 13.0 ");
    init(
        &clone,
        &toolkit_with_cublas(clone.dir.join(".cuda-link/own"), 2),
    )
    .ok();
    assert_eq!(clone.git(&["status", "--porcelain"]).stdout, "");
}

#[test]
fn other_architectures_or_another_toolkit_rebuild_the_crates_that_would_keep_their_objects() {
    let dir = dir();
    let (app, cuda) = (app(&dir), toolkit_with_cublas(dir.join("cuda"), 1));
    init(&app, &cuda).env("CUDA_COMPUTE_CAP", "86").ok();
    app.build().ok();
    let exec = |command| {
        app.cli(&["exec", "--", env!("CARGO"), command])
            .env("CUDA_COMPUTE_CAP", "90")
    };
    exec("run").ok().has("cap 90");
    app.cargo(&["run"]).ok().has("cap 86").lacks("Compiling");
    app.cli(&["init"])
        .ok()
        .has("CUDA_COMPUTE_CAP=86. To compile for the GPUs present");

    // An editor's target folder, within the usual one.
    let nested = format!("--target-dir={}", dir.join("target/editor").display());
    app.cargo(&["check", &nested]).ok();
    let other = toolkit_with_cublas(dir.join("other"), 2);
    init(&app, &other)
        .env("CUDA_COMPUTE_CAP", "90")
        .ok()
        .has("Resetting lazy");
    start(&app.program()).has("cap 86");
    app.cargo(&["run"]).ok().has("cap 90, cuBLAS 2");
    app.cargo(&["run", &nested]).ok().has("cap 90");
    assert_eq!(read(other.join("log")).lines().count(), 2);
}

#[test]
fn without_init_exec_rebuilds_them_too_in_any_target_folder() {
    let dir = dir();
    let (app, cuda) = (app(&dir), toolkit_with_cublas(dir.join("cuda"), 1));
    let elsewhere = format!("--target-dir={}", dir.join("elsewhere").display());
    let exec = |words: &[&str], capability| {
        let run = app
            .cli(&["exec", "--"])
            .args(words)
            .env("CUDA_LINK_TOOLKIT", &cuda);
        run.env("CUDA_COMPUTE_CAP", capability).ok()
    };
    let run = [env!("CARGO"), "run", &elsewhere];
    exec(&run, "86").has("cap 86");
    exec(&run, "90").has("cap 90");
    exec(&run, "90").lacks("Resetting").lacks("Compiling");

    exec(&[env!("CARGO"), "build"], "86");
    exec(&[&text(app.program())], "90").has("cap 86");
    exec(&[env!("CARGO"), "run"], "90").has("cap 90");
}

#[test]
fn doctor_sees_a_deleted_view_and_init_makes_it_again() {
    let dir = dir();
    let (app, cuda) = (app(&dir), toolkit_with_cublas(dir.join("cuda"), 1));
    // A kernel in another package is not this one's.
    app.file("nested/Cargo.toml", "").file("nested/k.cu", "");
    let in_home = |run: Run| run.env("XDG_DATA_HOME", dir.join("data"));
    in_home(init(&app, &cuda)).ok().lacks("build.rs");
    fs::remove_dir_all(dir.join("data")).unwrap();
    app.cli(&["doctor"])
        .fails()
        .has("run `cargo cuda-link init`");
    in_home(app.cli(&["init"])).ok().has("replace the missing");
    app.cli(&["doctor"]).ok();
}

#[test]
fn a_bundle_has_the_libraries_and_none_of_this_machine_s_folders() {
    let dir = dir();
    let (app, cuda) = (app(&dir), toolkit_with_cublas(dir.join("cuda"), 1));
    init(&app, &cuda).ok();
    app.cli(&["bundle", "--out", "dist"]).ok();
    fs::remove_dir_all(cuda).unwrap();
    let program = app.dir.join("dist").join(&app.name);
    start(&program).has("cuBLAS 1");
    dynamic_section(&program).has("rpath: [$ORIGIN/lib]");
}

/// STAND-IN for a program with cudarc's dynamic loading, and with cubecl's kernels.
const OPENS_LIBRARIES: &str = r##"
unsafe extern "C" { fn dlopen(name: *const std::ffi::c_char, flags: i32) -> *mut u8; }
fn main() {
    for (name, function) in [(c"libnccl.so", "ncclCommInitAll"), (c"libnvrtc.so", "nvrtcCreateProgram")] {
        assert!(!unsafe { dlopen(name.as_ptr(), 1) }.is_null(), "Unable to dynamically load the {function}");
    }
    println!("#include <cuda_fp16.h>");
}"##;

#[test]
fn what_a_program_opens_as_it_runs_is_found_shipped_or_named() {
    let dir = dir();
    let (app, cuda) = (
        app(&dir).main(OPENS_LIBRARIES),
        toolkit_with_cublas(dir.join("cuda"), 1),
    );
    for name in ["libnccl.so.2", "libnvrtc.so.13"] {
        shared(cuda.join("lib64").join(name), "", &[], &[]);
    }
    write(cuda.join("include/cuda_fp16.h"), "");
    init(&app, &cuda).ok();
    app.build().ok();
    start(&app.program());
    let doctor = || app.cli(&["doctor"]).arg(app.program());
    doctor()
        .ok()
        .has("needs CUDA's headers")
        .has(format!("export CUDA_PATH={}\n", cuda.display()));
    doctor().env("CUDA_PATH", &cuda).ok().lacks("headers");

    let bundle = || app.cli(&["bundle", "--out", "dist", "--profile=dev"]);
    bundle()
        .ok()
        .has(format!("add `--include {}/include`", cuda.display()));
    bundle()
        .arg("--include")
        .arg(cuda.join("include"))
        .ok()
        .lacks("warning[");
    fs::remove_dir_all(cuda).unwrap();
    start(&app.dir.join("dist").join(&app.name));
    assert!(app.dir.join("dist/include/cuda_fp16.h").is_file());
}

#[test]
fn cudarc_is_told_the_newest_release_that_it_knows() {
    let dir = dir();
    let cuda = toolkit_with_cublas(dir.join("cuda"), 1);
    let exec = |known: &str, features: &str| {
        let tables = format!("[features]\ncuda-12090 = []\n{known}");
        let line = dependency(&dir, "cudarc", "0.18.99", &tables).replace(" }", features);
        let app = Project::new(&dir, "app", &format!("[dependencies]\n{line}")).main("");
        fs::remove_file(app.dir.join("Cargo.lock")).unwrap();
        app.cargo(&["update", "--offline"]).ok();
        app.cli(&["exec", "env"]).env("CUDA_HOME", &cuda)
    };
    let version = |run: Run| run.ok().values("CUDARC_CUDA_VERSION=").concat();
    assert_eq!(
        version(exec("cuda-13000 = []\ncuda-13010 = []", " }")),
        "13010"
    );
    assert_eq!(
        version(exec("cuda-13020 = []\ncuda-13030 = []", " }")),
        "13020"
    );
    assert_eq!(
        version(exec("cuda-13020 = []", ", features = ['cuda-12090'] }")),
        ""
    );
    assert_eq!(
        version(exec("", " }").env("CUDARC_CUDA_VERSION", "12080")),
        "12080"
    );
    exec("", " }").ok().has("init --install --cuda 12.9");
}

#[test]
fn a_missing_library_is_named_before_the_build() {
    let dir = dir();
    let cuda = toolkit_with_cublas(dir.join("cuda"), 1);
    let line = dependency(&dir, "candle-kernels", "0.11.1", "");
    let app = Project::new(&dir, "app", &format!("[dependencies]\n{line}")).main("");
    let tree = app
        .cli(&["exec", "--", env!("CARGO"), "tree"])
        .env("CUDA_HOME", cuda);
    tree.ok()
        .has("candle-kernels needs cuRAND")
        .has("cuda-toolkit[curand]")
        .lacks("cuBLAS");
}

#[test]
fn init_keeps_what_the_user_has_put_into_either_file() {
    let dir = dir();
    let (app, cuda) = (app(&dir), toolkit_with_cublas(dir.join("cuda"), 1));
    app.file(
        ".cargo/mine.toml",
        "[env]\nCUDAFORGE_THREADS = { value = '1', force = true }",
    );
    app.file(
        ".cargo/config.toml",
        "include = [\n  'mine.toml', # first\n]\n",
    );
    init(&app, &cuda).ok();
    let local = app.dir.join(".cuda-link/config.toml");
    let edited = read(&local).replace("CMAKE_PREFIX_PATH = \"", "CMAKE_PREFIX_PATH = \"/mine:");
    write(&local, edited + "MINE = '1' # why\n");
    app.cli(&["init"]).env("CUDA_COMPUTE_CAP", "90").ok();
    let local = read(local);
    assert!(
        local.contains("MINE = '1' # why\n")
            && local.contains("\"/mine:")
            && !local.contains("THREADS =")
    );
    assert!(read(app.dir.join(".cargo/config.toml")).ends_with("'mine.toml', # first\n]\n"));
    app.cargo(&["run"]).ok().has("cap 90");
}
