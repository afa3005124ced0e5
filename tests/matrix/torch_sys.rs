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
        app.build().envs(sccache.for_cargo()).ok().lacks("warning");
        start(&app.program()).has("patch 0");
        let languages = sccache.languages_with_hits();
        languages.iter().any(|language| language != "Rust")
    });
    assert_eq!(hits, [false, true]);
}
