//! How the time grows with include folders, kernels and workspace members. nvcc and libtorch are stand-ins.

use crate::support::fixtures::*;
use crate::support::project::{CONFIGURE, stand_in_tch};
use crate::support::*;
use crate::timed;

/// The seconds of a run of the script that has nothing to compile. `prepare` writes the files and returns the calls.
fn no_op(prepare: impl Fn(&Script) -> Vec<String>) -> f64 {
    let script = Script::new();
    toolkit(script.root.join("usr/local/cuda"), "13.2");
    let words = prepare(&script);
    let run = || script.run(&["compile", "arch=9.0"]).args(&words).limit(900);
    run().ok();
    // The digests of newer files are not remembered.
    std::thread::sleep(std::time::Duration::from_secs(3));
    run().ok();
    timed(5, run)
}

fn include_folders(count: usize) -> f64 {
    no_op(|script| {
        let folders =
            Vec::from_iter((0..count).map(|index| script.dir.join(format!("outside/{index}"))));
        folders
            .iter()
            .enumerate()
            .for_each(|(index, dir)| drop(write(dir.join(format!("h{index}.h")), "")));
        write(
            script.package.join("k/a.cu"),
            String::from_iter((0..count).map(|index| format!("#include <h{index}.h>\n"))),
        );
        folders
            .iter()
            .map(|dir| format!("include={}", dir.display()))
            .chain(["file=k/a.cu".to_owned()])
            .collect()
    })
}

/// `call` puts one kernel's folder of headers on the include path.
fn kernels(count: usize, call: fn(usize) -> String) -> f64 {
    no_op(|script| {
        for index in 0..count {
            write(
                script.package.join(format!("k/{index}/include/h{index}.h")),
                "",
            );
            write(
                script.package.join(format!("k/{index}/k{index}.cu")),
                format!("#include <h{index}.h>\n"),
            );
        }
        (0..count)
            .map(call)
            .chain(["glob=k/**/*.cu".to_owned()])
            .collect()
    })
}

fn members(count: usize) -> f64 {
    let dir = dir();
    let (root, tch) = (CUDA.zip(dir.join("libtorch")), stand_in_tch(&dir));
    let wrapper = Project::new(&dir, "wrapper", &format!("[dependencies]\n{tch}"))
        .script(CONFIGURE)
        .library("");
    for index in 0..count {
        let manifest = format!("[dependencies]\n{}", wrapper.dependency("wrapper"));
        Project::new(&dir, &format!("m{index}"), &manifest).main("fn main() {}");
    }
    write(
        dir.join("Cargo.toml"),
        "[workspace]\nresolver = \"3\"\nmembers = [\"m*\"]\nexclude = [\"tch\", \"torch-sys\"]",
    );
    std::fs::copy(wrapper.dir.join("Cargo.lock"), dir.join("Cargo.lock")).unwrap();
    wrapper.cargo(&["update", "--workspace"]).ok();
    timed(3, || cli(&["doctor"], &dir).env("LIBTORCH", &root))
}

pub fn run() {
    println!("| | Small | Ten times as large | Ratio |\n|---|---|---|---|");
    let row = |label: &str, count: usize, measure: &dyn Fn(usize) -> f64| {
        let (small, large) = (measure(count), measure(count * 10));
        println!(
            "| {count} {label} | {small:.3} s | {large:.3} s | {:.1} |",
            large / small
        );
    };
    row("include folders outside the package", 10, &include_folders);
    row("kernels, each with a folder in `include`", 50, &|count| {
        kernels(count, |index| format!("include=k/{index}/include"))
    });
    row("kernels, each with a folder in `customize`", 50, &|count| {
        kernels(count, |index| {
            format!("customize=k{index}.cu include=k/{index}/include")
        })
    });
    row("workspace members, under `doctor`", 30, &members);
}
