//! The nvcc that `exec` hands out, with a stand-in behind it.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::support::fixtures::*;
use crate::support::*;

/// A made-up machine with an installer's toolkit, and the variables that `exec` has printed.
struct Wrapped {
    script: Script,
    cuda: PathBuf,
    printed: String,
}

impl Wrapped {
    fn new() -> Wrapped {
        Wrapped::made_by(CLI.into())
    }

    fn made_by(command: PathBuf) -> Wrapped {
        let script = Script::new();
        fs::create_dir(script.dir.join("home")).unwrap();
        let cuda = toolkit(script.dir.join("cuda"), "13.2");
        write(cuda.join("lib64/stubs/libcuda.so"), "");
        write(cuda.join("log"), "");
        write(script.package.join("a.cu"), "int f(void) { return 1; }");
        let mut wrapped = Wrapped {
            script,
            cuda,
            printed: String::new(),
        };
        let print = wrapped.run(command).args(["exec", "--print=ci"]);
        wrapped.printed = print.env("CUDA_LINK_TOOLKIT", &wrapped.cuda).ok().stdout;
        wrapped
    }

    fn run(&self, program: PathBuf) -> Run {
        let mut variables = self.script.variables();
        variables.retain(|(name, _)| !["HOST", "TARGET"].contains(name));
        let printed = self
            .printed
            .lines()
            .map(|line| line.split_once('=').unwrap());
        Run::bare(program)
            .cwd(&self.script.package)
            .envs(variables)
            .envs(printed)
            .limit(60)
    }

    fn nvcc(&self, line: &str) -> Run {
        self.run("nvcc".into()).args(line.split(' '))
    }

    fn compiles(&self) -> usize {
        read(self.cuda.join("log")).lines().count()
    }

    /// Compiles files that need these megabytes, all at once, and returns the most that they held.
    fn peak_of(&self, needs: &[u32], cap: u32, variables: &[(&str, &str)]) -> u32 {
        let source = format!("{REPOSITORY}/tests/stand-ins/glutton.c");
        Run::new("cc")
            .args([&source, "-o"])
            .arg(self.cuda.join("glutton"))
            .ok();
        write(self.cuda.join("cap"), cap.to_string());
        write(self.cuda.join("totals"), "");
        let round = self.compiles();
        std::thread::scope(|scope| {
            for (index, need) in needs.iter().enumerate() {
                let name = format!("{round}-{index}.cu");
                let source = write(self.script.package.join(name), format!("// {need} MB"));
                let run = self.nvcc("-c").arg(source).env("NUM_JOBS", "4");
                scope.spawn(|| run.envs(variables.iter().copied()).ok());
            }
        });
        let totals = read(self.cuda.join("totals"));
        totals
            .lines()
            .map(|total| total.parse().unwrap())
            .max()
            .unwrap()
    }
}

