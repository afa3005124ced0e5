//! conda-forge's libtorch and toolkit, and CUDA 12's wheels.

use std::path::{Path, PathBuf};

use crate::support::fixtures::activated;
use crate::support::installs::*;
use crate::support::project::{CONFIGURE, PROBE};
use crate::support::*;
use crate::{debian, from_conda_forge, kernel_example};

fn conda() -> PathBuf {
    from_conda_forge("conda", 10).join("env")
}

/// Runs cargo after conda's own activation.
fn activated_cargo(project: &Project, prefix: &Path) -> Run {
    let run = Run::new("micromamba")
        .args(["run", "-p"])
        .arg(prefix)
        .args([env!("CARGO"), "build"]);
    run.envs(project::cargo_variables(&project.target_dir))
        .cwd(&project.dir)
        .env("TORCH_CUDA_ARCH_LIST", "9.0")
}

#[test]
fn a_dependent_that_links_cxx_itself_gets_conda_s_libstdcxx_under_every_linker() {
    let (conda, dir) = (conda(), dir());
    let library = real_project(&dir, "library", "")
        .script(CONFIGURE)
        .library(PROBE);
    let app = library.dependent().main("unsafe extern \"C\" { safe fn length() -> i32; }\nfn main() { println!(\"length {} {}\", length(), library::report()); }");
    app.add_to_manifest("[build-dependencies]\ncc = \"1\"")
        .file(
            "build.rs",
            "fn main() { cc::Build::new().cpp(true).file(\"own.cpp\").compile(\"own\"); }",
        );
    app.file("own.cpp", "#include <sstream>\nextern \"C\" int length() { std::ostringstream out; out << 1234; return out.str().size(); }");
    for linker in ["lld", "bfd", "gold", "mold"] {
        app.link_with(linker)
            .env("LIBTORCH", &conda)
            .ok()
            .lacks("cuda-link: ");
        start(&app.program())
            .has("length 4")
            .has(conda.join("lib/libtorch_cuda.so"))
            .has(conda.join("lib/libstdc++.so.6"));
        assert_healthy(&app.program());
    }
    assert_resolves_like_glibc(&app.program(), "".as_ref());
}

#[test]
#[ignore = "builds torch-sys again: `.ci/run --all` runs it"]
fn tch_0_23_runs_on_conda_s_libtorch() {
    let (conda, dir) = (conda(), dir());
    let manifest = "[dependencies]\ntch = \"0.23\"";
    let library = real_project(&dir, "library", manifest)
        .script(CONFIGURE)
        .library(TCH_REPORT);
    let program = real_project(&dir, "program", manifest)
        .script(CONFIGURE)
        .main(&format!(
            "{TCH_REPORT} fn main() {{ println!(\"{{}}\", report()); }}"
        ));
    for app in [library.dependent(), program] {
        app.build().env("LIBTORCH", &conda).ok().lacks("warning");
        start(&app.program()).has("sum = 12, CUDA backend loaded: true");
        assert_resolves_like_glibc(&app.program(), "".as_ref());
    }
}

#[test]
fn a_kernel_builds_with_conda_activated_on_path_or_named() {
    let (conda, dir) = (conda(), dir());
    let app = kernel_example(real_project(&dir, "app", ""));
    let build = || app.build().env("TORCH_CUDA_ARCH_LIST", "9.0");
    let on_path = build().env(
        "PATH",
        format!("{}/bin:{}", conda.display(), variable("PATH").unwrap()),
    );
    for run in [
        activated_cargo(&app, &conda),
        on_path,
        build().env("CUDA_PATH", conda.join("targets/x86_64-linux")),
    ] {
        run.ok().lacks("warning");
        start(&app.program()).has("compiled for sm_90");
        assert_healthy(&app.program());
    }
}

#[test]
fn a_toolkit_is_found_through_its_pc_files() {
    let (conda, script) = (conda(), Script::new());
    link(
        debian("pkg-config", "pkg-config"),
        script.bin.join("pkg-config"),
    );
    script
        .run(&["toolkit"])
        .env("PKG_CONFIG_PATH", conda.join("lib/pkgconfig"))
        .ok()
        .has("via: pkg-config")
        .has("version: 12.9")
        .has(conda.join("bin/nvcc"));
}

#[test]
fn a_real_cpu_libtorch_is_quiet_and_cuda_12_s_wheels_serve_for_linking() {
    let (small, dir) = (from_conda_forge("small", 3), dir());
    let app = real_project(&dir, "app", "").script(CONFIGURE).probing();
    app.build()
        .env("LIBTORCH", small.join("cpu"))
        .ok()
        .lacks("warning");
    start(&app.program())
        .has("libtorch_cpu.so")
        .lacks("cuda.so");
    app.cli(&["doctor"])
        .env("LIBTORCH", small.join("cpu"))
        .ok()
        .lacks("warning[");
    app.cli(&["bundle", "--out", "../out"])
        .env("LIBTORCH", small.join("cpu"))
        .ok();
    start(&dir.join("out").join(&app.name))
        .has("out/lib/libstdc++.so.6")
        .lacks(&small);
    assert!(
        glob::glob(&format!("{}/out/licenses/libtorch-2.10.0*", dir.display()))
            .unwrap()
            .next()
            .is_some()
    );

    let main = "unsafe extern \"C\" { safe fn cudaGetErrorName(code: i32) -> *const u8; }\nfn main() { assert!(!cudaGetErrorName(0).is_null()); }";
    let app = real_project(&dir, "cu12", "")
        .script("cuda_link::Config::new().cuda_lib(\"cudart\").configure();")
        .main(main);
    app.build()
        .envs(activated(&small.join("cu12")))
        .ok()
        .lacks("warning");
    dynamic_section(&app.program()).has("[libcudart.so.12]");
    start(&app.program());
}
