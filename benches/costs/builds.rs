//! Clean builds, with cargo's default profile and an empty target folder.

use crate::support::*;
use crate::{cpu_seconds, median, with_cpu_time};

/// Builds each project in turn, `rounds` times, and prints each one's median CPU time against the first's.
fn compare(rounds: usize, projects: &[(&str, Project)]) {
    let mut times = vec![Vec::new(); projects.len()];
    for _ in 0..rounds {
        for ((_, project), times) in projects.iter().zip(&mut times) {
            let target = dir();
            Run::new(env!("CARGO")).arg("fetch").cwd(&project.dir).ok();
            let build = with_cpu_time()
                .args([env!("CARGO"), "build"])
                .cwd(&project.dir);
            times.push(cpu_seconds(&build.env("CARGO_TARGET_DIR", &*target).ok()));
        }
    }
    println!("| | CPU | Against the first | All runs |\n|---|---|---|---|");
    for ((label, _), runs) in projects.iter().zip(&times) {
        let seconds = median(runs.clone());
        println!(
            "| {label} | {seconds:.1} s | {:.0}% | {runs:.1?} |",
            100.0 * seconds / median(times[0].clone())
        );
    }
}

/// The dependency as a registry gives it: cargo compiles a path dependency incrementally, which is slower when clean.
fn cuda_link(more: &str) -> String {
    format!(
        "cuda-link = {{ path = {REPOSITORY:?}{more} }}\n[profile.dev.package.cuda-link]\nincremental = false"
    )
}

const LEAN: &str = ", default-features = false";

fn project(parent: &Dir, index: usize, build_dependency: &str) -> Project {
    let project = Project::new(
        parent,
        &format!("p{index}"),
        &format!("[build-dependencies]\n{build_dependency}"),
    );
    project.file("build.rs", "fn main() {}");
    project.main("fn main() {}")
}

pub fn alone() {
    let dir = dir();
    let tools = [
        ("cudaforge 0.1.6", "cudaforge = \"=0.1.6\"".to_owned()),
        ("cuda-link", cuda_link("")),
        ("cuda-link, default features off", cuda_link(LEAN)),
        ("bindgen_cuda 0.1.6", "bindgen_cuda = \"=0.1.6\"".to_owned()),
        ("cc", "cc = \"1\"".to_owned()),
    ];
    compare(
        3,
        &tools
            .iter()
            .enumerate()
            .map(|(index, (label, line))| (*label, project(&dir, index, line)))
            .collect::<Vec<_>>(),
    );
}
