//! What `init` leaves has to keep working when the project, its torch or the command moves on.

use std::fs;
use std::path::Path;

use crate::support::fixtures::*;
use crate::support::project::{PROBE, stand_in_tch};
use crate::support::*;

fn tch_project(dir: &Path, name: &str) -> Project {
    Project::new(dir, name, &format!("[dependencies]\n{}", stand_in_tch(dir)))
}

#[test]
fn a_program_depends_on_where_libtorch_is_and_not_on_its_project() {
    let dir = dir();
    CUDA.wheel(dir.join("first"));
    Torch {
        threads: 99,
        ..CUDA
    }
    .wheel(dir.join("second"));
    let library = tch_project(&dir, "library").library(PROBE);
    library.file(
        "src/main.rs",
        &format!(
            "fn main() {{ print!(\"{{}}\", {}::report()); }}",
            library.name
        ),
    );
    for pin in [false, true] {
        library.cli(&["init", "--venv", "../first"]).ok();
        library
            .file(
                "build.rs",
                &format!("fn main() {{ cuda_link::Config::new().pin({pin}).configure(); }}"),
            )
            .build()
            .ok();
        let installed = dir.join("installed");
        fs::copy(library.program(), &installed).unwrap();
        dynamic_section(&installed).lacks(".cuda-link");

        library.cli(&["init", "--venv", "../second"]).ok();
        library.cargo(&["run"]).ok().has("threads 99");
        fs::rename(&library.dir, dir.join("moved")).unwrap();
        start(&installed).has("threads 7").has("libtorch_cuda.so");
        fs::rename(dir.join("moved"), &library.dir).unwrap();
    }
    library
        .cli(&["init", "--venv", "src"])
        .fails()
        .has("has no torch");
}

#[test]
fn the_active_torch_takes_the_place_of_a_download() {
    let dir = dir();
    let app = tch_project(&dir, "app").main(&format!(
        "use tch as _;{PROBE}fn main() {{ print!(\"{{}}\", report()); }}"
    ));
    let manifest = read(app.dir.join("Cargo.toml"))
        .replace("tch = {", "tch = { features = [\"download-libtorch\"],");
    app.file("Cargo.toml", &manifest);
    app.cli(&["doctor", "--require-gpu"])
        .fails()
        .has("the last tch that can download a CUDA build is 0.26");

    Torch {
        version: "2.13.0",
        ..CUDA
    }
    .wheel(dir.join("old"));
    app.cli(&["init"])
        .envs(activated(&dir.join("old")))
        .ok()
        .has("torch-sys will download");
    CUDA.wheel(dir.join("venv"));
    app.cli(&["init"]).envs(activated(&dir.join("venv"))).ok();
    app.build().ok();
    start(&app.program()).has("libtorch_cuda.so");
}

#[test]
fn a_script_that_does_not_configure_is_asked_to() {
    let dir = dir();
    let root = CUDA.zip(dir.join("libtorch"));
    for (body, is_asked) in [
        (
            "cuda_link::Kernels::new().file(\"a.cu\").try_compile(\"k\");",
            true,
        ),
        ("/* cuda_link::configure(); */", true),
        ("cuda_link::Config::new().configure();", false),
    ] {
        let app = tch_project(&dir, "app").script(body).main("fn main() {}");
        assert_eq!(
            app.cli(&["init"])
                .env("LIBTORCH", &root)
                .ok()
                .contains("Add this line"),
            is_asked,
            "{body}"
        );
    }
}

#[test]
fn the_line_for_the_old_abi_goes_with_the_old_torch() {
    let dir = dir();
    let app = tch_project(&dir, "app").main("fn main() {}");
    let config = app.dir.join(".cuda-link/config.toml");
    app.cli(&["init"])
        .env(
            "LIBTORCH",
            Torch {
                old_abi: true,
                ..CUDA
            }
            .zip(dir.join("old")),
        )
        .ok();
    write(
        &config,
        read(&config).replace("LIBTORCH_CXX11_ABI", "# ours\nLIBTORCH_CXX11_ABI"),
    );
    app.cli(&["init"])
        .env("LIBTORCH", CUDA.zip(dir.join("new")))
        .ok()
        .has("remove `LIBTORCH_CXX11_ABI`");
    assert!(!read(&config).contains("ABI") && read(&config).contains("# ours"));
}

