//! The shared cache on candle-kernels, for sm_80, through cargo. Every figure is the build script's.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use crate::support::installs::{WHEEL, cache};
use crate::support::sccache::{Redis, Sccache};
use crate::support::*;

static SOURCE: LazyLock<PathBuf> = LazyLock::new(|| published::source("candle-kernels", "0.11.1"));

const WRAPPED_TARGET: &str = "target-wrapped";

type Variables = [(&'static str, String)];

struct Cost {
    seconds: f64,
    cpu: f64,
    /// The misses of our cache.
    compiles: usize,
}

fn checkout(parent: &Path, name: &str, build_dependency: &str, script: &str) -> Project {
    let tables = format!("[features]\ncutile = []\n[build-dependencies]\n{build_dependency}");
    let script = script.replace("fn main()", "fn script()") + crate::STOPWATCH;
    published::copy(&SOURCE, parent, name, &tables, &script).in_target(cache().join("target-peers"))
}

fn ours(parent: &Path, name: &str) -> Project {
    let dependency = format!("cuda-link = {{ path = {REPOSITORY:?} }}");
    checkout(
        parent,
        name,
        &dependency,
        &published::our_script("candle-kernels"),
    )
}

/// The crate with its own script, in a target folder of its own, so that it can build beside ours.
fn theirs(parent: &Path, name: &str) -> Project {
    let project = checkout(
        parent,
        name,
        "cudaforge = \"=0.1.6\"",
        &read(SOURCE.join("build.rs")),
    );
    project.in_target(cache().join("target-cudaforge"))
}

/// The same, to be built through `exec`.
fn wrapped(parent: &Path, name: &str) -> Project {
    theirs(parent, name).in_target(cache().join(WRAPPED_TARGET))
}

fn cost(project: &Project, words: &[&str], variables: &[(&str, String)]) -> Cost {
    let (toolkit, costs) = (
        WHEEL.site.join("nvidia/cu13"),
        project.dir.with_extension("costs"),
    );
    let _ = fs::remove_file(&costs);
    let misses = || {
        let shown = project.cli(&["cache"]).envs(variables.to_vec()).ok();
        shown.values("misses  ").concat().parse().unwrap_or(0)
    };
    let earlier_misses: usize = misses();
    let run = if project.target_dir.ends_with(WRAPPED_TARGET) {
        let exec = project.cli(&["exec", "--", env!("CARGO")]).args(words);
        exec.env("CUDA_LINK_TOOLKIT", toolkit)
    } else {
        let path = format!("{}/bin:{}", toolkit.display(), variable("PATH").unwrap());
        let cores = std::thread::available_parallelism().unwrap().to_string();
        let cargo = project
            .cargo(words)
            .env("PATH", path)
            .env("CUDA_PATH", toolkit);
        cargo.env("CUDAFORGE_THREADS", cores)
    };
    let run = run.env("COSTS", &costs).env("CUDA_COMPUTE_CAP", "80");
    run.envs(variables.to_vec()).limit(3600).ok();
    let figures: Vec<f64> = read(costs)
        .split_whitespace()
        .map(|figure| figure.parse().unwrap())
        .collect();
    Cost {
        seconds: figures[0],
        cpu: figures[1] + figures[2],
        compiles: misses() - earlier_misses,
    }
}

/// The machine's speed drifts by more than these differ, so they are made to share the same minutes.
/// Each gets temporary files of its own, and so a budget of its own.
/// Returns the CPU seconds of the first.
fn race(builds: &[(&str, &Project, &Variables)]) -> f64 {
    // Their dependencies are built first, so that the scripts start together.
    for (_, project, _) in builds {
        let script = read(project.dir.join("build.rs"));
        project.file("build.rs", "fn main() {}").build().outcome();
        project.file("build.rs", &script);
    }
    let costs = std::thread::scope(|scope| {
        let threads = Vec::from_iter(builds.iter().map(|&(_, project, variables)| {
            scope.spawn(move || {
                let temp_dir = dir();
                cost(
                    project,
                    &["build"],
                    &[variables, &[("TMPDIR", text(&*temp_dir))]].concat(),
                )
            })
        }));
        let running = || {
            threads
                .iter()
                .filter(|thread| !thread.is_finished())
                .count()
        };
        while running() > 1 {
            std::thread::sleep(Duration::from_millis(100));
        }
        // A core is quicker while its neighbour rests, which would favour the build that ends last.
        while running() > 0 {
            std::hint::spin_loop();
        }
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
    });
    println!("| Cold, all at once | CPU | Against the first |\n|---|---|---|");
    for ((label, ..), Cost { cpu, .. }) in builds.iter().zip(&costs) {
        println!(
            "| {label} | {cpu:.0} s | {:.1}% |",
            100.0 * cpu / costs[0].cpu
        );
    }
    println!();
    costs[0].cpu
}

/// The names of the PTX entries, and of the symbols that the library exports.
fn interface(project: &Project) -> BTreeSet<String> {
    let found = |pattern: &str| {
        let out_dir = format!(
            "{}/debug/build/{}-*/out",
            project.target_dir.display(),
            project.name
        );
        glob::glob(&format!("{out_dir}/**/{pattern}"))
            .unwrap()
            .flatten()
    };
    let ptx = String::from_iter(found("*.ptx").map(read));
    let symbols = Run::new("nm")
        .args(["-gj", "--defined-only"])
        .args(found("libmoe.a"))
        .ok()
        .stdout;
    // nvcc names an anonymous namespace after a hash of the source's path.
    let plain = |name: &str| match name.split_once("_GLOBAL__N__") {
        Some((start, rest)) => format!("{start}{}", &rest[8..]),
        None => name.to_owned(),
    };
    ptx.lines()
        .filter(|line| line.contains(".entry "))
        .chain(symbols.lines())
        .map(plain)
        .collect()
}

pub fn local() {
    let dir = dir();
    let shared = [("CUDA_LINK_CACHE", text(dir.join("cache")))];
    let (first, rival) = (ours(&dir, "first"), theirs(&dir, "rival"));
    let (unchanged, for_exec) = (
        wrapped(&dir, "unchanged"),
        [("CUDA_LINK_CACHE", text(dir.join("for-exec")))],
    );
    let cpu = race(&[
        ("cudaforge", &rival, &[]),
        ("Kernels", &first, &shared),
        ("cudaforge through exec", &unchanged, &for_exec),
    ]);
    let [ported, published] = [&first, &rival].map(interface);
    assert_eq!(
        Vec::from_iter(ported.symmetric_difference(&published)),
        [""; 0]
    );
    assert_eq!(interface(&unchanged), published);
    let entries = ported
        .iter()
        .filter(|name| name.contains(".entry "))
        .count();
    println!(
        "All have the same {entries} PTX entries and {} symbols.\n",
        ported.len() - entries
    );

    // No cold build can be faster than this.
    let cold = cpu / std::thread::available_parallelism().unwrap().get() as f64;
    println!("| | Time | CPU | Compiles | Against cudaforge |\n|---|---|---|---|---|");
    println!("| cudaforge, cold, at best | {cold:.0} s | {cpu:.0} s | | |");
    let Cost {
        seconds,
        cpu,
        compiles,
    } = cost(
        &ours(&dir, "quick"),
        &["build"],
        &[shared[0].clone(), ("CUDA_LINK_QUICK", "1".into())],
    );
    println!(
        "| Cold and quick | {seconds:.0} s | {cpu:.0} s | {compiles} | {:.1} times faster |",
        cold / seconds
    );
    let row_with = |variables, label: &str, project: &Project, words: &[&str]| {
        let Cost {
            seconds,
            cpu,
            compiles,
        } = cost(project, words, variables);
        println!(
            "| {label} | {seconds:.2} s | {cpu:.2} s | {compiles} | {:.0} times faster |",
            cold / seconds
        );
    };
    for (how, variables, project, second) in [
        (
            "Through exec",
            &for_exec,
            &unchanged,
            wrapped(&dir, "other"),
        ),
        ("Kernels", &shared, &first, ours(&dir, "second")),
    ] {
        let row =
            |label, project, words| row_with(variables, &format!("{how}: {label}"), project, words);
        row("release after debug", project, &["build", "--release"]);
        row("clippy", project, &["clippy"]);
        project.cargo(&["clean", "-p", &project.name]).ok();
        row("after `cargo clean`", project, &["build"]);
        row("a second checkout", &second, &["build"]);
    }
    let row = |label, project, words| row_with(&shared, label, project, words);
    let original = read(first.dir.join("src/fill.cu"));
    row(
        "One file edited",
        first.file(
            "src/fill.cu",
            &format!("{original}\n__global__ void added() {{}}"),
        ),
        &["build"],
    );
    row(
        "The branch switched back",
        first.file("src/fill.cu", &original),
        &["build"],
    );
    println!(
        "\nOne file edited, less its nvcc: {:.2} s",
        own_time_for_an_edit(&first, &shared)
    );
}

/// The median of 5. The compile's seconds are those that the script recorded beside the object.
fn own_time_for_an_edit(project: &Project, variables: &[(&str, String)]) -> f64 {
    let (original, target) = (
        read(project.dir.join("src/fill.cu")),
        project.target_dir.display(),
    );
    let stamp = format!(
        "{target}/debug/build/{}-*/out/cuda-link/kernels/ptx.embedded/fill-*.inputs",
        project.name
    );
    let once = |round| {
        let whole = cost(
            project.file("src/fill.cu", &format!("{original}\n// {round}")),
            &["build"],
            variables,
        );
        let newest = glob::glob(&stamp)
            .unwrap()
            .flatten()
            .max_by_key(|path| path.metadata().unwrap().modified().unwrap());
        let notes = read(newest.unwrap());
        whole.seconds
            - notes
                .lines()
                .nth(3)
                .unwrap()
                .split(' ')
                .next()
                .unwrap()
                .parse::<f64>()
                .unwrap()
                / 1e3
    };
    crate::median((0..5).map(once).collect())
}

/// The crate's own script, one build after another: as it comes, through `exec`, and with other caches before nvcc.
pub fn rivals() {
    let dir = dir();
    let redis = Redis::start(&dir);
    let sccache = Sccache::new(&dir.join("home"), redis.port);
    let cores = std::thread::available_parallelism().unwrap().get();
    let behind = |name: &str, launcher: &Path| {
        let nvcc = WHEEL.site.join("nvidia/cu13/bin/nvcc");
        let script = shell_script(
            dir.join(name).join("nvcc"),
            &format!("exec {launcher:?} {nvcc:?} \"$@\""),
        );
        let mut variables = sccache.variables.clone();
        variables.retain(|(name, _)| name.starts_with("SCCACHE"));
        variables.extend([
            ("NVCC", text(script)),
            ("CCACHE_DIR", text(dir.join("ccache-files"))),
        ]);
        variables
    };
    println!("| | Cold | A second checkout |\n|---|---|---|");
    let by_default = [("CUDAFORGE_THREADS", (cores / 2).max(1).to_string())];
    let alone = cost(&theirs(&dir, "alone"), &["build"], &by_default).seconds;
    println!("| cudaforge, with its default of half the cores | {alone:.0} s | the same |");
    for (name, checkout, variables) in [
        (
            "exec",
            wrapped as fn(&Path, &str) -> Project,
            vec![("CUDA_LINK_CACHE", text(dir.join("cache")))],
        ),
        ("sccache", theirs, behind("sccache", &sccache.program)),
        (
            "ccache",
            theirs,
            behind("ccache", &tool("ccache", "apt-get install ccache")),
        ),
    ] {
        let [cold, again] = ["first", "second"].map(|which| {
            cost(
                &checkout(&dir, &format!("{name}_{which}")),
                &["build"],
                &variables,
            )
            .seconds
        });
        println!("| {name} | {cold:.0} s | {again:.1} s |");
    }
}

pub fn through_sccache() {
    let dir = dir();
    let redis = Redis::start(&dir);
    println!("| | Time | Local misses |\n|---|---|---|");
    for (label, name) in [
        ("Cold, with `RUSTC_WRAPPER=sccache`", "first"),
        ("Another checkout and home, with Redis warm", "second"),
    ] {
        let sccache = Sccache::new(&dir.join(format!("{name}-home")), redis.port);
        let variables = sccache.for_cargo();
        let Cost {
            seconds, compiles, ..
        } = cost(&ours(&dir, name), &["build"], &variables);
        println!("| {label} | {seconds:.1} s | {compiles} |");
    }
    let Cost {
        seconds, compiles, ..
    } = cost(
        &ours(&dir, "plain"),
        &["build"],
        &[("CUDA_LINK_CACHE", text(dir.join("cache")))],
    );
    println!("| Cold, without sccache | {seconds:.1} s | {compiles} |");
}
