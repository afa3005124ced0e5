//! Crates that expect NVIDIA's installer, built through `exec` with no variable but the active environment's.

use std::path::{Path, PathBuf};

use crate::debian;
use crate::support::fixtures::activated;
use crate::support::installs::*;
use crate::support::*;

/// One toolkit at a time, since they share a target folder.
static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());

const WITH_KERNELS: [&str; 5] = [
    "like-llama",
    "with-bindgen-cuda",
    "with-cc",
    "with-cmake",
    "with-cudaforge",
];

struct Stock<'a> {
    /// Starts a program in the active environment.
    within: &'a dyn Fn(&str) -> Run,
    /// Holds the views and the cache.
    home: Dir,
}

fn target() -> PathBuf {
    cache().join("stock-target")
}

fn program(name: &str) -> PathBuf {
    target().join("debug").join(name)
}

impl Stock<'_> {
    fn run(&self, program: &str) -> Run {
        let run = (self.within)(program).cwd(&Path::new(REPOSITORY).join("test-crates/stock"));
        // test-crates/run.sh records a libtorch in the folder above, whose toolkit would be chosen.
        run.env("LIBTORCH", "")
            .envs(project::cargo_variables(&target()))
            .env("XDG_DATA_HOME", &*self.home)
            .env("CUDA_LINK_CACHE", self.home.join("cache"))
    }

    fn exec(&self, words: &[&str]) -> Run {
        self.run(CLI).args(["exec", "--"]).args(words)
    }

    fn cargo(&self, words: &[&str]) -> Run {
        self.exec(&[env!("CARGO")]).args(words).arg("--locked")
    }

    fn clean(&self, packages: &[&str]) {
        let flags = packages.iter().map(|name| format!("--package={name}"));
        self.cargo(&["clean"]).args(flags).ok();
    }
}

fn check(within: &dyn Fn(&str) -> Run, release: &str, header_version: &str) {
    let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    debian("cmake", "cmake");
    debian("ninja", "ninja-build");
    let stock = Stock {
        within,
        home: dir(),
    };
    // A run with the other toolkit may have left its objects, which must not stay.
    stock.clean(&["with-cudarc"]);
    stock.cargo(&["build", "--features", "linked"]).ok();
    stock
        .cargo(&["build", "--features", "linked"])
        .ok()
        .lacks("   Compiling ");
    let compiles_at_run_time = || {
        start(&program("with-cudarc"))
            .has(".entry _Z4latev")
            .has(format!("release {release}"))
    };
    compiles_at_run_time();
    for name in ["with-cc", "with-cudaforge", "with-cmake"] {
        start(&program(name)).has("the launch returned \"cuda");
        assert_healthy(&program(name));
    }

    start(&program("with-bindgen-cuda"))
        .has(format!("release {release}"))
        .has(".target sm_80");
    check_like_llama(&stock, release);

    let report = start(&program("with-cmake")).has(format!("cuda.h has {header_version}"));
    let built_by_cmake = Path::new(report.stdout.split_once("CMake built ").unwrap().1.trim());
    dynamic_section(built_by_cmake)
        .has("[libcublas.so.")
        .has("[libcuda.so.1]")
        .lacks("stubs");
    stock
        .exec(&["ldd"])
        .arg(built_by_cmake)
        .ok()
        .has("/libcublas.so.")
        .lacks("lib64/stubs");

    stock.run(CLI).arg("cache").ok().has("misses  5");
    stock.clean(&WITH_KERNELS);
    stock.cargo(&["build", "--features", "linked"]).ok();
    stock.run(CLI).arg("cache").ok().has("hits    5\nmisses  5");

    stock
        .cargo(&["rustc", "-p", "with-cc"])
        .args(["--", "-lcufft"])
        .fails()
        .has("libcufft-dev");

    // cudarc's own default is to load its libraries at run time. The program does not need the view for that.
    stock.cargo(&["build", "-p", "with-cudarc"]).ok();
    compiles_at_run_time();
    std::fs::remove_dir_all(stock.home.join("cuda-link")).unwrap();
    compiles_at_run_time();

    stock.clean(&["with-cmake"]);
    let own_view = || {
        stock.run(env!("CARGO")).args([
            "build",
            "--locked",
            "-p",
            "with-cmake",
            "--features",
            "own-view",
        ])
    };
    std::fs::remove_dir_all(stock.home.join("cuda-link")).unwrap();
    own_view().ok();
    own_view().ok().lacks("   Compiling ");
    start(&program("with-cmake")).has(format!("cuda.h has {header_version}"));
    stock.clean(&["with-cmake"]);
}

