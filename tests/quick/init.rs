//! `cargo cuda-link init`. The installer is a stand-in here; the real tier runs the real one.

use std::path::Path;

use crate::support::fixtures::*;
use crate::support::project::stand_in_tch;
use crate::support::*;

fn files(project: &Project) -> [Option<String>; 3] {
    ["Cargo.toml", "build.rs", ".cargo/config.toml"]
        .map(|name| std::fs::read_to_string(project.dir.join(name)).ok())
}

#[test]
fn a_tch_project_works_after_one_command_and_a_second_changes_nothing() {
    let dir = dir();
    let app = Project::new(
        &dir,
        "app",
        &format!(
            "# why tch\n[dependencies]\n{}   # aligned",
            stand_in_tch(&dir)
        ),
    )
    .probing();
    let venv = app.dir.join("a \"b\" env");
    Torch {
        old_abi: true,
        ..CUDA
    }
    .wheel(&venv);
    let init = |words: &[&str]| app.cli(words).env("VIRTUAL_ENV", &venv).ok();
    let before = files(&app);
    init(&["init", "--dry-run"]).has("would write");
    assert_eq!(files(&app), before);

    init(&["init"]);
    let after = files(&app);
    assert!(
        after[0]
            .as_ref()
            .unwrap()
            .starts_with(before[0].as_ref().unwrap())
    );
    assert!(read(app.dir.join(".cuda-link/config.toml")).contains("relative = true"));
    init(&["init"]).has("Nothing to change");
    assert_eq!(files(&app), after);
    app.build().ok().lacks("warning");
    start(&app.program()).has("libtorch_cuda.so");
}

#[test]
fn the_user_s_script_values_and_line_ends_stay() {
    let dir = dir();
    let app = Project::new(&dir, "app", "[dependencies]\ntch = \"0.27\"").main("fn main() {}");
    let manifest = format!(
        "\u{feff}{}",
        read(app.dir.join("Cargo.toml")).replace('\n', "\r\n")
    );
    app.file("Cargo.toml", &manifest)
        .file("build.rs", "fn main() {}")
        .file(".cargo/config.toml", "env.LIBTORCH = '/mine' # keep");
    let root = CUDA.zip(dir.join("libtorch"));
    app.cli(&["init", "--git", "https://example.com/a\"b"])
        .env("LIBTORCH", &root)
        .fails()
        .has("    cuda_link::configure();")
        .has("delete that line");
    let [edited, script, config] = files(&app).map(Option::unwrap);
    assert_eq!(
        edited,
        format!(
            "{manifest}\r\n[build-dependencies]\r\ncuda-link = {{ git = 'https://example.com/a\"b', default-features = false }}\r\n"
        )
    );
    assert_eq!(script, "fn main() {}");
    assert!(config.contains("env.LIBTORCH = '/mine' # keep"), "{config}");
}

#[test]
fn an_empty_project_gets_the_tch_that_goes_with_the_libtorch() {
    let dir = dir();
    let app = Project::new(&dir, "app", "").main("fn main() {}");
    app.cli(&["init"])
        .env("CUDA_LINK_SYSROOT", &*dir)
        .fails()
        .has("init --install");
    app.file(".cargo/config.toml", "[env");
    app.cli(&["init"]).fails().has("config.toml");
    assert_eq!(files(&app)[1], None);
    app.file(".cargo/config.toml", "");
    app.cli(&["init"])
        .env(
            "LIBTORCH",
            Torch {
                version: "2.10.0",
                ..CUDA
            }
            .zip(dir.join("libtorch")),
        )
        .ok()
        .has("tch = \"0.23\"");
}

/// A stand-in for uv that copies a ready venv into place, and fails afterwards while the file `interrupt` exists.
pub fn stand_in_uv(dir: &Path, venv: &Path) -> String {
    CUDA.wheel(dir.join("ready"));
    write(
        dir.join("ready")
            .join(SITE)
            .join("cuda_toolkit-13.2.2.dist-info/METADATA"),
        "",
    );
    nvcc(&dir.join("ready").join(SITE).join("nvidia/cu13"), "13.2");
    let (dir, venv) = (dir.display(), venv.display());
    shell_script(
        format!("{dir}/bin/uv"),
        &format!(
            "echo \"$*\" >> {dir}/log\n[ $1 = venv ] && exit\ncp -r {dir}/ready/. {venv}\n! [ -e {dir}/interrupt ]"
        ),
    );
    format!("{dir}/bin:{}", variable("PATH").unwrap())
}

