//! What `init` writes, in other checkouts, workspaces and manifests than the plainest.

use std::fs;
use std::path::Path;

use crate::support::fixtures::*;
use crate::support::project::{CONFIGURE, stand_in_tch};
use crate::support::*;

const INCLUDE: &str = "include = [{ path = \"../.cuda-link/config.toml\", optional = true }]\n";

fn with_tch(dir: &Path, manifest: &str) -> Project {
    Project::new(
        dir,
        "app",
        &format!("[dependencies]\n{}\n{manifest}", stand_in_tch(dir)),
    )
    .probing()
}

/// A venv of Python 3.13, where the fixtures have 3.12.
fn newer_python(prefix: &Path) {
    Torch { threads: 99, ..CPU }.wheel(prefix);
    fs::rename(prefix.join("lib/python3.12"), prefix.join("lib/python3.13")).unwrap();
    write(prefix.join("pyvenv.cfg"), "version = 3.13.0\n");
    write(prefix.join(".gitignore"), "*");
}

#[test]
fn a_clone_with_another_python_builds_and_stays_clean() {
    let dir = dir();
    let app = with_tch(&dir, "");
    app.cli(&["init"])
        .env("LIBTORCH", CUDA.wheel(dir.join("venv")))
        .ok();
    app.build().ok();
    assert_eq!(read(app.dir.join(".cargo/config.toml")), INCLUDE);

    let clone = app.committed_and_cloned("clone");
    clone
        .build()
        .arg("--keep-going")
        .fails()
        .has("`cargo cuda-link init");
    clone
        .cli(&["init"])
        .env("CUDA_LINK_SYSROOT", &*dir)
        .fails()
        .has("init --install");
    newer_python(&clone.dir.join(".venv"));
    clone.cli(&["init"]).ok();
    clone.build().ok().lacks("warning");
    start(&clone.program()).has("threads 99");
    assert_eq!(clone.git(&["status", "--porcelain"]).stdout, "");

    let moved = dir.join("moved");
    fs::rename(&clone.dir, &moved).unwrap();
    assert!(recorded_libtorch(&moved).starts_with(&moved));
}

#[test]
fn both_released_forms_work_and_init_brings_them_up_to_date() {
    let first_form = format!(".venv/{SITE}/torch");
    for released in [&*first_form, ".cuda-link/libtorch"] {
        let dir = dir();
        let app = with_tch(&dir, "").script(CONFIGURE);
        let others = "[env]\n# ours\nOTHER = \"1\" # keep\n";
        let line = format!("LIBTORCH = {{ value = {released:?}, relative = true }}\n");
        let torch = if released == first_form {
            CUDA.wheel(app.dir.join(".venv"))
        } else {
            let torch = CUDA.wheel(dir.join("elsewhere"));
            link(&torch, app.dir.join(released));
            torch
        };
        app.file(".cargo/config.toml", &format!("{others}{line}"));
        app.build().ok().lacks("warning");
        start(&app.program()).has("libtorch_cuda.so");

        app.cli(&["init"]).ok().has("your colleagues run");
        let config = read(app.dir.join(".cargo/config.toml"));
        assert_eq!(config.replace(INCLUDE, "").trim_start(), others);
        assert_eq!(recorded_libtorch(&app.dir), torch);
        app.build().ok().lacks("warning");
        start(&app.program()).has("libtorch_cuda.so");
        app.cli(&["init"]).ok().has("Nothing to change");
    }
}

#[test]
fn a_committed_libtorch_that_may_be_the_user_s_choice_stays() {
    let dir = dir();
    let app = with_tch(&dir, "");
    let line = format!("LIBTORCH = {:?}\n", CUDA.zip(dir.join("theirs")));
    app.file(".cargo/config.toml", &format!("[env]\n{line}"));
    CPU.wheel(dir.join("venv"));
    app.cli(&["init", "--venv", "../venv"])
        .ok()
        .has("Delete that line");
    assert!(read(app.dir.join(".cargo/config.toml")).contains(&line));
}

#[test]
fn a_workspace_s_environment_is_found_without_activation() {
    for environment in [".venv", ".pixi/envs/default", ".pixi/envs/gpu"] {
        let dir = dir();
        let app = with_tch(&dir, "");
        write(dir.join("Cargo.toml"), "[workspace]\nmembers = [\"app\"]");
        let torch = CUDA.wheel(dir.join(environment));
        cli(&["init", "-p", &app.name], &dir).ok();
        assert_eq!(recorded_libtorch(&dir), torch);
        cli(&["init", "--install", "-p", &app.name], &dir)
            .ok()
            .has("Nothing to change");
    }
}