fn check_like_llama(stock: &Stock<'_>, release: &str) {
    let major = &release[..2];
    let run = stock.exec(&[&text(program("like-llama"))]).ok();
    assert_eq!(run.values("built for "), ["800"]);
    run.has(format!("cuBLAS {major}, CUDA_ERROR_"));

    let driver = fixtures::function("cuInit", 0) + &fixtures::function("cuGetErrorName", 0);
    fixtures::shared(stock.home.join("driver/libcuda.so.1"), &driver, &[], &[]);
    let outside =
        Run::bare(program("like-llama")).env("LD_LIBRARY_PATH", stock.home.join("driver"));
    outside.ok().has(format!("cuBLAS {major}"));
}

#[test]
fn with_pip_s_toolkit() {
    let venv = toolkit_alone("13.2");
    check(
        &|program| Run::new(program).envs(activated(&venv)),
        "13.2",
        "13020",
    );
}

#[test]
fn with_conda_s_toolkit() {
    tool("micromamba", "the installer at mamba.readthedocs.io");
    let prefix = toolkit_alone("12.9");
    check(
        &|program| {
            Run::new("micromamba")
                .args(["run", "-p"])
                .arg(&prefix)
                .arg(program)
        },
        "12.9",
        "12090",
    );
}

#[test]
fn what_is_printed_for_cargo_s_configuration_serves_a_plain_cargo() {
    let (venv, dir, _turn) = (toolkit_alone("13.2"), dir(), TURN.lock());
    let printed = cli(&["exec", "--print=cargo"], &dir)
        .envs(activated(&venv))
        .env("XDG_DATA_HOME", &*dir)
        .ok();
    write(dir.join(".cargo/config.toml"), printed.stdout);
    let manifest = format!("--manifest-path={REPOSITORY}/test-crates/stock/Cargo.toml");
    let run = |package| {
        project::cargo(&target())
            .cwd(&dir)
            .args(["run", "--locked", "-p", package, &manifest])
    };
    run("with-cudarc")
        .env("XDG_DATA_HOME", &*dir)
        .ok()
        .has("release 13.2");
    run("with-cc").ok().has("the launch returned");
}

#[test]
fn kernels_shares_its_cache_between_builds_with_and_without_exec() {
    let (venv, dir) = (toolkit_alone("13.2"), dir());
    let app = crate::kernel_example(real_project(&dir, "app", ""));
    let variables = [
        ("CUDA_LINK_CACHE", text(dir.join("cache"))),
        ("XDG_DATA_HOME", text(&*dir)),
    ];
    let prepared = |run: Run| {
        run.envs(activated(&venv))
            .envs(variables.clone())
            .env("TORCH_CUDA_ARCH_LIST", "9.0")
    };
    prepared(app.build()).ok();
    app.cargo(&["clean", "-p", &app.name]).ok();
    prepared(app.cli(&["exec", "--", env!("CARGO"), "build"]))
        .ok()
        .lacks("warning");
    prepared(app.cli(&["cache"]))
        .ok()
        .has("hits    1\nmisses  1");
}

#[test]
fn our_stub_of_the_driver_has_every_function_of_nvidia_s() {
    let (prefix, dir) = (toolkit_alone("12.9").join("targets/x86_64-linux"), dir());
    let bare = dir.join("bare");
    link(prefix.join("include"), bare.join("include"));
    link(
        prefix.join("lib/libcudart.so"),
        bare.join("lib/libcudart.so"),
    );
    let functions = |run: Run| {
        let listed = run.ok().stdout;
        let names = listed
            .lines()
            .filter(|line| line.contains(" FUNC "))
            .filter_map(|line| line.rsplit(' ').next());
        std::collections::BTreeSet::from_iter(
            names
                .filter(|name| name.starts_with("cu"))
                .map(String::from),
        )
    };
    let ours = cli(
        &[
            "exec",
            "--no-nvcc",
            "sh",
            "-c",
            "readelf -W --dyn-syms $CUDA_ROOT/lib64/stubs/libcuda.so",
        ],
        &dir,
    );
    let ours = functions(
        ours.env("CUDA_LINK_TOOLKIT", bare)
            .env("XDG_DATA_HOME", &*dir),
    );
    let theirs = functions(
        Run::new("readelf")
            .args(["-W", "--dyn-syms"])
            .arg(prefix.join("lib/stubs/libcuda.so")),
    );
    assert!(theirs.len() > 500);
    // The debugger's are in no header.
    assert_eq!(
        Vec::from_iter(
            theirs
                .difference(&ours)
                .filter(|name| !name.starts_with("cudbg"))
        ),
        [""; 0]
    );
}