#[test]
fn an_interrupted_install_is_never_taken_for_a_whole_one() {
    let dir = dir();
    let app = Project::new(&dir, "app", "[dependencies]\ntch = \"0.27\"").main("fn main() {}");
    let path = stand_in_uv(&dir, &app.dir.join(".venv"));
    let install = || app.cli(&["init", "--install", "--nvcc"]).env("PATH", &path);
    install()
        .arg("--dry-run")
        .ok()
        .has("would install torch==2.15.0 and nvcc");
    assert!(!app.dir.join(".venv").exists());

    write(dir.join("interrupt"), "");
    install()
        .fails()
        .has("a download of about 3 GB")
        .has("running this again resumes it");
    app.cli(&["init"])
        .env("CUDA_LINK_SYSROOT", &*dir)
        .fails()
        .has("no libtorch is selected");
    Script::new()
        .configure(app.dir.join(".venv").join(SITE).join("torch"))
        .fails()
        .has("was interrupted");

    std::fs::remove_file(dir.join("interrupt")).unwrap();
    install().ok();
    let log = read(dir.join("log"));
    assert!(
        log.contains("--force-reinstall torch==2.15.0\n")
            && log.ends_with("cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.2.2\n"),
        "{log}"
    );
    install().ok().has("Nothing to change");
    assert_eq!(read(dir.join("log")), log);

    // The installer knows no such build, and has changed nothing.
    write(dir.join("interrupt"), "");
    install().arg("--cuda=13.9").fails().lacks("resumes");
    assert!(
        read(dir.join("log"))
            .ends_with("torch==2.15.0+cu139 --index-url=https://download.pytorch.org/whl/cu139\n")
    );
    install().ok().has("Nothing to change");
}

#[test]
fn a_package_that_asks_for_libtorch_without_tch_gets_it_recorded() {
    let dir = dir();
    let app = Project::new(&dir, "app", "[package.metadata.cuda-link]\nlibtorch = true")
        .main("fn main() {}");
    let torch = CUDA.wheel(dir.join("venv"));
    app.file("build.rs", "fn main() {}")
        .cli(&["init"])
        .env("VIRTUAL_ENV", dir.join("venv"))
        .ok()
        .has("Add this line");
    assert_eq!(recorded_libtorch(&app.dir), torch);
    let clone = app.committed_and_cloned("clone");
    clone
        .cli(&["init"])
        .env("VIRTUAL_ENV", dir.join("venv"))
        .ok();
    assert_eq!(recorded_libtorch(&clone.dir), torch);
}

#[test]
fn a_toolkit_is_installed_alone_and_found_without_activation() {
    let dir = dir();
    let app = Project::new(&dir, "app", "").main("fn main() {}");
    let path = stand_in_uv(&dir, &app.dir.join(".venv"));
    std::fs::remove_dir_all(dir.join("ready").join(SITE).join("torch")).unwrap();
    toolkit_in(
        dir.join("ready").join(SITE).join("nvidia/cu13"),
        "13.2",
        "include",
        "lib",
    );
    let install = |release| {
        app.cli(&["init", "--install", "--cuda", release])
            .env("PATH", &path)
    };
    install("13.2")
        .arg("--dry-run")
        .ok()
        .has("would install CUDA 13.2")
        .has("would add `CUDA_LINK_TOOLKIT");
    assert!(!app.dir.join(".venv").exists());

    write(dir.join("interrupt"), "");
    install("13.2").fails().has("running this again resumes it");
    app.cli(&["exec", "true"])
        .env("VIRTUAL_ENV", app.dir.join(".venv"))
        .fails()
        .has("was interrupted");
    std::fs::remove_file(dir.join("interrupt")).unwrap();
    install("13.2").ok().has("`cargo build` now uses");
    assert!(
        read(dir.join("log"))
            .ends_with("cuda-toolkit[nvcc,cudart,cccl,crt,nvvm,nvrtc,cublas,curand]==13.2.*\n")
    );
    let [manifest, _, config] = files(&app).map(Option::unwrap);
    assert!(!manifest.contains("tch") && !read(dir.join("log")).contains("torch"));
    let recorded = "CUDA_LINK_TOOLKIT = { value = \".venv\", relative = true }\nCUDA_LINK_INSTALL_CUDA = \"13.2\"";
    let include = "include = [{ path = \"../.cuda-link/config.toml\", optional = true }]";
    assert_eq!(config, format!("{include}\n\n[env]\n{recorded}\n"));
    app.cli(&["exec", "sh", "-c", "realpath $CUDA_HOME/real-nvcc"])
        .ok()
        .has(app.dir.join(".venv/lib"));

    for same in ["13.2", "cu132", "v13.2", "CUDA 13.2", "13.2.x", "13.2.*"] {
        install(same).ok().has("Nothing to change");
    }
    install("13.2")
        .env("CUDA_HOME", toolkit(dir.join("cuda"), "13.0"))
        .ok()
        .has("CUDA_HOME is set, and wins");
    install("12.9").fails().has("comes from conda-forge");
    install("11.8").fails().has("no nvcc before CUDA 12");
    install("latest").fails().has("such as 13.2");

    // As in a fresh clone.
    let before = files(&app);
    std::fs::remove_dir_all(app.dir.join(".venv")).unwrap();
    app.cli(&["init"]).fails().has("init --install");
    app.cli(&["init", "--install"])
        .env("PATH", &path)
        .ok()
        .has("install CUDA 13.2");
    assert_eq!(files(&app), before);
}