#[test]
fn a_source_that_is_given_mends_the_entry_and_keeps_its_other_keys() {
    let dir = dir();
    let ours = format!("path = {REPOSITORY:?}");
    for (before, after) in [
        (
            "cuda-link = \"0.1.0\" # why",
            format!("cuda-link = {{ {ours} }} # why"),
        ),
        (
            "cuda-link = { git = \"file:///u\", tag = \"v\", optional = true }",
            format!("cuda-link = {{ optional = true, {ours} }}"),
        ),
        (
            "cuda-link.workspace = true\n[workspace.dependencies]\ncuda-link = \"0.1\"",
            format!(
                "cuda-link.workspace = true\n[workspace.dependencies]\ncuda-link = {{ {ours} }}"
            ),
        ),
    ] {
        let app = Project::new(&dir, "app", &format!("[build-dependencies]\n{before}"))
            .main("fn main() {}");
        app.cli(&["init", "--path", REPOSITORY]).ok();
        assert!(
            read(app.dir.join("Cargo.toml")).contains(&after),
            "{}",
            read(app.dir.join("Cargo.toml"))
        );
        app.cli(&["init", "--path", REPOSITORY])
            .ok()
            .has("Nothing to change");
    }
}

#[test]
fn doctor_asks_cargo_twice_however_many_members_there_are() {
    let dir = dir();
    let wrapper = tch_project(&dir, "wrapper")
        .script("cuda_link::configure();")
        .library("");
    for index in 0..8 {
        Project::new(
            &dir,
            &format!("m{index}"),
            &format!("[dependencies]\n{}", wrapper.dependency("wrapper")),
        )
        .library("");
    }
    write(
        dir.join("Cargo.toml"),
        "[workspace]\nresolver = \"3\"\nmembers = [\"m?\"]",
    );
    fs::copy(wrapper.dir.join("Cargo.lock"), dir.join("Cargo.lock")).unwrap();
    wrapper.cargo(&["update", "--workspace"]).ok();
    let cargo = shell_script(
        dir.join("cargo"),
        &format!(
            "echo $1 >>{}/calls; exec {} \"$@\"",
            dir.display(),
            env!("CARGO")
        ),
    );
    // Only cargo's answer makes it certain that they link torch-sys, and so an error that there is no libtorch.
    cli(&["doctor"], &dir)
        .args((0..8).map(|index| format!("-p=m{index}{}", &wrapper.name[7..])))
        .env("CARGO", cargo)
        .fails()
        .has("[libtorch-not-found]");
    assert_eq!(read(dir.join("calls")), "metadata\ntree\n");
}

#[test]
fn a_toolkit_in_dot_venv_takes_the_place_of_another_machine_s() {
    let dir = dir();
    let app = Project::new(&dir, "app", "")
        .script("")
        .main("fn main() {}");
    app.file(
        "build.rs",
        "fn main() -> Result<(), cuda_link::Error> { cuda_link::Toolkit::find().map(drop) }",
    );
    toolkit(venv(&app.dir.join(".venv")).join("nvidia/cu13"), "13.2");
    app.file(
        ".cargo/config.toml",
        "[env]\nCUDA_LINK_TOOLKIT = \"/home/colleague/venv\"\n",
    );
    app.build()
        .fails()
        .has("run `cargo cuda-link init` with `--venv DIR`");
    app.cli(&["init"]).ok().has("CUDA_LINK_TOOLKIT");
    app.build().ok();
}

#[test]
fn init_fails_in_a_project_that_cargo_cannot_resolve() {
    let dir = dir();
    CUDA.wheel(dir.join("venv"));
    let app = tch_project(&dir, "app").main("fn main() {}");
    app.cli(&["init", "--venv", "../venv"]).ok();
    let other = Project::new(&dir, "other", "links = \"tch\"").library("");
    other.file("build.rs", "fn main() {}");
    let manifest = read(app.dir.join("Cargo.toml"));
    app.file(
        "Cargo.toml",
        &manifest.replace(
            "[dependencies]",
            &format!("[dependencies]\n{}", other.dependency("other")),
        ),
    );
    app.cli(&["init", "--venv", "../venv"])
        .fails()
        .has("failed to select a version");
}