#[test]
fn the_record_follows_the_active_environment_or_the_shell() {
    let dir = dir();
    let app = with_tch(&dir, "");
    let leads_to = || recorded_libtorch(&app.dir);
    let unpacked = CUDA.zip(app.dir.join("libtorch"));
    app.cli(&["init"]).env("LIBTORCH", &unpacked).ok();
    app.cli(&["init"]).ok().has("Nothing to change");
    assert_eq!(leads_to(), unpacked);
    let torch = CPU.wheel(dir.join("venv"));
    app.cli(&["init"]).env("VIRTUAL_ENV", dir.join("venv")).ok();
    assert_eq!(leads_to(), torch);
    let overridden = app
        .cli(&["init", "--venv", "../venv"])
        .env("LIBTORCH", &unpacked);
    overridden.ok().has("LIBTORCH is set, and wins");
}

#[test]
fn only_uv_s_own_files_make_a_uv_project_and_its_torch_is_not_replaced() {
    let dir = dir();
    let app = with_tch(&dir, "");
    let install = || app.cli(&["init", "--install", "--dry-run"]);
    write(
        dir.join("pyproject.toml"),
        "[tool.uv.workspace]\nmembers = [\"other\"]",
    );
    write(dir.join("uv.lock"), "");
    app.file("pyproject.toml", "[project]\nname = \"a\"")
        .file(".python-version", "3.12");
    install().ok().lacks("uv's project");
    write(
        dir.join("pyproject.toml"),
        "[tool.uv.workspace]\nmembers = [\"a*\"]",
    );
    install()
        .ok()
        .has(format!("in {}/.venv, as uv's project", dir.display()));
    Torch {
        version: "2.13.0",
        ..CPU
    }
    .wheel(dir.join(".venv"));
    install().fails().has("has torch 2.13.0+cpu");
}

#[test]
fn cuda_link_may_be_renamed_inherited_optional_or_for_one_target() {
    let path = format!("path = {REPOSITORY:?}");
    for manifest in [
        format!("[build-dependencies]\ngpu-link = {{ package = \"cuda-link\", {path} }}"),
        format!("[target.'cfg(windows)'.build-dependencies.cuda-link]\n{path}"),
        format!("cuda-link.{path}"),
        format!("[workspace.dependencies]\ngpu = {{ package = \"cuda-link\", {path} }}"),
        format!(
            "[features]\ndefault = [\"gpu\"]\ngpu = [\"dep:cuda-link\"]\n[build-dependencies]\ncuda-link = {{ optional = true, {path} }}"
        ),
    ] {
        let dir = dir();
        let app = with_tch(&dir, &manifest);
        app.cli(&["init"])
            .env("LIBTORCH", CUDA.zip(dir.join("libtorch")))
            .ok()
            .lacks("Before you commit");
        app.cli(&["init"])
            .ok()
            .has("Nothing to change")
            .lacks("Add this line");
        app.build().ok();
        start(&app.program()).has("libtorch_cuda.so");
        if manifest.contains("optional") {
            app.cargo(&["check", "--no-default-features"]).ok();
        }
    }
}

#[test]
fn the_dependency_names_where_the_command_came_from_and_no_version() {
    let dir = dir();
    let (root, version) = (CUDA.zip(dir.join("libtorch")), env!("CARGO_PKG_VERSION"));
    let installed = dir.join("home/bin/cargo-cuda-link");
    fs::create_dir_all(dir.join("home/bin")).unwrap();
    Run::new("cp").arg(CLI).arg(&installed).ok();
    let source = "git+https://example.com/link?branch=fix%2Fone#0123abc";
    write(
        dir.join("home/.crates.toml"),
        format!("[v1]\n\"cargo-cuda-link {version} ({source})\" = [\"cargo-cuda-link\"]"),
    );
    let init = Run::new(installed)
        .arg("init")
        .cwd(&with_tch(&dir, "").dir)
        .env("LIBTORCH", &root);
    init.ok().has(
        "{ git = \"https://example.com/link\", branch = \"fix/one\", default-features = false }",
    );

    let app = with_tch(&dir, "");
    let init = |words: &[&str]| {
        app.cli(&["init", "--dry-run"])
            .args(words)
            .env("LIBTORCH", &root)
    };
    init(&[])
        .ok()
        .has(format!("{{ path = {REPOSITORY:?}"))
        .has("Before you commit");
    init(&["--path", "../tools/link"])
        .fails()
        .has("is no checkout of cuda-link");
    write(
        dir.join("tools/link/Cargo.toml"),
        "[package]\nname = \"cuda-link\"\nversion = \"0.9.0\"",
    );
    fs::create_dir(dir.join(".git")).unwrap();
    init(&["--path", "../tools/link"])
        .ok()
        .has("{ path = \"../tools/link\", default-features = false }")
        .lacks("Before you");
}

