//! The extension example with the real maturin, PyO3, tch, uv and auditwheel.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::installs::*;
use crate::support::*;
use crate::{copy_of_venv, with_python_tools};

/// Imports the two in the order given, and counts the files of libtorch that are then mapped.
const USE: &str = r#"
import glob, importlib.util, sys
def native():
    [path] = glob.glob(importlib.util.find_spec("extension").submodule_search_locations[0] + "/native/_rust*.so")
    return importlib.util.module_from_spec(importlib.util.spec_from_file_location("_rust", path))
if sys.argv[1] == "native-first": native()
import torch, extension
print("sum", extension.add_one(torch.tensor([1, 2])).tolist())
if hasattr(torch.ops.example, "twice"):
    print("twice", torch.ops.example.twice(torch.tensor([1, 2])).tolist(),
          torch._C._dispatch_has_kernel_for_dispatch_key("example::twice", "CUDA"))
print("mapped", sorted({line.split()[-1] for line in open("/proc/self/maps") if "libtorch_cpu" in line}))
"#;

/// The example as it is before `init`.
fn unprepared(dir: &Path) -> Project {
    let examples = Path::new(REPOSITORY).join("test-crates");
    Run::new("git").args(["init", "-q"]).cwd(dir).ok();
    for name in [
        "Cargo.toml",
        "Cargo.lock",
        "pyproject.toml",
        "build.rs",
        "src",
        "python",
        "../custom-op",
    ] {
        fs::create_dir_all(dir.join("extension")).unwrap();
        Run::new("cp")
            .arg("-r")
            .arg(examples.join("extension").join(name))
            .arg(dir.join("extension").join(name))
            .ok();
    }
    let project = Project {
        dir: dir.join("extension"),
        name: "extension".into(),
        target_dir: dir.join("target"),
    };
    let is_from_init = |line: &&str| {
        ["rpath", "auditwheel", "dependencies", "cuda-link"]
            .iter()
            .any(|key| line.starts_with(key))
    };
    for name in ["Cargo.toml", "pyproject.toml"] {
        let text = read(project.dir.join(name));
        project.file(
            name,
            &Vec::from_iter(text.lines().filter(|line| !is_from_init(line))).join("\n"),
        );
    }
    project
}

fn python_tool(words: &[&str], project: &Project) -> Run {
    let run = Run::new(installed("python", 2).join("tools/bin").join(words[0]))
        .args(&words[1..])
        .cwd(&project.dir);
    let run = run
        .env("PATH", with_python_tools())
        .env("TORCH_CUDA_ARCH_LIST", "9.0");
    run.envs(project::cargo_variables(&project.target_dir))
        .env("UV_CACHE_DIR", cache().join("uv"))
}

fn only_wheel(dir: &Path) -> PathBuf {
    let [wheel] = Vec::from_iter(fs::read_dir(dir).unwrap())
        .try_into()
        .unwrap();
    wheel.unwrap().path()
}

#[test]
#[ignore = "builds torch-sys again: `.ci/run --all` runs it"]
fn a_wheel_uses_the_torch_of_another_venv() {
    let dir = dir_in(&cache());
    let (project, first, second) = (unprepared(&dir), dir.join("first"), dir.join("second"));
    let site = [&first, &second].map(|venv| copy_of_venv(venv))[1].clone();
    project
        .cli(&["init"])
        .env("VIRTUAL_ENV", &first)
        .ok()
        .has("auditwheel = \"warn\"")
        .has("torch==2.15.0");
    let maturin = |words: &[&str]| python_tool(&[&["maturin"], words].concat(), &project);

    maturin(&["build", "--out", "../plain"])
        .ok()
        .lacks("cuda-link: ");
    maturin(&["build", "--out", "../with-op", "--features", "custom-op"])
        .ok()
        .lacks("cuda-link: ");
    let [plain, with_op] = ["plain", "with-op"].map(|name| only_wheel(&dir.join(name)));
    assert!(
        [&plain, &with_op]
            .iter()
            .all(|wheel| text(wheel).contains("manylinux"))
    );

    maturin(&["develop", "--uv", "--skip-install"])
        .env("VIRTUAL_ENV", &first)
        .ok();
    python_tool(&["uv", "pip", "install", "--no-deps", "--python"], &project)
        .args([&first, &plain])
        .ok();
    let in_tree = Run::bare(first.join("bin/python")).cwd(&project.dir.join("python"));
    in_tree
        .args(["-c", USE, "native-first"])
        .ok()
        .has("sum [2, 3]");
    fs::remove_dir_all(&first).unwrap();

    let python = || Run::bare(second.join("bin/python")).arg("-c");
    for wheel in [&with_op, &plain] {
        assert!(wheel.metadata().unwrap().len() < 2_000_000);
        cli(&["doctor"], &dir)
            .arg(wheel)
            .ok()
            .lacks("warning[")
            .has("torch==2.15.0");
        let install = python_tool(
            &[
                "uv",
                "pip",
                "install",
                "--no-deps",
                "--reinstall",
                "--python",
            ],
            &project,
        );
        install.args([&second, wheel]).ok();
        for order in ["native-first", "torch-first"] {
            let used = python().args([USE, order]).ok().has("sum [2, 3]");
            let used = used.has(format!(
                "mapped ['{}/torch/lib/libtorch_cpu.so']",
                site.display()
            ));
            assert_eq!(
                used.contains("twice [2, 4] True"),
                wheel == &with_op,
                "{used}"
            );
        }
        let installed = glob::glob(&format!("{}/extension/native/*.so", site.display()))
            .unwrap()
            .flatten()
            .next();
        assert_healthy(&installed.unwrap());
    }
    let other_torch = "import torch; torch.__version__ = '2.13.0+cpu'; import extension";
    python()
        .arg(other_torch)
        .fails()
        .has("ImportError: extension needs torch==2.15.0, but this is torch 2.13.0+cpu");
}
