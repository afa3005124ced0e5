//! The linker that `exec` hands out, and the stub for a machine without a driver.

use crate::support::fixtures::*;
use crate::support::*;
use crate::view::Pip;

/// Links `code` as rustc would under cargo.
fn link_program(pip: &Pip, code: &str, flags: &[&str]) -> Run {
    write(pip.script.package.join("main.c"), code);
    pip.exec(&["cc", "main.c"])
        .args(flags)
        .env("CARGO_CRATE_NAME", "app")
}

const CALLS_VERSION: &str = "int version(void); int main(void) { return version() - 1; }";

#[test]
fn a_program_starts_anywhere_and_gets_the_shared_cublas_for_the_static_one() {
    let pip = Pip::new();
    pip.add_library("cu13/lib", "libcublas.so.13");
    let program = pip.script.package.join("a.out");
    for flags in [&["-lcublas"][..], &["-lcublas_static", "-lculibos"]] {
        link_program(&pip, CALLS_VERSION, flags).ok();
        start(&program);
        let rpath = format!(
            "rpath: [{}/lib:{}/lib64]",
            pip.root.display(),
            pip.view().display()
        );
        dynamic_section(&program)
            .has("[libcublas.so.13]")
            .has(rpath);
    }
    link_program(&pip, "int main(void) { return 0; }", &[]).ok();
    dynamic_section(&program).lacks("libcublas");

    write(pip.root.join("lib/libcublas_static.a"), "!<arch>\n");
    link_program(&pip, CALLS_VERSION, &["-lcublas_static"])
        .fails()
        .has("version");
}

#[test]
fn no_folder_is_recorded_in_what_is_to_be_shipped_or_is_not_cargo_s() {
    let pip = Pip::new();
    let program = pip.script.package.join("a.out");
    let linked = |flags| link_program(&pip, "int main(void) { return 0; }", flags);
    let for_bundle = pip
        .script
        .run(&["configure"])
        .env("CUDA_LINK_RPATH", "origin")
        .ok();
    let (name, value) = for_bundle.values("cargo:rustc-env=__CUDA_LINK_RE")[0]
        .split_once('=')
        .unwrap();
    for run in [
        linked(&[]).env("CUDA_LINK_RPATH", "none"),
        linked(&[]).env(&format!("__CUDA_LINK_RE{name}"), value),
        linked(&["-static"]),
        pip.exec(&["cc", "main.c"]),
    ] {
        run.ok();
        dynamic_section(&program).lacks("path: [");
    }
    linked(&["-Wl,-rpath,/mine,--enable-new-dtags"]).ok();
    dynamic_section(&program).has("runpath: [/mine:");
}

#[test]
fn gnu_ld_links_against_a_shared_library_that_calls_the_driver() {
    let pip = Pip::new();
    let code = "int cuInit(int); int version(void) { return cuInit(0); }";
    let stub = pip.view().join("lib64/stubs/libcuda.so");
    let library = shared(pip.script.package.join("libg.so"), code, &[&stub], &[]);
    write(pip.script.root.join("dev/nvidiactl"), "");
    let flags = [&*text(library)];
    assert_eq!(
        link_program(&pip, CALLS_VERSION, &flags)
            .ok()
            .stderr
            .matches("libcuda")
            .count(),
        0
    );
}

#[test]
fn a_real_driver_s_newer_functions_stay_visible_to_the_linker() {
    let pip = Pip::new();
    let driver = shared(
        pip.script.dir.join("driver/libcuda.so.1"),
        &function("cuNewer", 1),
        &[],
        &[],
    );
    let code = "int cuNewer(void); int version(void) { return cuNewer(); }";
    let library = shared(pip.script.package.join("libg.so"), code, &[&driver], &[]);
    link_program(&pip, CALLS_VERSION, &[&text(library)])
        .env("LD_LIBRARY_PATH", driver.parent().unwrap())
        .ok();
}

#[test]
fn without_a_driver_its_calls_fail_cleanly_and_a_real_one_is_never_hidden() {
    let pip = Pip::new();
    let code = "int cuInit(int); int main(void) { return cuInit(0); }";
    link_program(&pip, code, &["-lcuda"]).ok();
    let program = pip.script.package.join("a.out");
    assert_eq!(pip.exec(&["./a.out"]).outcome().code, Some(34));
    Run::bare(&program).fails().has("libcuda.so.1: cannot open");
    pip.exec(&["--print=ci"]).ok().lacks("no-driver");
    pip.exec(&[CLI, "doctor", "a.out"])
        .outcome()
        .lacks("no-driver");

    // As when srun carries the variables to a machine that has a driver.
    let seen = pip.exec(&["env"]).ok();
    shared(
        pip.script.root.join("usr/lib64/libcuda.so.1"),
        &function("cuInit", 0),
        &[],
        &[],
    );
    Run::bare(&program)
        .env("LD_LIBRARY_PATH", seen.values("LD_LIBRARY_PATH=")[0])
        .ok();
    pip.exec(&["env"]).ok().lacks("no-driver");
}
