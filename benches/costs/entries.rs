//! A hit in a small cache and in a large one. The other entries are filler of the right names.

use std::fs;

use crate::support::installs::WHEEL;
use crate::support::*;
use crate::timed;

pub fn run() {
    let script = Script::new();
    let cache = script.dir.join("cache");
    write(script.package.join("k.cu"), "__global__ void k() {}");
    let hit = || {
        let _ = fs::remove_dir_all(script.out_dir().join("cuda-link"));
        let run = script.run(&["compile", "file=k.cu", "arch=9.0", "costs"]);
        run.env("CUDA_HOME", WHEEL.site.join("nvidia/cu13"))
            .env("CUDA_LINK_CACHE", &cache)
    };
    let peak = |run: Run| {
        run.ok().values("VmHWM:")[0]
            .trim()
            .trim_end_matches(" kB")
            .parse::<f64>()
            .unwrap()
            / 1024.0
    };
    hit().ok();
    println!("| | Time | Peak memory |\n|---|---|---|");
    for count in [100, 100_000] {
        for index in 0..count {
            for kind in ["result", "inputs"] {
                write(
                    cache.join(format!(
                        "cuda-link-v1/{:02x}/{index:062x}.{kind}",
                        index % 256
                    )),
                    "",
                );
            }
        }
        // It counts the files again.
        fs::remove_file(cache.join("cuda-link-v1/stats")).unwrap();
        hit().ok();
        Run::new("sync").ok();
        println!(
            "| A hit among {count} entries | {:.0} ms | {:.1} MiB |",
            1e3 * timed(21, hit),
            peak(hit())
        );
    }
    let trimming = || hit().env("CUDA_LINK_CACHE_SIZE", "800M");
    let started = std::time::Instant::now();
    let memory = peak(trimming());
    println!(
        "| The same, and dropping an eighth of them | {} ms | {memory:.1} MiB |",
        started.elapsed().as_millis()
    );
}
