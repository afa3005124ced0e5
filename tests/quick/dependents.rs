//! Programs that are really linked, and run outside cargo.

use crate::support::fixtures::*;
use crate::support::project::{CONFIGURE, PROBE};
use crate::support::*;

#[test]
fn field_failure_the_backend_is_loaded_and_no_variable_can_swap_a_library() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("a, b $x %é"));
    let app = Project::new(&dir, "app", "").script(CONFIGURE).probing();
    let other = Torch {
        threads: 99,
        ..CUDA
    }
    .wheel(dir.join("other"));
    let library_path = format!("{0}/lib:{0}/../nvidia/cu13/lib", other.display());
    for linker in ["lld", "bfd"] {
        app.link_with(linker)
            .env("LIBTORCH", &torch)
            .ok()
            .lacks("warning");
        dynamic_section(&app.program())
            .has("[libtorch_cuda.so]")
            .has("(RPATH)");
        Run::bare(app.program())
            .env("LD_LIBRARY_PATH", &library_path)
            .ok()
            .has("threads 7")
            .has("libcublasLt.so.13")
            .lacks(dir.join("other"));
    }
    assert_healthy(&app.program());
}

#[test]
fn field_failure_rocm_needs_no_cuda_and_says_nothing() {
    let dir = dir();
    let app = Project::new(&dir, "app", "").script(CONFIGURE).probing();
    app.build()
        .env("LIBTORCH", ROCM.zip(dir.join("libtorch")))
        .ok()
        .lacks("warning");
    dynamic_section(&app.program()).has("[libtorch_hip.so]");
    start(&app.program()).has("libtorch_hip.so");
    assert_healthy(&app.program());
}

#[test]
fn two_libraries_serve_a_program_two_levels_up() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("a, b $x %é"));
    // It has no SONAME, exports nothing, and its own rpath leads nowhere, like torchvision's.
    let needs = torch.with_file_name("nvidia").join("nccl/lib/libnccl.so.2");
    shared(
        torch.with_file_name("torchvision").join("_C.so"),
        "static int registered;",
        &[&needs],
        &["--no-soname"],
    );
    let first = Project::new(&dir, "first", "")
        .script("cuda_link::Config::new().keep(\"torchvision\").configure();")
        .library(PROBE);
    let second = Project::new(&dir, "second", "")
        .script(CONFIGURE)
        .library(PROBE);
    let middle = Project::new(
        &dir,
        "middle",
        &format!(
            "[dependencies]\n{}\n{}",
            first.dependency("first"),
            second.dependency("second")
        ),
    );
    let app = middle
        .library("pub fn report() -> String { second::report(); first::report() }")
        .dependent();
    let other = Torch {
        threads: 99,
        ..CUDA
    }
    .wheel(dir.join("other"));
    for linker in ["lld", "bfd"] {
        app.link_with(linker)
            .env("LIBTORCH", &torch)
            .ok()
            .lacks("warning");
        let started = Run::bare(app.program())
            .env(
                "LD_LIBRARY_PATH",
                format!("{0}/lib:{0}/../nvidia/cu13/lib", other.display()),
            )
            .ok();
        started
            .has("threads 7")
            .has("libtorch_cuda.so")
            .has("torchvision/_C.so")
            .lacks(dir.join("other"));
    }
    assert_healthy(&app.program());

    app.build()
        .env("LIBTORCH", &torch)
        .env("CUDA_LINK_RPATH", "none")
        .ok();
    dynamic_section(&app.program())
        .has("[libtorch_cuda.so]")
        .has("[_C.so]")
        .lacks(&*dir);
}

