//! The quick tier as Windows runs it, under wine.

use std::path::PathBuf;

use crate::support::installs::cache;
use crate::support::*;
use crate::wine::{DRIVER_EXE, STAND_IN_EXE, WINE, for_windows, in_wine, wine};

#[test]
fn the_quick_tier_passes_on_windows() {
    let build = project::cargo(&cache().join("target-cross")).args([
        "test",
        "--locked",
        "--no-run",
        "--lib",
        "--bins",
        "--test=host",
    ]);
    let built = for_windows(
        build
            .arg("--message-format=json-render-diagnostics")
            .cwd(REPOSITORY.as_ref()),
    )
    .ok();
    let messages = built
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let tests = messages.filter(|message| message["profile"]["test"] == true);
    let programs =
        Vec::from_iter(tests.map(|message| PathBuf::from(message["executable"].as_str().unwrap())));
    // The unit tests of the four crates, and `host`.
    assert_eq!(programs.len(), 5);
    let helpers = DRIVER_EXE.parent().unwrap();
    assert!(STAND_IN_EXE.starts_with(helpers));
    for program in programs {
        // That test needs a cargo under wine, which windows.rs has for the same case.
        let run = wine(&program)
            .args(["--skip", "dependent::"])
            .cwd(REPOSITORY.as_ref())
            .limit(600);
        run.env("CUDA_LINK_TEST_PROGRAMS", in_wine(helpers))
            .ok()
            .has("test result: ok.")
            .lacks("ok. 0 passed");
    }
}

#[test]
fn a_console_shows_progress_above_cargo_s_bar_and_only_there() {
    let dir = dir();
    let cuda = fixtures::windows_toolkit(dir.join("cuda"), "13.2", "bin");
    studio::play(&STAND_IN_EXE, cuda.join("bin/nvcc.exe"));
    let cl = studio::toolset(&STAND_IN_EXE, &dir, "14.44.35207");
    // A STAND-IN for cargo, which leaves the cursor at the start of its bar.
    let screen = |row: &str| {
        ["a", "b", "c", "d"].iter().for_each(|name| {
            drop(write(
                dir.join(format!("{name}.cu")),
                format!("// slow {row}"),
            ))
        });
        let script = format!(
            "@echo off\r\n<nul set /p={row}\r\n{} compile ptx glob=*.cu arch=8.6 >nul 2>nul\r\n",
            in_wine(&DRIVER_EXE)
        );
        write(dir.join("cargo.bat"), script);
        let command = format!(
            "{:?} cmd /c cargo.bat; tmux capture-pane -p >screen; tmux wait-for -S built",
            WINE.join("wine")
        );
        let folders = [
            ("CUDA_HOME", &cuda),
            ("CXX", &cl),
            ("OUT_DIR", &dir.join("out")),
            ("CARGO_MANIFEST_DIR", &dir.to_path_buf()),
        ];
        let tmux = Run::new(crate::debian("tmux", "tmux"))
            .args(["-f", "/dev/null", "-S"])
            .arg(dir.join("socket"))
            .cwd(&dir);
        let tmux = tmux.envs(folders.map(|(name, path)| (name, in_wine(path))));
        let tmux = tmux.envs([
            ("HOST", WINDOWS),
            ("TARGET", WINDOWS),
            ("CARGO_PKG_NAME", "app"),
        ]);
        tmux.args([
            "new-session",
            "-d",
            "-x120",
            &command,
            ";",
            "wait-for",
            "built",
        ])
        .limit(300)
        .ok();
        read(dir.join("screen")).trim().to_owned()
    };
    let shown = screen("Building [== ] 1/2");
    assert!(
        shown.starts_with("Kernels app (kernels): ") && shown.ends_with("\nBuilding [== ] 1/2"),
        "{shown}"
    );
    assert_eq!(screen("a prompt"), "a prompt");
}
