//! `cargo cuda-link exec` on Windows.

use std::path::PathBuf;

use crate::machine::{Machine, STAND_IN};
use crate::support::fixtures::windows_toolkit;
use crate::support::*;

fn exec(machine: &Machine, words: &[&str]) -> Run {
    let tools = machine.dir.join("tools");
    if !tools.exists() {
        studio::play(&STAND_IN, tools.join("report.exe"));
    }
    let path = format!(
        "{};{}",
        tools.display(),
        variable("SystemRoot").or(variable("SYSTEMROOT")).unwrap() + r"\System32"
    );
    machine
        .on(cli(&["exec"], &machine.dir))
        .args(words)
        .env("PATH", path)
}

fn list(outcome: &Outcome, name: &str) -> Vec<PathBuf> {
    outcome
        .values(&format!("{name}="))
        .into_iter()
        .flat_map(std::env::split_paths)
        .collect()
}

#[test]
fn a_command_gets_the_toolkit_cudnn_and_cl() {
    let machine = Machine::new();
    let (cuda, cudnn) = (&machine.cuda, machine.dir.join("cudnn"));
    write(cudnn.join("bin/cudnn64_9.dll"), images::dll(&[], &[]));
    write(cudnn.join("lib/x64/cudnn.lib"), images::import_library(&[]));
    write(cudnn.join("include/cudnn.h"), "");
    let run = exec(&machine, &["--", "report", "a \"b\" %c% &"])
        .env("CUDNN_PATH", &cudnn)
        .env("LIB", r"C:\mine");
    let seen = run.ok().has("argument: a \"b\" %c% &\n").lacks("warning");
    let toolset = machine.cl.ancestors().nth(4).unwrap();
    let starts = |name, folders: &[PathBuf]| {
        assert!(list(&seen, name).starts_with(folders), "{name} in {seen}")
    };
    starts(
        "PATH",
        &[
            cuda.join("bin"),
            cuda.join("bin/x64"),
            cudnn.join("bin"),
            machine.cl.parent().unwrap().into(),
        ],
    );
    starts(
        "LIB",
        &[
            cuda.join("lib/x64"),
            cuda.join("lib"),
            cudnn.join("lib/x64"),
            toolset.join("lib/x64"),
        ],
    );
    starts(
        "INCLUDE",
        &[
            cuda.join("include"),
            cudnn.join("include"),
            toolset.join("include"),
        ],
    );
    assert_eq!(list(&seen, "LIB").last(), Some(&r"C:\mine".into()));
    assert_eq!(
        (list(&seen, "CUDA_PATH"), seen.values("CUDA_COMPUTE_CAP=")),
        (vec![cuda.clone()], vec!["86"])
    );

    let nested =
        exec(&machine, &["--", CLI, "cuda-link", "exec", "--", "report"]).env("CUDNN_PATH", &cudnn);
    let nested = nested.env("LIB", r"C:\mine").ok();
    assert!(
        ["PATH", "LIB", "INCLUDE"]
            .iter()
            .all(|name| list(&nested, name) == list(&seen, name)),
        "{nested}"
    );
}

#[test]
fn the_installer_s_cuda_path_gives_way() {
    let machine = Machine::new();
    let other = windows_toolkit(machine.dir.join("v12.9"), "12.9", "bin");
    let run = |words| {
        exec(&machine, words)
            .env("CUDA_PATH", &other)
            .env("CUDA_PATH_V12_9", &other)
            .ok()
            .lacks("warning")
    };
    assert_eq!(
        list(&run(&["--", "report"]), "CUDA_PATH"),
        [machine.cuda.as_path()]
    );
    run(&["--print"]).has(format!("$env:CUDA_PATH = '{}'", machine.cuda.display()));
    assert!(run(&["--print", "cargo"]).values("CUDA_PATH = ")[0].ends_with("force = true }"));
}

#[test]
fn a_batch_file_is_found_and_a_status_is_passed_on() {
    let machine = Machine::new();
    assert_eq!(
        exec(&machine, &["--", "report"])
            .env("STATUS", "300")
            .outcome()
            .code,
        Some(300)
    );
    write(
        machine.dir.join(r"tools\build.cmd"),
        "@echo for %CUDA_COMPUTE_CAP%\r\n",
    );
    exec(&machine, &["--", "build"])
        .env("PATHEXT", ".EXE;.CMD")
        .ok()
        .has("for 86");
    assert_eq!(exec(&machine, &["--", "nothing"]).outcome().code, Some(127));
}

#[test]
fn ending_it_ends_the_command_and_all_below() {
    let machine = Machine::new();
    write(machine.package.join("k.cu"), "// hang");
    let mut running = exec(&machine, &["--", "nvcc", "k.cu"]).started();
    machine.await_orphan(true);
    running.kill().and_then(|()| running.wait()).unwrap();
    machine.await_orphan(false);
}
