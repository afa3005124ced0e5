//! Never stale, and never needless.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::support::fixtures::*;
use crate::support::project::{CONFIGURE, stand_in_tch};
use crate::support::*;

#[test]
fn nothing_relevant_reruns_nothing_and_an_upgrade_in_place_is_followed() {
    let dir = dir();
    let root = CPU.zip(dir.join("libtorch"));
    let app = Project::new(&dir, "app", "").script(CONFIGURE).probing();
    let build = || app.cargo(&["build", "-v"]).env("LIBTORCH", &root);
    build().ok().has("build-script-build");
    let editor_s_path = format!("/editor/bin:{}", variable("PATH").unwrap());
    build()
        .env("PATH", editor_s_path)
        .env("LD_LIBRARY_PATH", "/elsewhere")
        .env("VIRTUAL_ENV", "/venv")
        .ok()
        .lacks("Running");

    // Installers give the new files the old times that they were packed with.
    fs::remove_dir_all(&root).unwrap();
    CUDA.zip(&root);
    for file in fs::read_dir(root.join("lib"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("build-version")])
    {
        fs::File::open(file)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(86_400))
            .unwrap();
    }
    build().ok();
    start(&app.program()).has("libtorch_cuda.so");

    fs::rename(&root, dir.join("moved")).unwrap();
    build().fails().has("which does not exist");
}

#[test]
fn a_link_that_is_pointed_at_another_libtorch_is_followed() {
    let dir = dir();
    let (cpu, cuda, current) = (
        CPU.zip(dir.join("cpu")),
        CUDA.zip(dir.join("cuda")),
        dir.join("current"),
    );
    let app = Project::new(&dir, "app", "").script(CONFIGURE).probing();
    link(cpu, &current);
    app.build().env("LIBTORCH", &current).ok();
    fs::remove_file(&current).unwrap();
    link(cuda, &current);
    app.build().env("LIBTORCH", &current).ok();
    start(&app.program()).has("libtorch_cuda.so");
}

#[test]
fn a_stale_torch_sys_ends_one_build_and_the_next_one_redoes_it() {
    let dir = dir();
    CUDA.wheel(dir.join("first"));
    Torch {
        threads: 99,
        ..CUDA
    }
    .wheel(dir.join("second"));
    // That would reach other tests' torch-sys too, so this one gets a target triple's folder to itself.
    let app = Project::new(
        &dir,
        "app",
        &format!("[dependencies]\n{}", stand_in_tch(&dir)),
    )
    .script(CONFIGURE)
    .probing();
    let build = |venv: &str| {
        app.cargo(&["run", "--target", &host()])
            .env("LIBTORCH_USE_PYTORCH", "1")
            .envs(activated(&dir.join(venv)))
    };
    build("first").ok().has("threads 7");
    build("second")
        .fails()
        .has("torch-sys-stale")
        .has(dir.join("first"));
    build("second").ok().has("threads 99");
}

#[test]
fn what_torch_sys_reports_must_be_the_selected_libtorch() {
    let script = Script::new();
    let (built, selected) = (
        CUDA.zip(script.dir.join("built")),
        CUDA.zip(script.dir.join("selected")),
    );
    script
        .configure(selected)
        .env("DEP_TCH_LIBTORCH_LIB", built.join("lib"))
        .fails()
        .has("torch-sys-stale")
        .has(&built);
}

#[test]
fn watch_package_brings_back_cargo_s_default() {
    let dir = dir();
    let app = Project::new(&dir, "app", "")
        .script("cuda_link::Config::new().watch_package(true).configure();")
        .main("fn main() {}");
    app.file("data.txt", "1").build().ok();
    app.cargo(&["build", "-v"]).ok().lacks("Running");
    app.file("data.txt", "2")
        .cargo(&["build", "-v"])
        .ok()
        .has("build-script-build");
}

#[test]
fn upgrading_tch_together_with_torch_is_not_stale() {
    let mut script = Script::new();
    for (tch, version) in [("0.26.0", "2.13.0"), ("0.27.0", "2.15.0")] {
        script = script.with_tch(tch);
        script
            .configure(Torch { version, ..CUDA }.zip(script.dir.join("libtorch")))
            .ok()
            .lacks("warning");
    }
    script
        .configure(
            Torch {
                version: "2.15.1",
                ..CUDA
            }
            .zip(script.dir.join("libtorch")),
        )
        .fails()
        .has("torch-sys-stale");
}
