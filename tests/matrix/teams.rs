//! `init` with the real uv. torch is a small stand-in wheel here, from a folder.

use std::path::Path;

use crate::support::fixtures::{CPU, SITE};
use crate::support::installs::*;
use crate::support::project::stand_in_tch;
use crate::support::*;
use crate::with_python_tools;

fn torch_wheel(dir: &Path) {
    CPU.wheel(dir.join("ready"));
    let site = dir.join("ready").join(SITE);
    let record =
        |name: &str, text: &str| write(site.join("torch-2.15.0.dist-info").join(name), text);
    record(
        "METADATA",
        "Metadata-Version: 2.1\nName: torch\nVersion: 2.15.0\n",
    );
    record(
        "WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
    );
    record("RECORD", "");
    let wheel = write(dir.join("wheels/torch-2.15.0-py3-none-any.whl"), "");
    Run::new("python3")
        .args(["-m", "zipfile", "-c"])
        .arg(wheel)
        .args(["torch", "torch-2.15.0.dist-info"])
        .cwd(&site)
        .ok();
}

#[test]
fn torch_survives_uv_sync_and_a_clone_changes_no_file() {
    let dir = dir();
    torch_wheel(&dir);
    let app = Project::new(
        &dir,
        "app",
        &format!("[dependencies]\n{}", stand_in_tch(&dir)),
    )
    .probing();
    let from_folder = format!(
        "[tool.uv]\nno-index = true\nfind-links = [{:?}]",
        dir.join("wheels")
    );
    app.file(
        "pyproject.toml",
        &format!(
            "[project]\nname = \"app\"\nversion = \"1\"\nrequires-python = \">=3.9\"\n{from_folder}"
        ),
    );
    let with_uv = |run: Run| {
        run.env("PATH", with_python_tools())
            .env("UV_CACHE_DIR", dir.join("cache"))
    };
    let uv_sync = |app: &Project| {
        with_uv(Run::new(installed("python", 2).join("tools/bin/uv")))
            .arg("sync")
            .cwd(&app.dir)
    };
    uv_sync(&app).ok();

    with_uv(app.cli(&["init", "--install", "--cpu"]))
        .fails()
        .has("pyproject.toml chooses torch's index");
    with_uv(app.cli(&["init", "--install"])).ok();
    assert!(read(app.dir.join("pyproject.toml")).contains("torch==2.15.0"));
    uv_sync(&app).ok();
    app.build().ok();
    start(&app.program()).has("threads 7");

    let clone = app.committed_and_cloned("clone");
    let other_python = installed("python", 2).join("other/bin/python");
    with_uv(clone.cli(&["init", "--install"]))
        .env("UV_PYTHON", other_python)
        .ok();
    clone.build().ok();
    start(&clone.program()).has(clone.dir.join(".venv/lib/python3.14"));
    assert_eq!(clone.git(&["status", "--porcelain"]).stdout, "");
}

#[test]
fn a_clone_without_libtorch_passes_clippy() {
    let dir = dir();
    let app = real_project(&dir, "app", TCH)
        .main("fn main() { println!(\"{}\", tch::Cuda::is_available()); }");
    app.cli(&["init"]).env("LIBTORCH", &WHEEL.torch).ok();
    let clone = app
        .committed_and_cloned("clone")
        .in_target(cache().join("lint-target"));
    clone
        .cargo(&["clippy", "--features", "tch/doc-only"])
        .fails()
        .has("CUDA_LINK_SKIP=1");
    clone
        .cargo(&["clippy", "--features", "tch/doc-only"])
        .env("CUDA_LINK_SKIP", "1")
        .ok();
}
