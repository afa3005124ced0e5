//! torch-sys's C++ with the real sccache. torch-sys and libtorch are stand-ins.

use crate::support::fixtures::CUDA;
use crate::support::project::stand_in_tch;
use crate::support::sccache::{Redis, Sccache};
use crate::support::*;

#[test]
fn sccache_carries_the_c_plus_plus_to_another_home_checkout_and_torch() {
    let shared = dir();
    let redis = Redis::start(&shared);
    let hits = [dir(), dir()].map(|machine| {
        CUDA.wheel(machine.join("venv"));
        let tch = stand_in_tch(&machine).replace("tch = {", "tch = { features = ['cxx'],");
        let app = Project::new(&machine, "app", &format!("[dependencies]\n{tch}"))
            .main("fn main() { println!(\"patch {}\", tch::patch_of_headers()); }");
        app.cli(&["init", "--venv", "../venv"]).ok();
        let sccache = Sccache::new(&machine.join("home"), redis.port);
        // Cargo keeps its own home.
        let mut variables = sccache.variables.clone();
        variables.retain(|(name, _)| *name != "HOME");
        let build = app.build().envs(variables.clone());
        build.ok().lacks("warning");
        start(&app.program()).has("patch 0");
        let stats = Run::new(&sccache.program).args(["--show-stats", "--stats-format=json"]);
        let stats = stats.envs(variables).ok().stdout;
        let stats: serde_json::Value = serde_json::from_str(&stats).unwrap();
        let counts = stats["stats"]["cache_hits"]["counts"].as_object().unwrap();
        counts.keys().any(|language| language != "Rust")
    });
    assert_eq!(hits, [false, true]);
}