/// Returns a package that needs no libtorch, since it has a build script and no tch.
fn with_script(dir: &Path, name: &str, script: &str) -> Project {
    let project = Project::new(dir, name, "").main("fn main() {}");
    project.file("build.rs", script);
    project
}

#[test]
fn only_a_package_without_kernels_gets_no_default_features() {
    let plain = "fn main() { cuda_link::configure(); } // Kernels";
    for (script, file, is_link_only) in [
        (plain, "kernels/a.cuh", true),
        (plain, ".hidden/a.cu", true),
        (plain, "env/a.cu", true),
        (plain, "nested/a.cu", true),
        (plain, "kernels/deep/a.cu", false),
        (plain, "src/a.hip", false),
        ("fn main() { cuda_link::Kernels::new(); }", "a", false),
        ("fn main() { toolkit().view_env(); }", "a", false),
        ("mod other; fn main() {}", "a", false),
        ("include!(\"other.rs\");", "a", false),
        ("fn main() {", "a", false),
    ] {
        let dir = dir();
        let app = with_script(&dir, "app", script);
        app.file(file, "")
            .file("env/pyvenv.cfg", "")
            .file("nested/Cargo.toml", "");
        let outcome = app.cli(&["init", "--dry-run"]).ok().has("add `cuda-link");
        assert_eq!(
            outcome.contains("default-features = false"),
            is_link_only,
            "{script} with {file}"
        );
    }
}

#[test]
fn a_package_without_kernels_builds_no_kernel_code_and_its_entry_then_stays() {
    let dir = dir();
    let app = with_tch(&dir, "");
    let root = CUDA.zip(dir.join("libtorch"));
    app.cli(&["init"]).env("LIBTORCH", root).ok();
    app.cargo(&["tree"])
        .ok()
        .has("cuda-link-core")
        .lacks("cuda-link-compile");
    app.file("a.cu", "")
        .cli(&["init", "--path", REPOSITORY])
        .ok()
        .has("Nothing to change");
}

#[test]
fn each_member_of_a_workspace_gets_the_features_that_it_needs() {
    let path = format!("path = {REPOSITORY:?}");
    let link_only = format!("{{ {path}, default-features = false }}");
    for (shared, has_kernels, expected, builds_kernel_code) in [
        (format!("{{ {path} }}"), false, "{ workspace = true }", true),
        (link_only.clone(), false, "{ workspace = true }", false),
        (link_only, true, "default-features = true }", true),
    ] {
        let dir = dir();
        let app = with_script(&dir, "app", "fn main() {}");
        app.file(if has_kernels { "a.cu" } else { "a.c" }, "");
        let workspace = format!(
            "[workspace]\nresolver = '3'\nmembers = ['app']\ndependencies.cuda-link = {shared}"
        );
        write(dir.join("Cargo.toml"), &workspace);
        fs::rename(app.dir.join("Cargo.lock"), dir.join("Cargo.lock")).unwrap();
        app.cli(&["init"]).ok().has(expected);
        let tree = app.cargo(&["tree"]).ok().lacks("warning");
        assert_eq!(tree.contains("cuda-link-compile"), builds_kernel_code);
        assert_eq!(read(dir.join("Cargo.toml")), workspace);
    }

    let link_only = "{ git = 'file:///u', default-features = false }";
    let full = "{ git = 'file:///u' }";
    for (other_entry, file, expected) in [(link_only, "a.cu", full), (full, "a.c", link_only)] {
        let dir = dir();
        write(dir.join("Cargo.toml"), "[workspace]\nmembers = ['a', 'b']");
        with_script(&dir, "a", "fn main() {}")
            .add_to_manifest(&format!("[build-dependencies]\ncuda-link = {other_entry}"));
        with_script(&dir, "b", "fn main() {}")
            .file(file, "")
            .cli(&["init", "--dry-run"])
            .ok()
            .has(format!("add `cuda-link = {expected}`"));
    }
}

