//! The nvcc that `exec` hands out, against the real one: each command runs without it, through it,
//! and through it again, and all that comes out is compared.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::support::fixtures::activated;
use crate::support::installs::*;
use crate::support::sccache::{Redis, Sccache};
use crate::support::*;

/// As cudaforge, bindgen_cuda, cc and CMake were seen to call nvcc, and some that must fail.
const RECORDED: [&str; 10] = [
    "-gencode=arch=compute_86,code=sm_86 -c -o out/a-1.o --default-stream per-thread -Xcompiler -fPIC src/a.cu",
    "-gencode=arch=compute_86,code=sm_86 --ptx --default-stream per-thread --output-directory out src/a.cu",
    "--gpu-architecture=sm_86 --ptx --output-directory out -Isrc -I$CUDA_HOME/include src/a.cu",
    "-ccbin=c++ -Xcompiler -O3 -m64 -o out/1-a.o -c --device-c src/a.cu",
    "-forward-unknown-to-host-compiler --options-file includes.rsp -O3 -Xcompiler '-Wall -Wextra' \
     '--generate-code=arch=compute_80,code=[sm_80]' -MD -MT out/a.o -MF out/a.o.d -x cu -c $PWD/src/a.cu -o out/a.o",
    "--list-gpu-code",
    "-DBROKEN -MD -MF out/a.d -c src/a.cu -o out/a.o",
    "-c src/gone.cu",
    "-c src/a.cu -o gone/a.o",
    "-arch=sm_1 -c src/a.cu",
];

const SOURCE: &str = r#"#include "a.h"
#ifdef BROKEN
not C++;
#endif
__global__ void fill(const char **name) { int unused; *name = __FILE__; }
"#;

fn generated(seed: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    let choices: [&[&str]; 6] = [
        &["-ptx", "--cubin", "-fatbin"],
        &["src/a.cu", "./src/../src/a.cu", "$PWD/src/a.cu"],
        &["-o out/x", "--output-file=$PWD/out/x -MD", "-odir out", ""],
        &["-arch=sm_90", "-arch sm_80", ""],
        &[
            "-maxrregcount 32",
            "-use_fast_math",
            "-DA='1 2'",
            "-I $PWD/src",
            "",
        ],
        &["-w", "-include src/a.h", "-std=c++20", ""],
    ];
    let mut parts = choices.map(|options| options[rng.usize(..options.len())]);
    rng.shuffle(&mut parts);
    parts.join(" ")
}

/// The status, both streams, and each file that is there afterwards.
type Traces = (Option<i32>, String, String, BTreeMap<String, String>);

fn traces(run: Run, project: &Path) -> Traces {
    let _ = fs::remove_dir_all(project);
    write(project.join("src/a.cu"), SOURCE);
    write(project.join("src/a.h"), "#pragma once");
    write(
        project.join("includes.rsp"),
        format!("-I\"{}/src/../src\"\n", project.display()),
    );
    fs::create_dir(project.join("out")).unwrap();
    let outcome = run.cwd(project).outcome();
    let mut files = BTreeMap::new();
    for path in glob::glob(&format!("{}/**/*", project.display()))
        .unwrap()
        .flatten()
    {
        let contents = match path.extension() {
            _ if path.is_dir() => String::new(),
            // An object has the name of one of nvcc's temporary files among its symbols.
            Some(extension) if extension == "o" => {
                let sections = [
                    "-s",
                    "-j.text",
                    "-j.rodata",
                    "-j.nv_fatbin",
                    "-j__nv_relfatbin",
                ];
                Run::new("objdump").args(sections).arg(&path).ok().stdout
            }
            _ => fs::read(&path).unwrap().escape_ascii().to_string(),
        };
        files.insert(text(path), contents);
    }
    (outcome.code, outcome.stdout, outcome.stderr, files)
}

fn exec(home: &Path, line: &str) -> Run {
    cli(&["exec", "--", "sh", "-c", line], home)
        .envs(activated(&toolkit_alone("13.2")))
        .env("CUDA_COMPUTE_CAP", "80")
        .env("XDG_DATA_HOME", home)
        // So that it does not wait for the compiles of other tests.
        .env("TMPDIR", home)
        .env("CUDA_LINK_CACHE", home.join("cache"))
}

#[test]
fn recorded_and_generated_commands_leave_the_same_traces() {
    let dir = dir();
    let project = dir.join("project");
    let lines = RECORDED
        .map(String::from)
        .into_iter()
        .chain((0..6).map(generated));
    for line in lines {
        let run = |nvcc: &str| traces(exec(&dir, &format!("{nvcc} {line}")), &project);
        let real = run("$(readlink $CUDA_HOME/real-nvcc)");
        for pass in ["first", "second"] {
            assert_eq!(run("nvcc"), real, "the {pass} time: {line}");
        }
    }
    exec(&dir, &format!("{CLI:?} cache"))
        .ok()
        .has("hits    11\n");
}

#[test]
fn sccache_carries_a_result_to_another_home_and_checkout() {
    let dir = dir();
    let redis = Redis::start(&dir);
    let mut seen = Vec::new();
    for name in ["first", "second"] {
        let home = dir.join(name);
        let sccache = Sccache::new(&home, redis.port);
        write(
            home.join("src/a.cu"),
            "#include <cuda_fp16.h>\n#include <cuda/std/tuple>\n__global__ void f() {}",
        );
        let compile = exec(&home, "nvcc -I$CUDA_HOME/include -ptx $PWD/src/a.cu");
        compile.envs(sccache.variables.clone()).ok();
        let hits = sccache.languages_with_hits().len();
        seen.push((hits, read(home.join("a.ptx"))));
    }
    assert_eq!((seen[0].0, seen[1].0), (0, 1));
    assert_eq!(seen[0].1, seen[1].1);
}

#[test]
fn a_long_compile_shows_on_cargo_s_terminal() {
    let dir = dir();
    let cuda = fixtures::toolkit(dir.join("cuda"), "13.2");
    write(cuda.join("lib64/stubs/libcuda.so"), "");
    write(cuda.join("slow"), "7");
    let app = Project::new(&dir, "app", "")
        .main("fn main() {}")
        .in_target(dir.join("target"));
    let script = r#"fn main() { std::process::Command::new("sh").args(["-c", "nvcc -c k.cu; :"]).status().unwrap(); }"#;
    app.file("k.cu", "").file("build.rs", script);
    let (screen, cargo) = (dir.join("screen"), env!("CARGO"));
    let command = format!(
        "{CLI:?} exec -- {cargo:?} build; tmux capture-pane -p >{screen:?}; tmux wait-for -S built"
    );
    Run::new(crate::debian("tmux", "tmux"))
        .args(["-f", "/dev/null", "-S"])
        .arg(dir.join("socket"))
        .args([
            "new-session",
            "-d",
            "-x120",
            &command,
            ";",
            "wait-for",
            "built",
        ])
        .envs(project::cargo_variables(&app.target_dir))
        .env("CUDA_LINK_TOOLKIT", cuda)
        .env("TMPDIR", &*dir)
        .cwd(&app.dir)
        .limit(300)
        .ok();
    let screen = read(screen);
    assert!(
        screen.contains(&format!("Kernels {}: 0 done in ", app.name))
            && screen.contains(", now k.cu\n"),
        "{screen}"
    );
}
