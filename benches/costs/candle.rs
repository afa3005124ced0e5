//! The shared cache on candle-kernels, for sm_80, through cargo. Every figure is the build script's.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::installs::{WHEEL, cache};
use crate::support::sccache::{Redis, Sccache};
use crate::support::*;

/// The same files and flags as the crate's own script.
const OUR_SCRIPT: &str = r#"fn script() -> Result<(), cuda_link::Error> {
    let mut ptx = cuda_link::Kernels::new();
    ptx.std("c++17").flag("--expt-relaxed-constexpr").flag("-O3");
    let mut library = ptx.clone();
    let names = "affine binary cast conv fill indexing quantized reduce sort ternary unary";
    ptx.files(names.split(' ').map(|name| format!("src/{name}.cu"))).output(cuda_link::Output::Ptx).try_compile("ptx")?;
    library.files(["moe/moe_gguf", "moe/moe_wmma", "moe/moe_wmma_gguf", "mmvq_gguf"].map(|name| format!("src/{name}.cu")));
    library.glob("src/mmq_gguf/*.cu").try_compile("moe").map(drop)
}"#;

/// Runs the script again as a child, and notes the seconds and the CPU seconds that it took.
const STOPWATCH: &str = r#"
fn main() {
    if std::env::var_os("IS_TIMED").is_some() {
        return script().unwrap();
    }
    let mut time = std::process::Command::new("time");
    time.args(["-o", &std::env::var("COSTS").unwrap(), "-f", "%e %U %S"]).arg(std::env::current_exe().unwrap());
    assert!(time.env("IS_TIMED", "1").status().unwrap().success());
}"#;

struct Cost {
    seconds: f64,
    cpu: f64,
    compiles: usize,
}

fn published() -> PathBuf {
    let manifest = format!("{REPOSITORY}/benches/peers/Cargo.toml");
    let listing =
        Run::new(env!("CARGO")).args(["metadata", "--format-version=1", "--locked", "--manifest-path", &manifest]);
    let listing: serde_json::Value = serde_json::from_str(&listing.ok().stdout).unwrap();
    let package = listing["packages"].as_array().unwrap().iter().find(|own| own["name"] == "candle-kernels").unwrap();
    Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("")
}

fn checkout(parent: &Path, name: &str, build_dependency: &str, script: &str) -> Project {
    let project =
        Project::new(parent, name, &format!("[features]\ncutile = []\n[build-dependencies]\n{build_dependency}"));
    Run::new("cp").arg("-r").arg(published().join("src")).arg(&project.dir).ok();
    project.file("Cargo.toml", &read(project.dir.join("Cargo.toml")).replace("2024", "2021"));
    project.file("build.rs", &format!("{script}{STOPWATCH}"));
    project.in_target(cache().join("target-peers"))
}

fn cost(project: &Project, words: &[&str], variables: &[(&str, String)]) -> Cost {
    let (toolkit, costs) = (WHEEL.site.join("nvidia/cu13"), project.dir.with_file_name("costs"));
    let _ = fs::remove_file(&costs);
    let cores = std::thread::available_parallelism().unwrap().to_string();
    let run = project.cargo(words).env("COSTS", &costs).env("CUDA_LINK_DEBUG", "1").env("CUDAFORGE_THREADS", cores);
    let run = run.env("PATH", format!("{}/bin:{}", toolkit.display(), variable("PATH").unwrap()));
    let outcome = run.env("CUDA_PATH", toolkit).env("CUDA_COMPUTE_CAP", "80").envs(variables.to_vec()).ok();
    let figures: Vec<f64> = read(costs).split_whitespace().map(|figure| figure.parse().unwrap()).collect();
    Cost { seconds: figures[0], cpu: figures[1] + figures[2], compiles: outcome.stderr.matches("\"-o\"").count() }
}

fn ours(parent: &Path, name: &str) -> Project {
    checkout(parent, name, &format!("cuda-link = {{ path = {REPOSITORY:?} }}"), OUR_SCRIPT)
}

pub fn local() {
    let dir = dir();
    let shared = [("CUDA_LINK_CACHE", text(dir.join("cache")))];
    let own_script = read(published().join("build.rs")).replace("fn main()", "fn script()");
    let first = ours(&dir, "first");
    let cold = cost(&first, &["build"], &shared);
    let peer = cost(&checkout(&dir, "peer", "cudaforge = \"=0.1.6\"", &own_script), &["build"], &[]);
    println!("| | Time | CPU | Compiles | Against cudaforge |\n|---|---|---|---|---|");
    println!("| cudaforge, cold | {:.0} s | {:.0} s | | |", peer.seconds, peer.cpu);
    println!(
        "| Cold | {:.0} s | {:.0} s | {} | {:.0}% of its CPU |",
        cold.seconds,
        cold.cpu,
        cold.compiles,
        100.0 * cold.cpu / peer.cpu
    );
    let row = |label: &str, project: &Project, words: &[&str]| {
        let Cost { seconds, cpu, compiles } = cost(project, words, &shared);
        println!("| {label} | {seconds:.2} s | {cpu:.2} s | {compiles} | {:.0} times faster |", peer.seconds / seconds);
    };
    row("Release after debug", &first, &["build", "--release"]);
    row("Clippy", &first, &["clippy"]);
    first.cargo(&["clean", "-p", &first.name]).ok();
    row("After `cargo clean`", &first, &["build"]);
    row("A second checkout", &ours(&dir, "second"), &["build"]);
    let original = read(first.dir.join("src/fill.cu"));
    row("One file edited", first.file("src/fill.cu", &format!("{original}\n__global__ void added() {{}}")), &["build"]);
    row("The branch switched back", first.file("src/fill.cu", &original), &["build"]);
    println!("\nOne file edited, less its nvcc: {:.2} s", own_time_for_an_edit(&first, &shared));
}

/// The median of 5. The compile's seconds are those that the script recorded beside the object.
fn own_time_for_an_edit(project: &Project, variables: &[(&str, String)]) -> f64 {
    let (original, target) = (read(project.dir.join("src/fill.cu")), project.target_dir.display());
    let receipt = format!("{target}/debug/build/{}-*/out/cuda-link/kernels/ptx/fill-*.inputs", project.name);
    let once = |round| {
        let whole = cost(project.file("src/fill.cu", &format!("{original}\n// {round}")), &["build"], variables);
        let newest =
            glob::glob(&receipt).unwrap().flatten().max_by_key(|path| path.metadata().unwrap().modified().unwrap());
        let notes = read(newest.unwrap());
        whole.seconds - notes.lines().nth(3).unwrap().split(':').next().unwrap().parse::<f64>().unwrap() / 1e3
    };
    crate::median((0..5).map(once).collect())
}

pub fn through_sccache() {
    let dir = dir();
    let redis = Redis::start(&dir);
    println!("| | Time | Compiles |\n|---|---|---|");
    for (label, name) in [("Cold, through sccache", "first"), ("Another checkout and home, with Redis warm", "second")]
    {
        let sccache = Sccache::new(&dir.join(format!("{name}-home")), redis.port);
        // Only kernels go through it, and cargo keeps its own home.
        let mut variables = sccache.variables.clone();
        variables.retain(|(name, _)| !["HOME", "RUSTC_WRAPPER"].contains(name));
        variables.push(("NVCC", format!("{} nvcc", sccache.program.display())));
        let Cost { seconds, compiles, .. } = cost(&ours(&dir, name), &["build"], &variables);
        println!("| {label} | {seconds:.1} s | {compiles} |");
    }
}