#[test]
fn the_user_s_environment_gets_packages_only_on_request_and_keeps_its_torch() {
    let dir = dir();
    let (app, own) = (
        Project::new(&dir, "app", "[dependencies]\ntch = \"0.27\"").main("fn main() {}"),
        dir.join("own"),
    );
    let path = stand_in_uv(&dir, &own);
    let install = || {
        app.cli(&["init", "--install", "--venv"])
            .arg(&own)
            .env("PATH", &path)
    };
    write(own.join("notes.txt"), "");
    install()
        .arg("--existing")
        .fails()
        .has("is no Python environment");
    Torch {
        version: "2.13.0",
        ..CPU
    }
    .wheel(&own);
    install()
        .arg("--existing")
        .fails()
        .has("has torch 2.13.0+cpu");
    std::fs::remove_dir_all(own.join(SITE).join("torch")).unwrap();
    install().fails().has("pass --existing");
    assert!(!dir.join("log").exists());

    app.cli(&["init", "--install", "--existing"])
        .env("PATH", &path)
        .env("VIRTUAL_ENV", &own)
        .ok();
    assert_eq!(
        read(dir.join("log")),
        format!("pip install --python {} torch==2.15.0\n", own.display())
    );
    assert!(!own.join("cuda-link.installed").exists() && !own.join(".gitignore").exists());
    install().ok().has("Nothing to change");
}

#[test]
fn another_build_of_torch_replaces_ours_and_what_was_built_for_it() {
    let dir = dir();
    let app = Project::new(
        &dir,
        "app",
        &format!("[dependencies]\n{}", stand_in_tch(&dir)),
    )
    .probing();
    let (app, site) = (
        app.in_target(dir.join("target")),
        dir.join("ready").join(SITE),
    );
    let path = stand_in_uv(&dir, &app.dir.join(".venv"));
    let install = |words: &[&str]| {
        app.cli(&["init", "--install"])
            .args(words)
            .env("PATH", &path)
    };
    install(&["--cuda", "13"]).fails().has("write 13.0");
    install(&["--cuda", "13.2"]).ok();
    app.build().ok();

    std::fs::remove_dir_all(site.join("torch")).unwrap();
    CPU.wheel(dir.join("ready"));
    std::fs::remove_file(
        app.dir
            .join(".venv")
            .join(SITE)
            .join("torch/lib/libtorch_cuda.so"),
    )
    .unwrap();
    install(&["--cpu", "--dry-run"])
        .ok()
        .has("torch==2.15.0+cpu")
        .has("about 0.2 GB");
    write(app.dir.join(".venv/cuda-link.installing"), "");
    install(&["--cpu"]).ok();
    assert!(
        read(dir.join("log"))
            .contains("torch==2.15.0+cpu --index-url=https://download.pytorch.org/whl/cpu\n")
    );
    app.build().ok();
    start(&app.program()).lacks("libtorch_cuda.so");
    install(&[]).ok().has("Nothing to change");
}

#[test]
fn a_python_that_only_points_at_a_store_is_passed_over() {
    let dir = dir();
    let app = Project::new(&dir, "app", "[dependencies]\ntch = \"0.27\"").main("fn main() {}");
    shell_script(
        dir.join("stubs/python3"),
        "echo Python was not found; exit 49",
    );
    shell_script(
        dir.join("real/python"),
        "[ \"$1\" = --version ] || { echo \"the real one got $1 $2\"; exit 1; }",
    );
    let rust = Path::new(env!("CARGO")).parent().unwrap();
    let path = format!("{0}/stubs:{0}/real:{1}", dir.display(), rust.display());
    app.cli(&["init", "--install"])
        .env("PATH", path)
        .fails()
        .has("the real one got -m venv");
}
