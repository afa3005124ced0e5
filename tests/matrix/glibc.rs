//! CUDA 12 with the real headers of the glibc releases that it contradicts.

use std::path::{Path, PathBuf};

use crate::support::installs::{installed, toolkit_alone};
use crate::support::*;

const KERNEL: &str = "#include <cmath>
#include <string>
__global__ void wave(double *x) { *x = cospi(*x) + sinpif(*x) + rsqrt(*x); }
extern \"C\" int on_host() { return cospi(2.0) + std::sqrt(4.0) + std::to_string(10).size(); }";

/// A g++ that reads this release's C headers in place of the machine's.
fn compiler_for(suite: &str, dir: &Path) -> PathBuf {
    let headers = installed("glibc", 1).join(suite).join("usr/include");
    let listing = Run::new("g++")
        .args(["-E", "-v", "-xc++", "/dev/null"])
        .ok()
        .stderr;
    let mut flags = "-nostdinc".to_owned();
    for line in listing
        .lines()
        .filter(|line| line.starts_with(" /") && !line.contains(" -"))
    {
        if line.starts_with(" /usr/local") {
            flags += &format!(
                " -idirafter {0}/x86_64-linux-gnu -idirafter {0}",
                headers.display()
            );
        }
        flags += &format!(" -idirafter{line}");
    }
    shell_script(
        dir.join(suite).join("g++"),
        &format!(
            "exec {} {flags} \"$@\"",
            tool("g++", "apt-get install g++").display()
        ),
    )
}

#[test]
fn cuda_12_compiles_in_kernels_in_cc_build_and_under_exec() {
    let (dir, toolkit) = (dir(), toolkit_alone("12.9"));
    let script = r#"
        cuda_link::Kernels::new().file("a.cu").compile("a");
        cuda_link::Toolkit::find().unwrap().cc_build().unwrap().file("a.cu").cargo_metadata(false).compile("b");"#;
    let app = Project::new(&dir, "app", "")
        .script(script)
        .main("unsafe extern \"C\" { safe fn on_host() -> i32; } fn main() { print!(\"got {}\", on_host()); }");
    app.file("a.cu", KERNEL);
    let with = |run: Run, compiler: &Path| {
        run.env("CUDA_LINK_TOOLKIT", &toolkit)
            .env("CUDA_COMPUTE_CAP", "80")
            .env("NVCC_CCBIN", compiler)
    };
    let ptx = ["--ptx", "-arch=sm_80", "a.cu"];
    let under_exec = |compiler: &Path| {
        with(app.cli(&["exec", "--", "nvcc"]), compiler)
            .args(ptx)
            .ok();
        read(app.dir.join("a.ptx"))
    };
    let usual = tool("g++", "apt-get install g++");
    let expected = under_exec(&usual);
    with(app.cli(&["exec", "--print"]), &usual)
        .ok()
        .lacks("new-glibc");

    for suite in ["trixie", "unstable"] {
        let compiler = compiler_for(suite, &dir);
        let alone = Run::new(toolkit.join("bin/nvcc")).args(ptx).cwd(&app.dir);
        with(alone, &compiler)
            .fails()
            .has("exception specification");
        assert_eq!(under_exec(&compiler), expected);
        with(app.build(), &compiler).ok().lacks("warning");
        start(&app.program()).has("got 5");
    }
}
