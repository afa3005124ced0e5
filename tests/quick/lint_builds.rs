//! `CUDA_LINK_SKIP` and `DOCS_RS`, on a machine that has nothing installed.

use crate::support::*;

const SCRIPT: &str = r#"let toolkit = cuda_link::Toolkit::find().unwrap();
    assert_eq!((toolkit.version().major, toolkit.library_version("cudnn").unwrap().major), (0, 0));
    cuda_link::Libtorch::find().unwrap();
    cuda_link::Config::new().libtorch(true).cuda_lib("cublas").configure();
    let mut kernels = cuda_link::Kernels::new();
    assert_eq!(kernels.file("k.cu").architectures().unwrap()[0].number(), 86);
    kernels.compile("library");
    kernels.output(cuda_link::Output::Ptx).compile("ptx");"#;

#[test]
fn clippy_passes_and_no_program_can_be_linked() {
    let dir = dir();
    let code = "include!(concat!(env!(\"OUT_DIR\"), \"/ptx.rs\"));\npub fn report() -> String { [K, env!(\"CUDA_LINK_ARCHS\")].concat() }";
    let library = Project::new(&dir, "library", "")
        .script(SCRIPT)
        .library(code);
    library.file("k.cu", "not even C");
    let app = library.dependent();
    let skipped = [("CUDA_LINK_SKIP", "1"), ("CUDA_COMPUTE_CAP", "86")];
    library
        .cargo(&["check"])
        .envs(skipped)
        .ok()
        .lacks("warning");
    app.cargo(&["check"]).envs(skipped).ok().lacks("warning");
    library
        .cargo(&["rustc", "--lib", "--crate-type=staticlib"])
        .envs(skipped)
        .fails()
        .has("CUDA_LINK_SKIP-is-set");
    app.build()
        .envs(skipped)
        .fails()
        .has("CUDA_LINK_SKIP-is-set");
    library
        .cargo(&["test"])
        .envs(skipped)
        .fails()
        .has("CUDA_LINK_SKIP-is-set");
}

#[test]
fn the_errors_for_what_is_not_installed_name_the_variable() {
    let script = Script::new();
    write(script.package.join("k.cu"), "");
    for words in [
        &["compile", "file=k.cu"][..],
        &["configure", "libtorch"],
        &["configure", "cuda_lib=cublas"],
    ] {
        script.run(words).fails().has("CUDA_LINK_SKIP=1");
        let skipped = script.run(words).env("CUDA_LINK_SKIP", "1").ok();
        skipped
            .has("rerun-if-env-changed=CUDA_LINK_SKIP\n")
            .lacks("warning=");
    }
    script
        .run(&["configure"])
        .env("CUDA_LINK_SKIP", "maybe")
        .fails()
        .has("CUDA_LINK_SKIP is \"maybe\"");
}

#[test]
fn under_docs_rs_nothing_is_sought() {
    let script = Script::new();
    fixtures::toolkit(script.root.join("usr/local/cuda"), "13.2");
    for action in ["toolkit", "libtorch"] {
        script
            .run(&[action])
            .env("DOCS_RS", "1")
            .fails()
            .has("was not sought, because DOCS_RS is set");
    }
}
