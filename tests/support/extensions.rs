//! Programs and shared libraries from the same packages, really linked against a stand-in libtorch, and loaded.

use std::path::{Path, PathBuf};

use super::fixtures::{CPU, CUDA, SITE, Torch};
use super::project::{CONFIGURE, PROBE, linker_flag, stand_in_tch};
use super::{Outcome, Project, Run, assert_healthy, dir, dynamic_section, host, start, write};

const EXPORT: &str =
    "#[unsafe(no_mangle)] pub extern \"C\" fn show() { println!(\"{}\", report()); }";
const BOTH: &str = "[lib]\ncrate-type = [\"cdylib\", \"rlib\"]";

/// Builds a project for the host's own triple, named as the target.
pub type Build<'a> = &'a dyn Fn(&Project) -> Run;

pub fn with_linker(linker: &str) -> impl Fn(&Project) -> Run {
    let flag = linker_flag(linker).unwrap_or_default();
    move |project| {
        project
            .build()
            .args(["--target", &host()])
            .env("RUSTFLAGS", &flag)
    }
}

fn built(project: &Project, file: &str) -> PathBuf {
    project.target_dir.join(host()).join("debug").join(file)
}

fn program(project: &Project) -> PathBuf {
    built(project, &project.name)
}

fn cdylib(project: &Project) -> PathBuf {
    built(project, &format!("lib{}.so", project.name))
}

/// Loads each file in turn as Python would, and calls the last one's `show`.
fn load(dir: &Path, files: &[&Path]) -> Outcome {
    let code = "#include <dlfcn.h>\n#include <stdio.h>\nint main(int n, char **a) { void *last = 0; \
        for (int i = 1; i < n; i++) if (!(last = dlopen(a[i], RTLD_NOW))) return puts(dlerror()), 1; \
        ((void (*)(void))dlsym(last, \"show\"))(); }";
    Run::new("cc")
        .arg(write(dir.join("host.c"), code))
        .args(["-ldl", "-o"])
        .arg(dir.join("host"))
        .ok();
    Run::bare(dir.join("host")).args(files).outcome()
}

/// A library's dependents start, and no cdylib brings a second libtorch into a process.
pub fn check_pins(build: Build<'_>) {
    let dir = dir();
    let (torch, other) = (
        CUDA.wheel(dir.join("build")),
        Torch {
            threads: 99,
            ..CUDA
        }
        .wheel(dir.join("other")),
    );
    let build = |project: &Project| {
        build(project)
            .env("LIBTORCH", &torch)
            .ok()
            .lacks("cuda-link: ")
    };
    // The second call pins a library that the first does not.
    let calls = format!("{CONFIGURE} cuda_link::Config::new().cuda_lib(\"cudart\").configure();");
    let both = Project::new(&dir, "both", BOTH)
        .script(&calls)
        .library(&format!("{PROBE}{EXPORT}"));
    let through = format!(
        "[lib]\ncrate-type = [\"cdylib\"]\n[dependencies]\n{}",
        both.dependency("library")
    );
    let through = Project::new(&dir, "through", &through).library("pub use library::show;");
    let app = both.dependent();

    build(&app);
    start(&program(&app))
        .has("threads 7")
        .has(torch.join("lib/libtorch_cuda.so"));
    Run::bare(program(&app))
        .env("LD_LIBRARY_PATH", other.join("lib"))
        .ok()
        .has("threads 7")
        .lacks(dir.join("other"));
    assert_healthy(&program(&app));
    build(&through);
    build(&both);
    load(&dir, &[&cdylib(&both)])
        .has("threads 7")
        .has("libtorch_cuda.so");

    let backend = other.join("lib/libtorch_cuda.so");
    for is_gone in [false, true] {
        if is_gone {
            std::fs::remove_dir_all(dir.join("build")).unwrap();
        }
        for library in [&both, &through] {
            load(&dir, &[&backend, &cdylib(library)])
                .has("threads 99")
                .lacks(dir.join("build"));
        }
    }
}

/// What [`check_pins`] shows, for a linker that has to choose between programs and shared libraries.
pub fn check_pins_by_package(build: Build<'_>) {
    let dir = dir();
    let (torch, other) = (
        CUDA.wheel(dir.join("build")),
        Torch {
            threads: 99,
            ..CUDA
        }
        .wheel(dir.join("other")),
    );
    let app = Project::new(&dir, "library", "")
        .script(CONFIGURE)
        .library(PROBE)
        .dependent();
    let both = Project::new(&dir, "both", BOTH)
        .script(CONFIGURE)
        .library(&format!("{PROBE}{EXPORT}"));
    for project in [&app, &both] {
        build(project)
            .env("LIBTORCH", &torch)
            .ok()
            .lacks("cuda-link: ");
    }
    start(&program(&app))
        .has("threads 7")
        .has("libtorch_cuda.so");
    load(&dir, &[&cdylib(&both)])
        .has("threads 7")
        .has("libtorch_cuda.so");
    load(&dir, &[&other.join("lib/libtorch_cuda.so"), &cdylib(&both)])
        .has("threads 99")
        .lacks(dir.join("build"));
}

/// An extension uses the torch beside it, of either kind, and the package's programs start all the same.
pub fn check_wheel(build: Build<'_>, programs_start: bool) {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("build"));
    let build = |project: &Project| {
        build(project)
            .env("LIBTORCH", &torch)
            .ok()
            .lacks("cuda-link: ")
    };
    let manifest = format!(
        "{BOTH}\n[package.metadata.cuda-link]\nrpath = \"wheel\"\n[dependencies]\n{}",
        stand_in_tch(&dir)
    );
    let code = format!("use tch as _;{PROBE}{EXPORT}");
    let extension = Project::new(&dir, "extension", &manifest)
        .script(CONFIGURE)
        .library(&code)
        .probing();
    let app = extension.dependent();
    build(&app);
    build(&extension);
    for project in [&app, &extension].into_iter().filter(|_| programs_start) {
        start(&program(project))
            .has("threads 7")
            .has("libtorch_cuda.so");
    }
    dynamic_section(&cdylib(&extension))
        .lacks(&*dir)
        .lacks("cuda.so")
        .lacks("cublas");

    std::fs::remove_dir_all(dir.join("build")).unwrap();
    for (name, kind, package) in [("cpu", CPU, ""), ("gpu", CUDA, "a/b/c")] {
        let beside = Torch {
            threads: 99,
            ..kind
        }
        .wheel(dir.join(name));
        let installed = write(
            dir.join(name).join(SITE).join(package).join("ext.so"),
            std::fs::read(cdylib(&extension)).unwrap(),
        );
        load(&dir, &[&installed]).has("threads 99");
        load(&dir, &[&beside.join("lib/libtorch.so"), &installed]).has("threads 99");
    }
}
