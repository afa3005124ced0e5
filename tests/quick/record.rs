//! The record that each call leaves in `OUT_DIR`.

use toml_edit::DocumentMut;

use crate::kernels::Bench;
use crate::support::fixtures::*;
use crate::support::*;

fn record(script: &Script) -> Option<DocumentMut> {
    Some(
        std::fs::read_to_string(script.out_dir().join("cuda-link/record.toml"))
            .ok()?
            .parse()
            .unwrap(),
    )
}

#[test]
fn every_call_of_a_run_is_recorded_in_the_documented_keys() {
    let bench = Bench::new("13.2");
    let (script, torch) = (
        &bench.script,
        CUDA.wheel(bench.script.dir.join("a 'b' \\ é")),
    );
    let words = [
        "libtorch+toolkit+compile+configure",
        "file=k/a.cu",
        "arch=9.0+PTX",
        "pin",
        "cuda_lib=cublas",
    ];
    script.run(&words).env("LIBTORCH", &torch).ok();
    let record = record(script).unwrap();
    assert_eq!(
        record["call"][0]["libtorch"]["root"].as_str(),
        torch.to_str()
    );
    let written = record
        .to_string()
        .replace(&text(&*script.dir), "")
        .replace("a 'b' \\ é", "venv");
    crate::doctor::assert_snapshot(
        "record",
        &written
            .replace("'''", "\"")
            .replace(env!("CARGO_PKG_VERSION"), "VERSION"),
    );

    let manual = read(format!("{REPOSITORY}/docs/design/architecture.md"));
    for (key, _) in written.lines().filter_map(|line| line.split_once(" = ")) {
        assert!(
            manual.contains(&format!("`{}`", key.rsplit('.').next().unwrap())),
            "{key} is not documented"
        );
    }
}

#[test]
fn a_record_never_outlives_the_run_that_it_describes() {
    let script = Script::new();
    let root = CUDA.zip(script.dir.join("libtorch"));
    script
        .run(&["libtorch+configure"])
        .env("LIBTORCH", &root)
        .ok();
    script
        .configure(&root)
        .env("CUDA_LINK_GPU", "0")
        .env("CUDA_LINK_RPATH", "origin")
        .ok();
    let calls = &record(&script).unwrap()["call"];
    assert_eq!(calls.as_array_of_tables().unwrap().len(), 1);
    assert_eq!(calls[0]["choices"]["gpu"].as_bool(), Some(false));
    assert_eq!(calls[0]["deployment"]["place"].as_str(), Some("bundle"));

    script
        .run(&["try_configure"])
        .env("LIBTORCH", "/nothing")
        .ok();
    let failed = record(&script).unwrap()["call"][0].to_string();
    assert_eq!(
        failed,
        "call = \"configure\"\nerror = \"libtorch-not-found\"\n"
    );
    script.configure("/nothing").fails();
    assert_eq!(record(&script).unwrap()["call"][0].to_string(), failed);
}
