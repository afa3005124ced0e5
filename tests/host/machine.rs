//! A made-up Windows machine, with stand-ins for nvcc.exe and cl.exe.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::support::fixtures::windows_toolkit;
use crate::support::*;

/// The program of a `package` in the repository's workspace at `folder`. Under wine, those are built beforehand.
fn built(folder: &str, package: &str) -> PathBuf {
    let dir = variable("CUDA_LINK_TEST_PROGRAMS")
        .map(PathBuf::from)
        .unwrap_or_else(|| {
            let build =
                project::cargo(&project::quick_target()).args(["build", "--locked", "-p", package]);
            build
                .arg("--manifest-path")
                .arg(Path::new(REPOSITORY).join(folder).join("Cargo.toml"))
                .ok();
            project::quick_target().join("debug")
        });
    dir.join(format!("{package}.exe"))
}

static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| built("test-crates", "script-driver"));
pub static STAND_IN: LazyLock<PathBuf> =
    LazyLock::new(|| built("tests/stand-ins", "stand-in-tools"));

pub struct Machine {
    pub dir: Dir,
    pub cuda: PathBuf,
    pub cl: PathBuf,
    pub package: PathBuf,
    pub out_dir: PathBuf,
}

impl Machine {
    pub fn new() -> Machine {
        let dir = dir();
        let cuda = windows_toolkit(dir.join("CUDA 13"), "13.2", "bin/x64");
        studio::play(&STAND_IN, cuda.join(r"bin\nvcc.exe"));
        let cl = studio::toolset(&STAND_IN, &dir.join("Visual Studio"), "14.44.35207");
        let (package, out_dir) = (
            dir.join("José's app"),
            dir.join(r"target\debug\build\app-0\out"),
        );
        [&package, &out_dir]
            .iter()
            .for_each(|folder| fs::create_dir_all(folder).unwrap());
        Machine {
            dir,
            cuda,
            cl,
            package,
            out_dir,
        }
    }

    /// Without this machine's own toolkits, caches and builds.
    pub fn on(&self, run: Run) -> Run {
        let folders = [
            ("CUDA_HOME", &self.cuda),
            ("CXX", &self.cl),
            ("LOCALAPPDATA", &self.dir.to_path_buf()),
        ];
        let run = run
            .envs(folders)
            .env("TMP", &*self.dir)
            .env("CUDA_LINK_CACHE", "on");
        run.env("TORCH_CUDA_ARCH_LIST", "8.6")
            .cwd(&self.package)
            .limit(120)
    }

    /// Compiles each `.cu` file to PTX, which for the stand-in is its text.
    pub fn compile(&self) -> Run {
        let run = self.on(Run::new(&*DRIVER).args(["compile", "ptx", "glob=*.cu"]));
        let of_cargo = [
            ("HOST", WINDOWS),
            ("TARGET", WINDOWS),
            ("OPT_LEVEL", "0"),
            ("DEBUG", "false"),
            ("NUM_JOBS", "2"),
        ];
        run.envs(of_cargo)
            .env("OUT_DIR", &self.out_dir)
            .env("CARGO_MANIFEST_DIR", &self.package)
    }

    pub fn ptx(&self, name: &str) -> String {
        read(self.out_dir.join(format!("kernels/{name}.ptx")))
    }

    /// How often nvcc has compiled since the last call.
    pub fn compiles(&self) -> usize {
        let count = fs::read_to_string(self.cuda.join("log"))
            .unwrap_or_default()
            .lines()
            .count();
        write(self.cuda.join("log"), "");
        count
    }

    /// Waits until the process that a hanging nvcc leaves behind is there, or is gone.
    #[track_caller]
    pub fn await_orphan(&self, lives: bool) {
        let (started, held) = (Instant::now(), self.cuda.join("held"));
        while File::open(&held)
            .map(|file| file.try_lock_shared().is_err())
            .ok()
            != Some(lives)
        {
            assert!(
                started.elapsed() < Duration::from_secs(60),
                "it should {}",
                if lives { "live" } else { "be gone" }
            );
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
