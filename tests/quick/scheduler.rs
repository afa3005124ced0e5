//! How many compiles run at once, with a stand-in compiler that really takes memory, under a cap.

use crate::kernels::Bench;
use crate::support::*;

/// A package whose files each need that many megabytes, on a machine that has `cap` of them.
fn hungry(needs: &[u32], cap: u32) -> Bench {
    let bench = Bench::new("13.2");
    std::fs::remove_file(bench.script.package.join("k/a.cu")).unwrap();
    edit(&bench, needs, 0);
    let source = format!("{REPOSITORY}/tests/stand-ins/glutton.c");
    Run::new("cc")
        .args(["-Wall", "-Werror", &source, "-o"])
        .arg(bench.cuda.join("glutton"))
        .ok();
    write(bench.cuda.join("cap"), cap.to_string());
    bench
}

fn edit(bench: &Bench, needs: &[u32], round: u32) {
    for (index, need) in needs.iter().enumerate() {
        let code = format!("// {need} MB\nint f{index}(void) {{ return {round}; }}");
        write(bench.script.package.join(format!("k/{index}.cu")), code);
    }
}

fn compile(bench: &Bench, memory: &str) -> Run {
    bench
        .compile(&["arch=9.0"])
        .env("NUM_JOBS", "4")
        .env("CUDA_LINK_MEMORY", memory)
}

/// The most megabytes that were wanted at once, since the last call.
fn peak(bench: &Bench) -> u32 {
    let totals = read(bench.cuda.join("totals"));
    write(bench.cuda.join("totals"), "");
    totals
        .lines()
        .map(|total| total.parse().unwrap())
        .max()
        .unwrap()
}

#[test]
fn unseen_files_run_alone_and_known_ones_fill_the_budget() {
    let bench = hungry(&[100; 4], 300);
    compile(&bench, "300MB")
        .ok()
        .lacks("out of memory")
        .has(" MB (4 of 4)");
    assert_eq!(peak(&bench), 100);
    edit(&bench, &[100; 4], 1);
    compile(&bench, "300MB").ok().lacks("out of memory");
    assert_eq!(peak(&bench), 200);
}

#[test]
fn one_light_file_does_not_vouch_for_the_others() {
    let bench = hungry(&[100; 2], 150);
    write(
        bench.script.package.join("k/api.cu"),
        format!("// 5 MB\n{}", "// The longest file goes first.\n".repeat(9)),
    );
    compile(&bench, "1GB").ok().lacks("out of memory");
    assert_eq!(peak(&bench), 100);
}

#[test]
fn a_file_s_peak_is_remembered_beyond_the_target_folder() {
    let bench = hungry(&[100; 2], 300);
    let build = || {
        compile(&bench, "300MB")
            .env("CUDA_LINK_CACHE", bench.script.dir.join("cache"))
            .ok()
    };
    build();
    std::fs::remove_dir_all(bench.script.out_dir().join("cuda-link")).unwrap();
    edit(&bench, &[100; 2], 1);
    build();
    assert_eq!(peak(&bench), 200);
}

#[test]
fn a_killed_compile_runs_again_alone() {
    let bench = hungry(&[100; 3], 150);
    let outcome = compile(&bench, "64GB")
        .ok()
        .has(".cu ran out of memory, and is compiled again alone");
    outcome.lacks("warning=").has("(3 of 3)");
    assert_eq!(peak(&bench), 200);
}

#[test]
fn a_file_that_does_not_fit_alone_is_an_error_about_memory() {
    let bench = hungry(&[200], 150);
    let outcome = compile(&bench, "1GB")
        .fails()
        .has("ran out of memory twice")
        .has("at 0.2 GB of 1.0 GB");
    outcome
        .has("CUDA_LINK_MEMORY")
        .has("CUDA_LINK_JOBS")
        .has("CUDA_LINK_QUICK");
    assert_eq!(bench.commands().len(), 2);
}

#[test]
fn builds_that_run_at_once_share_the_budget() {
    let (first, second) = (hungry(&[100; 2], 150), hungry(&[100; 2], 150));
    let on_one_machine = |bench| {
        compile(bench, "150MB")
            .env("TMPDIR", &*first.script.dir)
            .env("CUDA_HOME", &first.cuda)
    };
    std::thread::scope(|scope| {
        for run in [&first, &second].map(on_one_machine) {
            scope.spawn(|| run.ok().lacks("out of memory"));
        }
    });
    assert_eq!((first.commands().len(), peak(&first)), (4, 100));
}

#[test]
fn a_long_build_lets_a_waiting_one_in() {
    let (long, short) = (hungry(&[10; 12], 150), hungry(&[10], 150));
    std::thread::scope(|scope| {
        let long_run = compile(&long, "64GB").env("NUM_JOBS", "1");
        let running = scope.spawn(|| long_run.ok());
        while !long.cuda.join("totals").exists() && !running.is_finished() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        compile(&short, "1GB").env("TMPDIR", &*long.script.dir).ok();
        assert!(read(long.cuda.join("totals")).lines().count() < 12);
    });
}

#[test]
fn what_a_dead_or_suspended_build_reserved_holds_nothing_back() {
    let bench = hungry(&[10], 150);
    compile(&bench, "1GB").ok();
    let folder = glob::glob(&format!(
        "{}/cuda-link-memory-*",
        bench.script.dir.display()
    ))
    .unwrap()
    .flatten()
    .next();
    let [dead, suspended] = [1, 2].map(|id| {
        write(
            folder
                .as_ref()
                .unwrap()
                .join(format!("{0}-{0}-1-{id}-0", u64::MAX)),
            "",
        )
    });
    let held = std::fs::File::open(&suspended).unwrap();
    held.lock().unwrap();
    held.set_modified(std::time::UNIX_EPOCH).unwrap();
    edit(&bench, &[10], 1);
    compile(&bench, "1GB").limit(30).ok().lacks("waiting");
    assert!(!dead.exists() && suspended.exists());
}

#[test]
fn jobs_are_capped_by_the_method_and_then_by_the_variable() {
    let bench = hungry(&[10; 3], 150);
    for (round, (variable, expected)) in [("", 10), ("2", 20), ("64", 30)].into_iter().enumerate() {
        edit(&bench, &[10; 3], round as u32);
        compile(&bench, "64GB")
            .arg("jobs=1")
            .env("CUDA_LINK_JOBS", variable)
            .ok();
        assert_eq!(peak(&bench), expected, "{variable}");
    }
    compile(&bench, "1GB")
        .arg("jobs=0")
        .fails()
        .has("0 was given to Kernels::jobs");
    compile(&bench, "1GB")
        .env("CUDA_LINK_JOBS", "0")
        .fails()
        .has("CUDA_LINK_JOBS is \"0\"");
    compile(&bench, "plenty")
        .fails()
        .has("CUDA_LINK_MEMORY is \"plenty\"");
}