#[test]
fn init_fails_on_a_project_that_still_cannot_build() {
    let dir = dir();
    let app = with_tch(&dir, "").script("cuda_link::Kernels::new().file(\"a.cu\").compile(\"a\");");
    let torch = CUDA.wheel(app.dir.join(".venv"));
    let init = || app.cli(&["init"]).env("CUDA_LINK_SYSROOT", &*dir);
    init()
        .fails()
        .has("error[toolkit-not-found]")
        .has("done: add `LIBTORCH");
    app.file("build.rs", &format!("fn main() {{ {CONFIGURE} }}"));
    init().ok();
    fs::remove_dir_all(torch.with_file_name("nvidia/nccl")).unwrap();
    init().fails().has("libnccl.so.2 was not found");
}

#[test]
fn one_rebuild_of_torch_sys_serves_every_member() {
    let dir = dir();
    let tch = format!("[dependencies]\n{}", stand_in_tch(&dir));
    let members = ["a", "b"].map(|name| Project::new(&dir, name, &tch).script(CONFIGURE).probing());
    write(
        dir.join("Cargo.toml"),
        "[workspace]\nmembers = [\"a\", \"b\"]\nresolver = \"3\"",
    );
    fs::copy(members[0].dir.join("Cargo.lock"), dir.join("Cargo.lock")).unwrap();
    let root = CUDA.zip(dir.join("libtorch"));
    let cargo = |words: &[&str]| {
        project::cargo(&dir.join("target"))
            .args(words)
            .cwd(&dir)
            .env("LIBTORCH", &root)
    };
    cargo(&["build"]).ok();
    fs::remove_dir_all(&root).unwrap();
    CPU.zip(&root);
    cargo(&["build", "-p", &members[0].name])
        .fails()
        .has("torch-sys-stale");
    cargo(&["build"]).ok();
}

#[test]
fn a_download_feature_that_is_off_counts_as_off() {
    let dir = dir();
    let app =
        with_tch(&dir, "[features]\ndownload = [\"tch/download-libtorch\"]").script(CONFIGURE);
    // The real torch-sys has this dependency in the lock file for any feature that could turn its download on.
    let lock = format!(
        "[[package]]\nname = \"{}\"\n[[package]]\nname = \"torch-sys\"\ndependencies = [\"ureq\"]",
        app.name
    );
    let doctor = || {
        app.file("Cargo.lock", &lock)
            .cli(&["doctor"])
            .env("CUDA_LINK_SYSROOT", &*dir)
    };
    doctor().fails().has("libtorch-not-found");
    doctor().args(["--features", "download"]).ok();
}

#[test]
fn without_an_rpath_torch_s_own_folder_is_enough() {
    let dir = dir();
    let (app, torch) = (
        with_tch(&dir, "").script(CONFIGURE),
        CUDA.wheel(dir.join("venv")),
    );
    app.build()
        .env("LIBTORCH", &torch)
        .env("CUDA_LINK_RPATH", "none")
        .ok();
    Run::bare(app.program())
        .env("LD_LIBRARY_PATH", torch.join("lib"))
        .ok()
        .has("libtorch_cuda.so")
        .has("cublasLt");
}

#[test]
fn a_uv_project_that_could_take_another_torch_installs_nothing() {
    let dir = dir();
    let app = with_tch(&dir, "");
    let install = |listed: &str| {
        app.file(
            "pyproject.toml",
            &format!("[project]\nname = 'a'\ndependencies = ['{listed}']\n[tool.uv]"),
        );
        app.cli(&["init", "--install", "--dry-run"])
    };
    for other in ["torch>=2.0", "torch", "torch==2.13.0"] {
        install(other).fails().has("uv add --no-sync torch==2.15.0");
    }
    install("torch == 2.15").ok();
    app.file("uv.lock", "[[package]]\nname = 'torch'\nversion = '2.15.0'");
    install("torch>=2.0").ok();
}

#[test]
fn what_init_leaves_is_ready_to_commit() {
    let dir = dir();
    let app = with_tch(&dir, "");
    app.cargo(&["update", "--workspace"]).ok();
    app.file(".gitignore", ".cargo/").git(&["init"]);
    app.cli(&["init"])
        .env("LIBTORCH", CUDA.zip(dir.join("libtorch")))
        .ok()
        .has("git add -f");
    app.cargo(&["build", "--locked"]).ok();
}
