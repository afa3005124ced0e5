//! `configure()` with the real wheel.

use crate::support::fixtures::{CUDA, activated};
use crate::support::installs::*;
use crate::support::project::{CONFIGURE, PROBE};
use crate::support::*;

#[test]
fn the_tch_example_keeps_its_backend_under_lld_and_bfd() {
    let _alone = crate::test_crates();
    ["lld", "bfd"].into_iter().for_each(check_linker);
}

#[test]
fn another_libtorch_on_the_library_path_is_not_loaded_and_a_second_build_does_nothing() {
    let (_alone, dir) = (crate::test_crates(), dir());
    test_crate("build", "tch-program").ok();
    test_crate("build", "tch-program")
        .arg("-v")
        .ok()
        .lacks("Running");
    let other = CUDA.wheel(dir.join("other"));
    let library_path = format!("{0}/lib:{0}/../nvidia/cu13/lib", other.display());
    let program = real_target().join("debug/tch-program");
    Run::bare(&program)
        .env("LD_LIBRARY_PATH", &library_path)
        .ok()
        .has("sum = 12")
        .has("loaded: true");
    assert_resolves_like_glibc(&program, library_path.as_ref());
}

#[test]
fn without_configure_the_backend_is_dropped_and_doctor_says_so() {
    let dir = dir();
    let control = real_project(&dir, "control", TCH).script("").main(&format!(
        "{TCH_REPORT} fn main() {{ println!(\"{{}}\", report()); }}"
    ));
    control.build().env("LIBTORCH", &WHEEL.torch).ok();
    let lib = WHEEL.torch.join("lib");
    Run::bare(control.program())
        .env("LD_LIBRARY_PATH", &lib)
        .ok()
        .has("loaded: false");
    control
        .cli(&["doctor"])
        .arg(control.program())
        .env("LD_LIBRARY_PATH", &lib)
        .fails()
        .has("error[backend-dropped]")
        .has("does not call cuda_link::configure()");
    assert_resolves_like_glibc(&control.program(), &lib);
}

#[test]
fn the_backend_can_be_left_out_and_link_time_optimisation_keeps_it() {
    let dir = dir();
    let app = real_project(&dir, "library", TCH)
        .script(CONFIGURE)
        .library(TCH_REPORT)
        .dependent();
    app.build()
        .env("LIBTORCH", &WHEEL.torch)
        .env("CUDA_LINK_GPU", "0")
        .ok();
    start(&app.program()).has("sum = 12, CUDA backend loaded: false");

    let dir = crate::support::dir();
    let app = real_project(&dir, "library", "")
        .script(CONFIGURE)
        .library(PROBE)
        .dependent();
    app.add_to_manifest(
        "[profile.release]\nlto = true\ncodegen-units = 1\npanic = \"abort\"\nstrip = true",
    );
    app.cargo(&["build", "--release"])
        .env("LIBTORCH_USE_PYTORCH", "1")
        .envs(activated(&WHEEL.venv))
        .ok();
    start(&app.target_dir.join("release").join(&app.name))
        .has(WHEEL.torch.join("lib/libtorch_cuda.so"));
}

#[test]
fn torchvision_s_operators_are_registered_and_cublas_is_libtorch_s_own() {
    let dir = dir();
    // A view of the wheels with torchvision beside them, which leaves the shared environment as it is.
    link(
        installed("torchvision", 1).join("site/torchvision"),
        dir.join("site/torchvision"),
    );
    link(WHEEL.site.join("nvidia"), dir.join("site/nvidia"));
    link(&WHEEL.torch, dir.join("site/torch"));
    let script = r#"let linked = cuda_link::Config::new().require_gpu(true).keep("torchvision").cuda_lib("cublas").configure();
        cc::Build::new().cpp(true).std("c++20").warnings(false).includes(linked.libtorch().unwrap().include_dirs()).file("op.cpp").compile("op");"#;
    let code = r#"unsafe extern "C" { safe fn has_nms() -> bool; safe fn cublasGetProperty(kind: i32, value: &mut i32) -> i32; }
        pub fn report() -> String { let mut major = 0; cublasGetProperty(0, &mut major); format!("nms {} cublas {major}", has_nms()) }"#;
    let library = real_project(&dir, "library", "[build-dependencies]\ncc = \"1\"")
        .script(script)
        .library(code);
    library.file("op.cpp", "#include <ATen/core/dispatch/Dispatcher.h>\nextern \"C\" bool has_nms() { return c10::Dispatcher::singleton().findSchema({\"torchvision::nms\", \"\"}).has_value(); }");
    library.file(
        "src/bin/own.rs",
        &format!(
            "fn main() {{ println!(\"{{}}\", {}::report()); }}",
            library.name
        ),
    );
    library.add_to_manifest("[package.metadata.cuda-link]\npin = true");
    let app = library.dependent();
    for (project, program) in [
        (&library, real_target().join("debug/own")),
        (&app, app.program()),
    ] {
        project
            .build()
            .env("LIBTORCH", dir.join("site/torch"))
            .ok()
            .lacks("warning");
        start(&program).has("nms true cublas 13");
        assert_healthy(&program);
    }
}
