//! `configure()`, `exec` and doctor on the real CUDA wheel.

use crate::support::fixtures::{self, activated};
use crate::support::installs::*;
use crate::support::*;
use crate::timed;

/// What torch-sys has Python do.
const IMPORT: &str = "import torch; from torch.utils import cpp_extension as e; e.include_paths(); e.library_paths()";

/// A tch package in a workspace of `packages`, with the real wheel among `wheels`, on a machine with `toolkits`.
fn machine(packages: usize, wheels: usize, toolkits: usize) -> Script {
    let script = Script::new();
    let manifest =
        |name: &str| format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n{TCH}\n");
    write(
        script.package.join("Cargo.toml"),
        manifest("app") + "[workspace]\nmembers = [\"members/*\"]",
    );
    write(
        script.package.join("Cargo.lock"),
        read(format!("{REPOSITORY}/test-crates/Cargo.lock")).replace("tch-program", "app"),
    );
    write(script.package.join("src/main.rs"), "");
    for index in 1..packages {
        write(
            script.package.join(format!("members/m{index}/Cargo.toml")),
            manifest(&format!("m{index}")),
        );
        write(
            script.package.join(format!("members/m{index}/src/lib.rs")),
            "",
        );
    }
    let site = fixtures::venv(&script.dir.join("venv"));
    ["torch", "nvidia"]
        .into_iter()
        .for_each(|name| link(WHEEL.site.join(name), site.join(name)));
    for index in 0..wheels {
        write(site.join(format!("wheel{index}/__init__.py")), "");
        write(site.join(format!("wheel{index}-1.0.dist-info/RECORD")), "");
    }
    (0..toolkits).for_each(|minor| {
        drop(fixtures::toolkit(
            script.root.join(format!("usr/local/cuda-13.{minor}")),
            &format!("13.{minor}"),
        ))
    });
    ["lib", "lib64"]
        .into_iter()
        .for_each(|name| link(format!("/{name}"), script.root.join(name)));
    script
}

pub fn script() {
    let python = timed(5, || {
        Run::new(WHEEL.venv.join("bin/python")).args(["-c", IMPORT])
    });
    println!(
        "| | Time | Against Python | Peak memory | Read |\n|---|---|---|---|---|\n| Importing torch, as torch-sys does | {:.0} ms | | | |",
        python * 1e3
    );
    for (label, sizes, words) in [
        (
            "`configure()`: 5 packages, 35 wheels, 1 toolkit",
            (5, 35, 1),
            &["configure"][..],
        ),
        (
            "The same in a library, with pins",
            (5, 35, 1),
            &["configure", "pin"],
        ),
        (
            "50 packages, 350 wheels, 10 toolkits",
            (50, 350, 10),
            &["configure"],
        ),
        ("`Toolkit::find()`: 1 toolkit", (5, 35, 1), &["toolkit"]),
        ("10 toolkits", (50, 350, 10), &["toolkit"]),
    ] {
        let script = machine(sizes.0, sizes.1, sizes.2);
        let run = || {
            script
                .run(words)
                .arg("costs")
                .env("CARGO", env!("CARGO"))
                .env("LIBTORCH_USE_PYTORCH", "1")
                .envs(activated(&script.dir.join("venv")))
        };
        let (once, seconds) = (run().ok().lacks("warning"), timed(21, run));
        assert!(once.contains("libtorch_cuda.so") || once.contains("version: 13"));
        let number = |prefix| {
            once.values(prefix)[0]
                .trim()
                .trim_end_matches(" kB")
                .parse::<f64>()
                .unwrap()
        };
        println!(
            "| {label} | {:.0} ms | {:.0} times | {:.1} MiB | {:.2} MiB |",
            seconds * 1e3,
            python / seconds,
            number("VmHWM:") / 1024.0,
            number("rchar:") / 1048576.0
        );
    }
}

pub fn exec() {
    let dir = dir();
    let run = |caches: &std::path::Path| {
        cli(&["exec", "--", "true"], &dir)
            .envs(fixtures::activated(&WHEEL.venv))
            .env("XDG_DATA_HOME", caches)
    };
    let fresh = std::cell::Cell::new(0);
    let first = timed(21, || {
        run(&dir.join(fresh.replace(fresh.get() + 1).to_string()))
    });
    let later = timed(21, || run(&dir.join("0")));
    println!(
        "`exec -- true` takes {:.0} ms when it makes the view, and then {:.0} ms",
        first * 1e3,
        later * 1e3
    );
}

/// The nvcc that `exec` hands out, on a file that includes `cuda_fp16.h`.
pub fn wrapper() {
    let dir = dir();
    let print = cli(&["exec", "--print=ci"], &dir).envs(fixtures::activated(&WHEEL.venv));
    let printed = print.env("XDG_DATA_HOME", &*dir).ok();
    let wrapper = printed.values("NVCC=")[0];
    let real =
        std::fs::read_link(format!("{}/real-nvcc", printed.values("CUDA_HOME=")[0])).unwrap();
    let source = format!("{REPOSITORY}/test-crates/stock/launch.cu");
    println!("| | Time | Peak memory |\n|---|---|---|");
    for (label, nvcc, words) in [
        ("A hit", wrapper, &["-c", &source][..]),
        ("`--version`, passed through", wrapper, &["--version"]),
        ("`--version` of the real nvcc", &text(&real), &["--version"]),
    ] {
        let run = || {
            let time = Run::new(tool("time", "apt-get install time")).args(["-f", "%M", nvcc]);
            time.args(words)
                .cwd(&dir)
                .env("CUDA_LINK_CACHE", dir.join("cache"))
        };
        run().ok();
        let milliseconds = timed(21, run) * 1e3;
        let peak: f64 = run().ok().stderr.trim().parse().unwrap();
        println!(
            "| {label} | {milliseconds:.1} ms | {:.0} MiB |",
            peak / 1024.0
        );
    }
}

pub fn doctor() {
    test_crate("build", "tch-program").ok();
    let program = real_target().join("debug/tch-program");
    println!("| | Time | Peak memory |\n|---|---|---|");
    for (label, words) in [
        ("`doctor`", vec!["-p".into(), "tch-program".into()]),
        ("`doctor PROGRAM`", vec![text(&program)]),
    ] {
        let run = || {
            let run = Run::new(tool("time", "apt-get install time"))
                .args(["-f", "%M", CLI, "doctor"])
                .args(&words);
            run.cwd(format!("{REPOSITORY}/test-crates").as_ref())
                .env("LIBTORCH", &WHEEL.torch)
        };
        let peak: f64 = run().ok().has("No faults").stderr.trim().parse().unwrap();
        println!(
            "| {label} | {:.2} s | {:.0} MiB |",
            timed(9, run),
            peak / 1024.0
        );
    }
    println!("\n| Starting the tch example | Time | Peak memory |\n|---|---|---|");
    for gpu in ["1", "0"] {
        test_crate("build", "tch-program")
            .env("CUDA_LINK_GPU", gpu)
            .ok();
        let run = || Run::new("time").args(["-f", "%M"]).arg(&program);
        let peak: f64 = run().ok().stderr.trim().parse().unwrap();
        println!(
            "| `CUDA_LINK_GPU={gpu}` | {:.2} s | {:.0} MiB |",
            timed(9, run),
            peak / 1024.0
        );
    }
}