#[test]
fn every_kind_of_target_keeps_the_backend_in_an_optimised_build() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("venv"));
    let manifest = "[lib]\nname = \"kinds\"\ncrate-type = [\"rlib\", \"cdylib\"]\n[[bench]]\nname = \"bench\"\nharness = false\n\
        [profile.dev.package.KINDS]\nopt-level = 3\ncodegen-units = 1\nstrip = true";
    let check = "assert!(std::fs::read_to_string(\"/proc/self/maps\").unwrap().contains(\"libtorch_cuda.so\"));";
    let kinds = Project::new(&dir, "kinds", "")
        .script(CONFIGURE)
        .main(&format!("fn main() {{ {check} }}"));
    kinds.add_to_manifest(&manifest.replace("KINDS", &kinds.name));
    kinds.file(
        "src/lib.rs",
        &format!("//! ```\n//! kinds::report(); {check}\n//! ```\n{PROBE}\n#[test] fn unit() {{ {check} }}"),
    );
    kinds.file(
        "tests/integration.rs",
        &format!("#[test] fn integration() {{ {check} }}"),
    );
    for file in ["examples/example.rs", "benches/bench.rs"] {
        kinds.file(file, &format!("fn main() {{ {check} }}"));
    }
    let built = kinds
        .cargo(&["build", "--all-targets", "--message-format=json"])
        .env("LIBTORCH", &torch)
        .ok();
    let messages = built
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let programs: Vec<_> = messages
        .filter_map(|message| message["executable"].as_str().map(String::from))
        .collect();
    assert_eq!(programs.len(), 6);
    programs
        .iter()
        .for_each(|program| drop(start(program.as_ref())));
    kinds
        .cargo(&["test", "--doc"])
        .env("LIBTORCH", &torch)
        .ok()
        .has("1 passed");

    let host = write(
        dir.join("host.c"),
        "#include <dlfcn.h>\nint main(int n, char **a) { return !dlopen(a[1], RTLD_NOW) || !dlopen(\"libtorch_cuda.so\", RTLD_NOW | RTLD_NOLOAD); }",
    );
    Run::new("cc")
        .arg(&host)
        .arg("-ldl")
        .arg("-o")
        .arg(dir.join("host"))
        .ok();
    Run::bare(dir.join("host"))
        .arg(kinds.target_dir.join("debug/libkinds.so"))
        .ok();
}

#[test]
fn a_staticlib_s_consumer_passes_the_documented_flags() {
    let dir = dir();
    let lib = CUDA.zip(dir.join("libtorch")).join("lib");
    let code = format!(
        "{PROBE}\n#[unsafe(no_mangle)] extern \"C\" fn show() {{ println!(\"{{}}\", report()); }}"
    );
    let library = Project::new(&dir, "library", "[lib]\ncrate-type = [\"staticlib\"]")
        .script(CONFIGURE)
        .library(&code);
    library.build().env("LIBTORCH", dir.join("libtorch")).ok();
    let manual = read(format!("{REPOSITORY}/docs/design/linking.md"));
    let flags = manual
        .split("libmine.a \\\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap()
        .replace(['\\', '"'], "")
        .replace("$LIBTORCH/lib", &text(lib));
    let main = write(
        dir.join("main.c"),
        "void show(void); int main(void) { show(); }",
    );
    let archive = library
        .target_dir
        .join(format!("debug/lib{}.a", library.name));
    Run::new("cc")
        .args([main, archive])
        .args(flags.split_whitespace())
        .arg("-o")
        .arg(dir.join("app"))
        .ok();
    start(&dir.join("app")).has("libtorch_cuda.so");
}

#[test]
fn origin_records_no_path_and_runs_beside_its_libraries() {
    let dir = dir();
    let root = CUDA.zip(dir.join("libtorch"));
    let ops = shared(
        root.join("lib/libops.so"),
        &function("ops", 0),
        &[],
        &["--no-soname"],
    );
    let app = Project::new(&dir, "app", "")
        .script(&format!(
            "cuda_link::Config::new().rpath(cuda_link::Rpath::None).keep({ops:?}).configure();"
        ))
        .probing();
    app.build()
        .env("LIBTORCH", &root)
        .env("CUDA_LINK_RPATH", "origin")
        .ok();
    dynamic_section(&app.program()).has("$ORIGIN").lacks(&*dir);
    std::fs::rename(root, dir.join("moved")).unwrap();
    std::fs::copy(app.program(), dir.join("moved/app")).unwrap();
    start(&dir.join("moved/app"))
        .has("moved/lib/libtorch_cuda.so")
        .has("moved/lib/libops.so");
}

#[test]
fn nccl_in_another_sys_path_folder_is_found_at_run_time() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("venv"));
    let elsewhere = dir.join("elsewhere/nvidia/nccl");
    std::fs::create_dir_all(&elsewhere).unwrap();
    std::fs::rename(torch.with_file_name("nvidia").join("nccl"), &elsewhere).unwrap();
    write(
        torch.with_file_name("more.pth"),
        text(dir.join("elsewhere")),
    );
    let app = Project::new(&dir, "library", "")
        .script(CONFIGURE)
        .library(PROBE)
        .dependent();
    app.build().env("LIBTORCH", &torch).ok().lacks("warning");
    start(&app.program()).has(elsewhere.join("lib/libnccl.so.2"));
}
