//! gold, mold and zig.

use crate::support::extensions::*;
use crate::support::installs::*;
use crate::support::project::CONFIGURE;
use crate::support::*;
use crate::with_python_tools;

fn with_zig(project: &Project) -> Run {
    let zig = installed("python", 2).join("tools/bin/python");
    let run = project
        .cargo(&["zigbuild", "--target", &host()])
        .env("PATH", with_python_tools());
    run.env("CARGO_ZIGBUILD_PYTHON_PATH", zig)
        .env("XDG_CACHE_HOME", cache().join("zig"))
}

fn with_zig_and_gcc(project: &Project) -> Run {
    with_zig(project).env("CXX_x86_64_unknown_linux_gnu", "g++")
}

#[test]
fn the_tch_example_keeps_its_backend_under_gold_and_mold() {
    ["gold", "mold"].into_iter().for_each(check_linker);
}

#[test]
fn shared_libraries_get_no_second_libtorch_under_gold_and_mold() {
    for linker in ["gold", "mold"] {
        check_pins(&with_linker(linker));
        check_wheel(&with_linker(linker), true);
    }
}

#[test]
#[ignore = "builds zig's runtimes: `.ci/run --all` runs it"]
fn shared_libraries_get_no_second_libtorch_under_zig() {
    check_pins_by_package(&with_zig);
    check_wheel(&with_zig_and_gcc, false);
}

#[test]
#[ignore = "builds zig's runtimes: `.ci/run --all` runs it"]
fn zig_links_the_real_libtorch_with_and_without_its_backend() {
    let dir = dir();
    let app = real_project(&dir, "app", "").script(CONFIGURE).probing();
    let program = real_target().join(host()).join("debug").join(&app.name);
    with_zig(&app)
        .env("LIBTORCH", &WHEEL.torch)
        .ok()
        .lacks("warning");
    start(&program).has("libtorch_cuda.so");
    assert_healthy(&program);
    with_zig(&app)
        .env("LIBTORCH", &WHEEL.torch)
        .env("CUDA_LINK_GPU", "0")
        .ok();
    start(&program).lacks("libtorch_cuda.so");

    let with_tch = Project::new(
        &dir,
        "with_tch",
        &format!("[dependencies]\n{}", project::stand_in_tch(&dir)),
    );
    let with_tch = with_tch.script(CONFIGURE).probing();
    with_zig(&with_tch)
        .env("LIBTORCH", &WHEEL.torch)
        .fails()
        .has("export CXX_x86_64_unknown_linux_gnu=g++");
}
