//! macOS, linked and inspected, and aarch64 Linux under qemu, each with its real wheel.

use std::path::{Path, PathBuf};

use crate::support::installs::cache;
use crate::support::project::{CONFIGURE, PROBE};
use crate::support::*;
use crate::{debian, from_conda_forge};

pub fn cross() -> PathBuf {
    from_conda_forge("cross", 4)
}

pub fn rust_lld() -> PathBuf {
    cross().join("rust/lib/rustlib/x86_64-unknown-linux-gnu/bin/rust-lld")
}

pub fn project(parent: &Path, name: &str, manifest: &str) -> Project {
    Project::new(parent, name, manifest).in_target(cache().join("target-cross"))
}

/// The variables that make cargo use the Rust that has `target`'s standard library.
pub fn toolchain(target: &str, linker: &Path) -> [(String, PathBuf); 2] {
    let linker_variable = format!(
        "CARGO_TARGET_{}_LINKER",
        target.to_uppercase().replace('-', "_")
    );
    [
        ("RUSTC".to_owned(), cross().join("rust/bin/rustc")),
        (linker_variable, linker.to_owned()),
    ]
}

#[test]
fn a_macos_program_gets_an_rpath_that_reaches_the_real_wheel() {
    let (dir, torch) = (dir(), cross().join("macos/torch"));
    let app = project(&dir, "app", "").script(CONFIGURE).probing();
    let build = app
        .cargo(&["build", "--target", MACOS])
        .envs(toolchain(MACOS, &rust_lld()))
        .env("SDKROOT", cross().join("MacOSX.sdk"));
    build
        .env("LIBTORCH", &torch)
        .ok()
        .lacks("warning")
        .lacks("CUDA");
    let program = app.target_dir.join(MACOS).join("debug").join(&app.name);
    let headers = Run::new(debian("llvm-objdump", "llvm"))
        .args(["--macho", "--private-headers"])
        .arg(&program)
        .ok();
    headers
        .has(format!("path {}/lib ", torch.display()))
        .has("name @rpath/libtorch_cpu.dylib");
    cli(&["doctor", "--tree"], &dir)
        .arg(&program)
        .ok()
        .has(torch.join("lib/libomp.dylib"))
        .lacks("warning[")
        .lacks("CUDA");
}

/// The libraries of libtorch that a file asks for.
fn torch_dylibs(file: &Path) -> Vec<String> {
    let used = Run::new(debian("llvm-objdump", "llvm"))
        .args(["--macho", "--dylibs-used"])
        .arg(file)
        .ok();
    let names = used
        .values("\t")
        .into_iter()
        .filter_map(|line| Some(line.split_once(" (")?.0.to_owned()));
    let mut names =
        Vec::from_iter(names.filter(|name| name.contains("libtorch") || name.contains("libc10")));
    names.sort();
    names
}

