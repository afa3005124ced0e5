//! Every way of depending on tch, and the manifest's choices. tch and torch-sys are stand-ins here.

use std::path::Path;

use crate::support::fixtures::*;
use crate::support::project::{CONFIGURE, stand_in_tch};
use crate::support::*;

const MAPS: &str = "std::fs::read_to_string(\"/proc/self/maps\").unwrap()";

fn calling(krate: &str) -> String {
    format!("fn main() {{ println!(\"threads {{}} {{}}\", {krate}::get_num_threads(), {MAPS}); }}")
}

fn app(dir: &Path, manifest: &str, krate: &str) -> Project {
    Project::new(dir, "app", manifest)
        .script(CONFIGURE)
        .main(&calling(krate))
}

/// The line for tch with more in its braces.
fn with(line: &str, more: &str) -> String {
    line.replace(" }", &format!(", {more} }}"))
}

#[test]
fn renamed_inherited_indirect_and_torch_sys_alone() {
    for way in ["renamed", "inherited", "indirect", "torch-sys"] {
        let dir = dir();
        let tch = stand_in_tch(&dir);
        let wrapper = Project::new(&dir, "wrapper", &format!("[dependencies]\n{tch}"))
            .library("pub use tch::*;");
        let manifest = match way {
            "renamed" => format!(
                "[dependencies]\n{}",
                with(&tch, "package = \"tch\"").replacen("tch", "torch", 1)
            ),
            "inherited" => format!(
                "[dependencies]\ntorch.workspace = true\n[workspace.dependencies]\n{}",
                with(&tch, "package = \"tch\"").replacen("tch", "torch", 1)
            ),
            "indirect" => format!("[dependencies]\n{}", wrapper.dependency("torch")),
            _ => "[dependencies]\ntorch = { package = \"torch-sys\", path = \"../torch-sys\" }"
                .to_owned(),
        };
        let app = app(&dir, &manifest, "torch");
        // The version's message shows that tch was seen, and not only the variable.
        let built = app
            .build()
            .env(
                "LIBTORCH",
                Torch {
                    version: "2.10.0",
                    ..CUDA
                }
                .zip(dir.join("old")),
            )
            .outcome();
        built
            .has("tch 0.27 needs torch 2.15.0, not 2.10.0")
            .has("or use tch 0.23");
        app.build()
            .env("LIBTORCH", CUDA.zip(dir.join("libtorch")))
            .ok()
            .lacks("warning");
        start(&app.program()).has("libtorch_cuda.so");
    }
}

#[test]
fn an_optional_tch_is_linked_only_with_its_feature() {
    let dir = dir();
    let manifest = format!(
        "[dependencies]\n{}\n[features]\nml = [\"dep:tch\"]",
        with(&stand_in_tch(&dir), "optional = true")
    );
    let code = format!(
        "fn main() {{ println!(\"gpu {{}} version {{:?}} {{}}\", cfg!(cuda_link = \"gpu\"), env!(\"CUDA_LINK_TORCH_VERSION\"), {MAPS}); }}"
    );
    let (app, root) = (
        Project::new(&dir, "app", &manifest)
            .script(CONFIGURE)
            .main(&code),
        CUDA.zip(dir.join("libtorch")),
    );
    app.build().env("LIBTORCH", &root).ok().lacks("warning");
    start(&app.program())
        .has("gpu false version \"\"")
        .lacks("libtorch");
    app.cargo(&["build", "--features=ml"])
        .env("LIBTORCH", &root)
        .ok()
        .lacks("warning");
    start(&app.program())
        .has("gpu true version \"2.15.0\"")
        .has("libtorch_cuda.so");
}

#[test]
fn a_dev_dependency_reaches_the_tests_and_not_the_program() {
    let dir = dir();
    let test = format!(
        "#[test] fn loads() {{ tch::get_num_threads(); assert!({MAPS}.contains(\"libtorch_cuda.so\")); }}"
    );
    let app = Project::new(
        &dir,
        "app",
        &format!("[dev-dependencies]\n{}", stand_in_tch(&dir)),
    )
    .script(CONFIGURE)
    .main(&format!("fn main() {{}}\n{test}"));
    app.build().ok().lacks("warning");
    app.file("tests/also.rs", &test);
    let tested = app
        .cargo(&["test"])
        .env("LIBTORCH", CUDA.zip(dir.join("libtorch")))
        .ok();
    let unit_tests = tested
        .stderr
        .split("src/main.rs (")
        .nth(1)
        .unwrap()
        .split(')')
        .next()
        .unwrap();
    start(unit_tests.as_ref()).has("1 passed");
    dynamic_section(&app.program()).lacks("[libtorch");
}