fn wait_until(condition: &dyn Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_repeat_is_a_hit_with_the_same_messages_and_is_counted() {
    let wrapped = Wrapped::new();
    write(wrapped.cuda.join("says"), "a warning\n");
    for output in ["a.o", "b.o"] {
        let seen = wrapped.nvcc("-c a.cu -o").arg(output).ok();
        assert_eq!((&*seen.stdout, &*seen.stderr), ("", "a warning\n"));
    }
    let [first, second] =
        ["a.o", "b.o"].map(|name| fs::read(wrapped.script.package.join(name)).unwrap());
    assert_eq!((first, wrapped.compiles()), (second, 1));
    wrapped
        .run(CLI.into())
        .arg("cache")
        .ok()
        .has("hits    1\nmisses  1");
}

#[test]
fn what_is_not_understood_reaches_nvcc_word_for_word() {
    let wrapped = Wrapped::new();
    wrapped.nvcc("--version").ok().has("release 13.2");
    for line in [
        "-c a.cu --future -o a.o",
        "-Xcompiler=-v -c a.cu -o a.o",
        "--lib a.cu -o a.o",
    ] {
        write(wrapped.cuda.join("log"), "");
        for _ in 0..2 {
            wrapped.nvcc(line).ok();
        }
        assert_eq!(
            read(wrapped.cuda.join("log")),
            format!("{line} []\n").repeat(2)
        );
    }
}

#[test]
fn a_cache_that_is_damaged_full_or_blocked_only_costs_a_compile() {
    let wrapped = Wrapped::new();
    let compile = || wrapped.nvcc("-c a.cu -o a.o");
    let object = || fs::read(wrapped.script.package.join("a.o")).unwrap();
    compile().ok();
    let right = object();
    let cache = wrapped.script.dir.join("home/.cache/cuda-link/kernels");
    for file in glob::glob(&format!("{}/*/*/*", cache.display())).unwrap() {
        write(file.unwrap(), "damaged");
    }
    let blocked = write(wrapped.script.dir.join("a file"), "");
    for run in [
        compile().env("CUDA_LINK_CACHE_SIZE", "1KB"),
        compile().env("CUDA_LINK_CACHE", &blocked),
        compile(),
    ] {
        let before = wrapped.compiles();
        write(wrapped.script.package.join("a.o"), "old");
        assert_eq!(run.ok().stderr, "");
        assert_eq!((object(), wrapped.compiles()), (right.clone(), before + 1));
    }
    compile()
        .env("CUDA_LINK_MEMORY", "lots")
        .fails()
        .has("CUDA_LINK_MEMORY");
}

#[test]
fn a_status_or_a_signal_comes_back_as_it_is() {
    let wrapped = Wrapped::new();
    for (ending, status) in [
        ("exit 7", "7\n"),
        ("kill -TERM $$", "143\n"),
        ("kill -SEGV $$", "139\n"),
    ] {
        write(wrapped.cuda.join("hang"), format!("echo said; {ending}"));
        let shell = wrapped
            .run("/bin/sh".into())
            .args(["-c", "nvcc -c a.cu; echo $?"]);
        assert_eq!(shell.ok().stdout, format!("said\n{status}"));
    }
}

#[test]
fn ending_the_wrapper_ends_the_compiler() {
    let wrapped = Wrapped::new();
    let id_file = wrapped.script.package.join("id");
    write(wrapped.cuda.join("hang"), "echo $$ >id; exec sleep 600");
    let mut child = wrapped.nvcc("-c a.cu").started();
    wait_until(&|| fs::read_to_string(&id_file).is_ok_and(|id| id.ends_with('\n')));
    child.kill().unwrap();
    child.wait().unwrap();
    let command_line = format!("/proc/{}/cmdline", read(&id_file).trim());
    wait_until(&|| fs::read(&command_line).unwrap_or_default().is_empty());
}

#[test]
fn separate_processes_share_one_budget_of_memory_and_jobs() {
    let wrapped = Wrapped::new();
    let peak = |variables: &[(&str, &str)]| wrapped.peak_of(&[50; 3], 1000, variables);
    assert_eq!(peak(&[("CUDA_LINK_MEMORY", "60MB")]), 50);
    let plenty = ("CUDA_LINK_MEMORY", "100GB");
    assert_eq!(peak(&[plenty, ("CUDA_LINK_JOBS", "1")]), 50);
    assert_eq!(peak(&[plenty, ("NUM_JOBS", "1")]), 50);
}

#[test]
fn earlier_compiles_say_how_many_new_ones_fit() {
    let wrapped = Wrapped::new();
    // This is too little for two sources of which nothing is known.
    let budget = [("CUDA_LINK_MEMORY", "2GB")];
    wrapped.peak_of(&[10; 4], 1000, &budget);
    // Each waits until the other has started.
    let meet = ": >started.$$; until set -- started.* && [ $# = 2 ]; do sleep 0.1; done; exit 3";
    write(wrapped.cuda.join("hang"), meet);
    std::thread::scope(|scope| {
        for name in ["b.cu", "c.cu"] {
            let source = write(wrapped.script.package.join(name), "");
            let run = wrapped.nvcc("-c").arg(source).envs(budget);
            scope.spawn(|| assert_eq!(run.outcome().code, Some(3)));
        }
    });
}

#[test]
fn a_build_gets_ahead_while_another_has_every_core() {
    let wrapped = Wrapped::new();
    let cores = std::thread::available_parallelism().unwrap().get();
    write(
        wrapped.cuda.join("hang"),
        "case $* in *long*) : >started.$$; exec sleep 600 ;; esac",
    );
    let plenty = ("CUDA_LINK_MEMORY", "1000GB");
    let others = Vec::from_iter((0..cores).map(|index| {
        let source = write(wrapped.script.package.join(format!("long{index}.cu")), "");
        let run = wrapped
            .nvcc("-c")
            .arg(source)
            .envs([plenty, ("NUM_JOBS", "")]);
        run.started()
    }));
    let started = format!("{}/started.*", wrapped.script.package.display());
    wait_until(&|| glob::glob(&started).unwrap().count() == cores);
    let outcome = wrapped
        .nvcc("-c a.cu")
        .envs([plenty, ("NUM_JOBS", "1")])
        .outcome();
    for mut other in others {
        other.kill().unwrap();
        other.wait().unwrap();
    }
    assert!(
        outcome.code == Some(0) && outcome.took > Duration::from_secs(5),
        "{outcome}"
    );
}

#[test]
fn a_compile_that_is_killed_for_memory_gets_a_second_try() {
    let wrapped = Wrapped::new();
    write(
        wrapped.cuda.join("hang"),
        "[ -e tried ] || { : >tried; kill -KILL $$; }",
    );
    assert_eq!(wrapped.nvcc("-c a.cu").ok().stderr, "");
    assert!(wrapped.script.package.join("a.o").is_file() && wrapped.compiles() == 2);
}

#[test]
fn without_the_command_the_real_tools_run_and_without_the_toolkit_init_is_named() {
    let dir = dir();
    let command = dir.join("it's cargo-cuda-link");
    Run::new("cp").arg(CLI).arg(&command).ok();
    let wrapped = Wrapped::made_by(command.clone());
    fs::remove_file(command).unwrap();
    write(
        wrapped.script.package.join("a.cu"),
        "int main(void) { return 0; }",
    );
    wrapped.nvcc("-c a.cu -o a.o").ok();
    assert_eq!(read(wrapped.cuda.join("log")), "-c a.cu -o a.o []\n");
    wrapped.run("cc".into()).arg("a.o").ok();
    start(&wrapped.script.package.join("a.out"));

    fs::remove_dir_all(&wrapped.cuda).unwrap();
    wrapped
        .nvcc("--version")
        .fails()
        .has("cargo cuda-link init");
}

#[test]
fn cmake_does_not_ignore_an_architecture_that_is_set_after_init() {
    let wrapped = Wrapped::new();
    let from_cmake = || wrapped.nvcc("-forward-unknown-to-host-compiler -c a.cu");
    from_cmake().ok();
    from_cmake().env("CUDA_COMPUTE_CAP", "8.0").ok();
    from_cmake()
        .env("CUDA_COMPUTE_CAP", "90")
        .fails()
        .has("CMake was set up for 80-real");
    from_cmake()
        .env("CUDAARCHS", "90")
        .fails()
        .has("cargo cuda-link init");
    wrapped.nvcc("-c a.cu").env("CUDA_COMPUTE_CAP", "90").ok();
}