#[test]
fn a_macos_library_pins_its_dependents_and_an_extension_undoes_that() {
    let (dir, lib) = (dir(), cross().join("macos/torch/lib"));
    // torch-sys names that library too.
    let script = format!("{CONFIGURE} println!(\"cargo::rustc-link-lib=torch\");");
    let library = project(&dir, "library", "").script(&script).library(PROBE);
    let build = |project: &Project| {
        let run = project
            .cargo(&["build", "--target", MACOS])
            .envs(toolchain(MACOS, &rust_lld()));
        run.env("SDKROOT", cross().join("MacOSX.sdk"))
            .env("LIBTORCH", &lib)
    };
    let names = |folder: &str| {
        ["c10", "torch", "torch_cpu"].map(|name| format!("{folder}/lib{name}.dylib"))
    };
    let (app, built) = (
        library.dependent(),
        library.target_dir.join(MACOS).join("debug"),
    );
    build(&app).ok().lacks("warning");
    assert_eq!(torch_dylibs(&built.join(&app.name)), names(&text(&lib)));
    let doctor = || {
        app.cli(&["doctor", "--target", MACOS])
            .env("LIBTORCH", &lib)
    };
    doctor()
        .arg("--tree")
        .arg(built.join(&app.name))
        .ok()
        .has(lib.join("libomp.dylib"))
        .lacks("warning[");
    doctor().ok().lacks("[build-script]");

    let manifest = format!(
        "[lib]\ncrate-type = [\"cdylib\"]\n[dependencies]\n{}",
        library.dependency("library")
    );
    let code = "#[unsafe(no_mangle)] extern \"C\" fn size() -> usize { library::report().len() }";
    let extension = project(&dir, "extension", &manifest)
        .script(CONFIGURE)
        .library(code);
    build(&extension).ok().lacks("warning");
    assert_eq!(
        torch_dylibs(&built.join(format!("lib{}.dylib", extension.name))),
        names("@rpath")
    );

    // A package that is both undoes the pins for its own dependents, and not for those of a library beside it.
    let both = "[lib]\ncrate-type = [\"cdylib\", \"rlib\"]\n";
    let beside = project(&dir, "beside", both)
        .script(CONFIGURE)
        .library("pub fn report() {}");
    let manifest = format!(
        "[dependencies]\n{}\n{}",
        beside.dependency("beside"),
        library.dependency("library")
    );
    let uses_two = project(&dir, "uses-two", &manifest)
        .main("fn main() { beside::report(); library::report(); }");
    build(&uses_two).ok();
    assert_eq!(
        torch_dylibs(&built.join(&uses_two.name)),
        names(&text(&lib))
    );
    let manifest = format!("{both}[dependencies]\n{}", library.dependency("library"));
    let above = project(&dir, "above", &manifest)
        .script(CONFIGURE)
        .library("pub use library::report;");
    // It learns of the library below from its own lock file, which this writes.
    build(&above).ok();
    let unpinned = above.dependent();
    build(&unpinned).ok();
    let told = unpinned
        .cli(&["doctor", "--target", MACOS])
        .env("LIBTORCH", &lib)
        .fails();
    told.has("cuda_link::configure()");

    library.add_to_manifest("[package.metadata.cuda-link]\npin = false");
    build(&app).ok();
    assert_eq!(torch_dylibs(&built.join(&app.name)), names("@rpath"));
    doctor()
        .fails()
        .has("build with cuda_link::configure() in the build.rs of the program's own package");
}

#[test]
fn aarch64_programs_run_under_qemu() {
    let (dir, torch, zlib) = (
        dir(),
        cross().join("arm/torch"),
        cross().join("arm-zlib/lib"),
    );
    let linker = debian("aarch64-linux-gnu-gcc", "g++-aarch64-linux-gnu");
    let dependent = project(&dir, "library", "")
        .script(CONFIGURE)
        .library(PROBE)
        .dependent();
    for app in [
        project(&dir, "app", "").script(CONFIGURE).probing(),
        dependent,
    ] {
        let build = || {
            app.cargo(&["build", "--target", ARM])
                .envs(toolchain(ARM, &linker))
        };
        build()
            .env("LIBTORCH", &installs::WHEEL.torch)
            .fails()
            .has("is built for x86_64, but the target is aarch64");
        build()
            .env("LIBTORCH_aarch64_unknown_linux_gnu", &torch)
            .ok()
            .lacks("warning");
        let program = app.target_dir.join(ARM).join("debug").join(&app.name);
        Run::bare(debian("qemu-aarch64", "qemu-user"))
            .args([
                "-L",
                "/usr/aarch64-linux-gnu",
                "-E",
                &format!("LD_LIBRARY_PATH={}", zlib.display()),
            ])
            .arg(&program)
            .limit(300)
            .ok()
            .has(torch.join("lib/libtorch_cpu.so"));
        cli(&["doctor", "--sysroot", "/usr/aarch64-linux-gnu"], &dir)
            .arg(&program)
            .env("LD_LIBRARY_PATH", &zlib)
            .ok()
            .lacks("warning[");
    }
}

/// A dependency that compiled C for the host would take these variables for its own.
#[test]
fn the_library_builds_with_the_target_s_compiler_in_plain_cc() {
    let dir = dir();
    let app = Project::new(&dir, "app", "")
        .script(project::CONFIGURE)
        .main("fn main() {}")
        .in_target(dir.join("target"));
    app.cargo(&["check"])
        .env(
            "CC",
            debian("aarch64-linux-gnu-gcc", "g++-aarch64-linux-gnu"),
        )
        .env("CFLAGS", "-march=armv8-a")
        .ok();
}
