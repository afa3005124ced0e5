//! Crates that expect NVIDIA's installer, built through `exec` with no variable but the active environment's.

use std::path::{Path, PathBuf};

use crate::debian;
use crate::support::fixtures::activated;
use crate::support::installs::*;
use crate::support::*;

/// One toolkit at a time, since they share a target folder.
static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());

struct Stock<'a> {
    /// Starts a program in the active environment.
    within: &'a dyn Fn(&str) -> Run,
    /// Holds the view.
    caches: Dir,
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
            .env("XDG_CACHE_HOME", &*self.caches)
    }

    fn exec(&self, words: &[&str]) -> Run {
        self.run(CLI).args(["exec", "--"]).args(words)
    }

    fn cargo(&self, words: &[&str]) -> Run {
        self.exec(&[env!("CARGO")]).args(words).arg("--locked")
    }

    /// cudaforge and CMake keep their objects when the toolkit changes.
    fn clean(&self) {
        self.cargo(&[
            "clean",
            "-p",
            "with-cudaforge",
            "-p",
            "with-cmake",
            "-p",
            "with-cc",
            "-p",
            "with-cudarc",
        ])
        .ok();
    }
}

fn check(within: &dyn Fn(&str) -> Run, release: &str, header_version: &str) {
    let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    debian("cmake", "cmake");
    let stock = Stock {
        within,
        caches: dir(),
    };
    stock.clean();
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
        .lacks("stubs");

    stock
        .cargo(&["rustc", "-p", "with-cc"])
        .args(["--", "-lcufft"])
        .fails()
        .has("libcufft-dev");

    // cudarc's own default is to load its libraries at run time. The program does not need the view for that.
    stock.cargo(&["build", "-p", "with-cudarc"]).ok();
    compiles_at_run_time();
    std::fs::remove_dir_all(stock.caches.join("cuda-link")).unwrap();
    compiles_at_run_time();

    stock.clean();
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
    std::fs::remove_dir_all(stock.caches.join("cuda-link")).unwrap();
    own_view().ok();
    own_view().ok().lacks("   Compiling ");
    start(&program("with-cmake")).has(format!("cuda.h has {header_version}"));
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
        .env("XDG_CACHE_HOME", &*dir)
        .ok();
    write(dir.join(".cargo/config.toml"), printed.stdout);
    let manifest = format!("--manifest-path={REPOSITORY}/test-crates/stock/Cargo.toml");
    let run = |package| {
        project::cargo(&target())
            .cwd(&dir)
            .args(["run", "--locked", "-p", package, &manifest])
    };
    run("with-cudarc")
        .env("XDG_CACHE_HOME", &*dir)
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
        ("XDG_CACHE_HOME", text(&*dir)),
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
            .env("XDG_CACHE_HOME", &*dir),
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
