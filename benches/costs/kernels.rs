//! Kernel builds, beside the peers and bare nvcc. Each tool runs as an unoptimised build script, for sm_90.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Instant, SystemTime};

use crate::median;
use crate::support::installs::{WHEEL, cache};
use crate::support::*;

const TOOLS: [&str; 5] = ["bare nvcc", "cuda-link", "cc", "bindgen_cuda", "cudaforge"];
const CASES: [&str; 4] = ["Cold", "One source edited", "One header edited", "Touched"];

struct Sources {
    script: Script,
    /// What each file's source and header add to the sum.
    values: Vec<[usize; 2]>,
}

fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

fn toolkit() -> PathBuf {
    WHEEL.site.join("nvidia/cu13")
}

impl Sources {
    fn new(count: usize) -> Sources {
        let sources = Sources {
            script: Script::new(),
            values: vec![[1, 1]; count],
        };
        (0..count).for_each(|index| sources.save(index, [true, true]));
        sources
    }

    fn save(&self, index: usize, which: [bool; 2]) {
        let [local, shared] = self.values[index];
        let kernel = format!(
            "__global__ void k{index}(float *p, int n) {{ for (int i = threadIdx.x; i < n; i += 256) p[i] = sinf(p[i]) * VALUE; }}"
        );
        let source = format!(
            "#include \"k{index}.cuh\"\n{kernel}\nextern \"C\" int f{index}() {{ return {local} + VALUE; }}\n"
        );
        for ((extension, contents), _) in
            [("cu", source), ("cuh", format!("#define VALUE {shared}\n"))]
                .into_iter()
                .zip(which)
                .filter(|(_, on)| *on)
        {
            write(
                self.script.package.join(format!("k/k{index}.{extension}")),
                contents,
            );
        }
    }

    fn in_script(&self, run: Run) -> Run {
        let run = run
            .envs(self.script.variables())
            .cwd(&self.script.package)
            .env("NUM_JOBS", cores().to_string())
            .limit(600);
        run.env("PATH", format!("{}/bin:/usr/bin:/bin", toolkit().display()))
            .env("CUDA_PATH", toolkit())
            .env("CUDA_COMPUTE_CAP", "90")
    }

    fn found(&self, pattern: &str) -> Vec<PathBuf> {
        glob::glob(&format!("{}/**/{pattern}", self.script.out_dir().display()))
            .unwrap()
            .flatten()
            .collect()
    }

    /// The floor: one nvcc for each of the first `count` files, on all cores.
    fn bare(&self, count: usize) {
        let next = AtomicUsize::new(0);
        let work = || {
            for index in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|&index| index < count)
            {
                let run = self.in_script(Run::bare(toolkit().join("bin/nvcc"))).args([
                    "-c",
                    "-gencode=arch=compute_90,code=sm_90",
                    "-Xcompiler=-fPIC",
                ]);
                run.arg(format!("k/k{index}.cu"))
                    .arg("-o")
                    .arg(self.script.out_dir().join(format!("k{index}.o")))
                    .ok();
            }
        };
        std::thread::scope(|scope| (0..cores()).for_each(|_| drop(scope.spawn(work))));
    }

    /// Seconds, files compiled, and for cuda-link its own peak memory in MiB.
    fn build(&self, tool: &str, needed: usize) -> (f64, usize, f64) {
        let (before, started, mut memory) = (SystemTime::now(), Instant::now(), 0.0);
        match tool {
            "bare nvcc" => self.bare(needed),
            "cuda-link" => {
                let outcome = self
                    .in_script(self.script.run(&["compile", "glob=k/*.cu", "costs"]))
                    .ok();
                memory = outcome.values("VmHWM:")[0]
                    .trim()
                    .trim_end_matches(" kB")
                    .parse::<f64>()
                    .unwrap()
                    / 1024.0;
            }
            peer => drop(
                self.in_script(Run::bare(cache().join("target-peers/debug/peers")))
                    .arg(peer)
                    .arg(self.script.out_dir().join("libkernels.a"))
                    .ok(),
            ),
        }
        let seconds = started.elapsed().as_secs_f64();
        let is_new = |object: &&PathBuf| {
            fs::metadata(object).unwrap().modified().unwrap() > before
                && !text(object).contains("dlink")
        };
        (
            seconds,
            self.found("*.o").iter().filter(is_new).count(),
            memory,
        )
    }

    /// Links the result and runs it, since a tool that misses an edit is wrong and not fast.
    fn is_right(&self, tool: &str) -> bool {
        let calls: String = (0..self.values.len())
            .map(|index| format!("int f{index}(); sum += f{index}();"))
            .collect();
        let expected: usize = self.values.concat().iter().sum();
        let main = write(
            self.script.dir.join("main.c"),
            format!("int main() {{ int sum = 0; {calls} return sum != {expected}; }}"),
        );
        let inputs = self.found(if tool == "bare nvcc" {
            "*.o"
        } else {
            "libkernels.a"
        });
        let link = Run::new("cc")
            .args(["-no-pie", "-o", "main"])
            .arg(main)
            .args(inputs)
            .arg(toolkit().join("lib/libcudart_static.a"))
            .arg("-lstdc++");
        link.cwd(&self.script.dir).ok();
        Run::new(self.script.dir.join("main")).outcome().code == Some(0)
    }
}

