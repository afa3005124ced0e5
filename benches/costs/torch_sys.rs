//! The published torch-sys's build script, in the dev profile, with and without the C++ wrapper.

use std::path::Path;

use crate::support::installs::{WHEEL, cache};
use crate::support::*;

/// A project with its own copy of torch-sys, and a target folder where that copy's dependencies are built.
fn project(parent: &Path, name: &str, target: &str, build: fn(&Project) -> Run) -> Project {
    let copy = parent.join(format!("{name}-torch-sys"));
    let source = published::source("torch-sys", "0.27.0");
    Run::new("cp").arg("-r").args([&source, &copy]).ok();
    let project = Project::new(
        parent,
        name,
        &format!("[dependencies]\ntorch-sys.path = {copy:?}"),
    )
    .in_target(cache().join(target))
    .library("");
    write(copy.join("build.rs"), "fn main() {}");
    build(&project)
        .env("LIBTORCH", WHEEL.site.join("torch"))
        .ok();
    write(
        copy.join("build.rs"),
        read(source.join("build.rs")).replace("fn main()", "fn script()") + crate::STOPWATCH,
    );
    project
}

/// The script's seconds, and its CPU seconds.
fn cost(project: &Project, cargo: Run) -> (f64, f64) {
    let costs = project.dir.with_extension("costs");
    let cache = project.dir.with_file_name("cache");
    cargo
        .env("COSTS", &costs)
        .env("LIBTORCH", WHEEL.site.join("torch"))
        .env("CUDA_LINK_CACHE", cache)
        .ok();
    let figures = Vec::from_iter(
        read(costs)
            .split_whitespace()
            .map(|figure| figure.parse::<f64>().unwrap()),
    );
    (figures[0], figures[1] + figures[2])
}

fn through_exec(project: &Project) -> Run {
    project.cli(&["exec", "--", env!("CARGO"), "build"])
}

pub fn run() {
    let dir = dir();
    let wrapped = |project: &Project| cost(project, through_exec(project));
    let plain = project(&dir, "plain", "target-peers", Project::build);
    let [first, second] =
        ["first", "second"].map(|name| project(&dir, name, "target-wrapped", through_exec));
    // The machine's speed drifts by more than these differ.
    let (without, with) = std::thread::scope(|scope| {
        let without = scope.spawn(|| cost(&plain, plain.build()).1);
        let with = wrapped(&first).1;
        (without.join().unwrap(), with)
    });
    let share = 100.0 * with / without;
    println!(
        "Cold, both at once: {without:.1} s of CPU without the wrapper, {with:.1} s with it ({share:.1}%)"
    );
    // The two files compile side by side, so no cold build is faster than this.
    let cold = without / 2.0;
    let again = wrapped(&second).0;
    println!(
        "A second project: {again:.2} s, {:.0} times faster than {cold:.0} s",
        cold / again
    );
}
