//! A library calls `configure()`, and a program without a build script starts. libtorch is a stand-in that rustc makes.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::Path;

use crate::support::project::CONFIGURE;
use crate::support::*;

fn shared_library(lib: &Path, name: &str, code: &str) {
    let (source, file) = (
        write(lib.join(format!("{name}.rs")), code),
        format!("{DLL_PREFIX}{name}{DLL_SUFFIX}"),
    );
    let naming = match std::env::consts::OS {
        "windows" => format!("/IMPLIB:{}", lib.join(format!("{name}.lib")).display()),
        "macos" => format!("-Wl,-install_name,@rpath/{file}"),
        _ => format!("-Wl,-soname,{file}"),
    };
    let rustc = Run::new(Path::new(env!("CARGO")).with_file_name("rustc"))
        .args(["--edition=2024", "--crate-type=cdylib"]);
    rustc
        .arg(format!("-Clink-arg={naming}"))
        .arg(source)
        .arg("-o")
        .arg(lib.join(file))
        .ok();
}

#[test]
fn a_dependent_starts_outside_cargo() {
    let dir = dir();
    let torch = dir.join("libtorch");
    fixtures::CPU.headers(&torch);
    shared_library(
        &torch.join("lib"),
        "c10",
        "#[unsafe(no_mangle)] extern \"C\" fn c10_init() {}",
    );
    shared_library(
        &torch.join("lib"),
        "torch_cpu",
        "#[unsafe(no_mangle)] extern \"C\" fn answer() -> i32 { 42 }",
    );
    let report =
        "unsafe extern \"C\" { safe fn answer() -> i32; }\npub fn report() -> i32 { answer() }";
    let app = Project::new(&dir, "library", "")
        .script(CONFIGURE)
        .library(report)
        .dependent();
    app.build()
        .env("LIBTORCH", &torch)
        .ok()
        .lacks("cuda-link: ");
    assert_eq!(start(&app.program()).stdout.trim(), "42");
    cli(&["doctor"], &dir).arg(app.program()).ok();
}