fn prepare() {
    project::cargo(&cache().join("target-peers"))
        .args([
            "build",
            "--locked",
            "--manifest-path",
            &format!("{REPOSITORY}/benches/peers/Cargo.toml"),
        ])
        .ok();
    Sources::new(1).build("cuda-link", 1);
}

pub fn run() {
    prepare();
    let mut results = TOOLS.map(|_| CASES.map(|_| (Vec::new(), 0, true)));
    for _ in 0..5 {
        for (tool, results) in TOOLS.iter().zip(&mut results) {
            let mut sources = Sources::new(8);
            for (case, (times, compiled, is_right)) in results.iter_mut().enumerate() {
                match case {
                    1 | 2 => {
                        sources.values[0][case - 1] += 1;
                        sources.save(0, [case == 1, case == 2]);
                    }
                    _ => (0..8).for_each(|index| sources.save(index, [true, true])),
                }
                let (seconds, count, _) = sources.build(tool, [8, 1, 1, 0][case]);
                times.push(seconds);
                (*compiled, *is_right) = (count, *is_right && sources.is_right(tool));
            }
        }
    }
    println!("| | {} |\n|---|---|---|---|---|", CASES.join(" | "));
    for (tool, results) in TOOLS.iter().zip(results) {
        assert!(*tool != "cuda-link" || results.iter().all(|(.., is_right)| *is_right));
        let cells = results.map(|(times, count, is_right)| {
            format!(
                "{:.2} s, {count}{}",
                median(times),
                if is_right { "" } else { ", WRONG" }
            )
        });
        println!("| {tool} | {} |", cells.join(" | "));
    }

    let [floor, linked] = ["bare nvcc", "cuda-link"].map(|tool| Sources::new(80).build(tool, 80));
    println!(
        "\n80 files, once: bare nvcc {:.1} s, cuda-link {:.1} s and {:.1} MiB of its own",
        floor.0, linked.0, linked.2
    );
}

/// What the whole script adds to eight compiles of a fixed length, by a stand-in. Real ones vary by more than that.
pub fn scheduler() {
    let (mut floors, mut times) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        let script = Script::new();
        let stand_in = fixtures::toolkit(script.root.join("usr/local/cuda"), "13.2");
        // The compilers' digests are the cache's cost, and are taken once.
        write(script.package.join("first.cu"), "");
        script.run(&["compile", "file=first.cu", "ptx"]).ok();
        write(stand_in.join("slow"), "1.4");
        let sources: Vec<_> = (0..8)
            .map(|index| write(script.package.join(format!("{index}.cu")), ""))
            .collect();
        let compile = |source: &PathBuf| {
            Run::new(stand_in.join("bin/nvcc"))
                .arg(source)
                .args(["-o", "/dev/null"])
                .ok()
        };
        let started = Instant::now();
        std::thread::scope(|scope| {
            for share in sources.chunks(sources.len().div_ceil(cores())) {
                scope.spawn(|| share.iter().for_each(|source| drop(compile(source))));
            }
        });
        floors.push(started.elapsed().as_secs_f64());
        let run = script
            .run(&["compile", "glob=?.cu", "arch=9.0", "ptx"])
            .env("NUM_JOBS", cores().to_string());
        times.push(run.ok().has("(8 of 8)").took.as_secs_f64());
    }
    let (floor, time) = (median(floors), median(times));
    println!(
        "{time:.2} s against a floor of {floor:.2} s: {:.1}% more",
        100.0 * (time / floor - 1.0)
    );
}