#[test]
fn a_download_gets_an_rpath_only_through_a_direct_torch_sys() {
    let dir = dir();
    let download = CUDA.zip(dir.join("download/libtorch"));
    let app = app(
        &dir,
        &format!(
            "[dependencies]\n{}",
            with(&stand_in_tch(&dir), "features = [\"download-libtorch\"]")
        ),
        "tch",
    );
    let run = |command| {
        app.cargo(&[command])
            .env("STAND_IN_DOWNLOAD", &download)
            .env("TORCH_CUDA_VERSION", "cu128")
            .ok()
    };
    run("run")
        .has("add torch-sys to [dependencies]")
        .has("out/libtorch/libtorch/lib/libtorch_cuda.so");
    app.add_to_manifest("[dependencies.torch-sys]\npath = \"../torch-sys\"");
    run("build").lacks("warning");
    start(&app.program()).has("out/libtorch/libtorch/lib/libtorch_cuda.so");
}

#[test]
fn doc_only_needs_no_libtorch() {
    let dir = dir();
    let manifest = format!(
        "[dependencies]\n{}",
        with(&stand_in_tch(&dir), "features = [\"doc-only\"]")
    );
    let library = Project::new(&dir, "library", &manifest)
        .script(CONFIGURE)
        .library("");
    library.cargo(&["check"]).ok().lacks("warning");
    library
        .cargo(&["check"])
        .env("DOCS_RS", "1")
        .ok()
        .lacks("warning");
}

#[test]
fn a_static_libtorch_links_with_and_without_tch() {
    let dir = dir();
    let lib = dir.join("libtorch/lib");
    for (name, symbol) in [
        ("torch_cpu", "_ZN2at15get_num_threadsEv"),
        ("torch", "torch"),
        ("c10", "c10"),
    ] {
        let source = write(lib.join("source.c"), function(symbol, 5));
        Run::new("cc")
            .args(["-c", "-fPIC"])
            .arg(source)
            .cwd(&lib)
            .ok();
        Run::new("ar")
            .args(["rc", &format!("lib{name}.a"), "source.o"])
            .cwd(&lib)
            .ok();
    }
    let with_tch = app(
        &dir,
        &format!("[dependencies]\n{}", stand_in_tch(&dir)),
        "tch",
    );
    for app in [
        with_tch,
        Project::new(&dir, "alone", "").script(CONFIGURE).probing(),
    ] {
        app.build()
            .env("LIBTORCH", dir.join("libtorch"))
            .env("LIBTORCH_STATIC", "1")
            .env("CXXSTDLIB", "")
            .ok()
            .lacks("warning");
        start(&app.program()).has("threads 5").lacks("libtorch_cpu");
    }
}

#[test]
fn the_manifest_s_keys_are_read_and_a_wrong_one_gets_a_suggestion() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("venv"));
    let keys =
        "[package.metadata.cuda-link]\ngpu = false\nrunpath = true\ncuda_libs = [\"cublas\"]";
    let code = format!(
        "unsafe extern \"C\" {{ safe fn cublasGetVersion() -> i32; }}\n{}",
        calling("tch").replace("{ println", "{ assert_eq!(cublasGetVersion(), 13); println")
    );
    let app = app(
        &dir,
        &format!("{keys}\n[dependencies]\n{}", stand_in_tch(&dir)),
        "tch",
    )
    .main(&code);
    app.build().env("LIBTORCH", &torch).ok().lacks("warning");
    dynamic_section(&app.program()).has("(RUNPATH)");
    start(&app.program())
        .has("libcublas.so.13")
        .lacks("libtorch_cuda.so");
    app.cli(&["doctor"])
        .arg(app.program())
        .env("LIBTORCH", &torch)
        .ok()
        .lacks("warning[");

    app.file(
        "Cargo.toml",
        &read(app.dir.join("Cargo.toml"))
            .replace("runpath = true", "require-gup = true\nrpath = 3"),
    );
    app.build()
        .env("LIBTORCH", &torch)
        .fails()
        .has("did you mean `require-gpu`?")
        .has("`rpath` is 3")
        .has("absolute, origin, wheel or none");
}

#[test]
fn without_an_answer_from_cargo_metadata_the_manifest_s_keys_still_hold() {
    let script = Script::new();
    write(
        script.package.join("Cargo.toml"),
        "[package.metadata.cuda-link]\ngpu = false",
    );
    write(script.package.join("src/lib.rs"), "");
    let root = CUDA.zip(script.dir.join("libtorch"));
    let configure = |body| {
        let cargo = shell_script(script.dir.join("cargo"), body);
        script
            .configure(&root)
            .env("CARGO", cargo)
            .env("CUDA_LINK_TIMEOUT", "1")
            .limit(10)
    };
    for body in ["exit 1", "echo nonsense"] {
        configure(body)
            .ok()
            .has("dylib=cuda_link_")
            .lacks("warning")
            .lacks("libtorch_cuda.so\ncargo::rustc-link-arg");
    }
    configure("exec sleep 30").fails().has("[no-answer]");
}
