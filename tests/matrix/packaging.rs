//! The crate as users get it: packaged, from git, vendored, and on the oldest Rust that we support.

use std::path::Path;

use crate::from_conda_forge;
use crate::support::installs::*;
use crate::support::*;

const PACKAGES: [&str; 4] = [
    "cuda-link",
    "cuda-link-core",
    "cuda-link-compile",
    "cargo-cuda-link",
];

fn app(dir: &Path, dependency: &str) -> Project {
    let app = real_project(
        dir,
        "app",
        &format!("[build-dependencies]\ncuda-link = {{ {dependency} }}"),
    )
    .probing();
    app.file("build.rs", "fn main() { cuda_link::configure(); }");
    app
}

fn assert_works(app: &Project, build: Run) {
    build.env("LIBTORCH", &WHEEL.torch).ok().lacks("warning");
    start(&app.program()).has("libtorch_cuda.so");
}

fn assert_installs(dir: &Path, source: &[&str]) {
    let install =
        project::cargo(&cache().join("target-install")).args(["install", "--debug", "--root"]);
    install.arg(dir.join("installed")).args(source).ok();
    let path = format!(
        "{}/installed/bin:{}",
        dir.display(),
        variable("PATH").unwrap()
    );
    Run::new(env!("CARGO"))
        .args(["cuda-link", "doctor"])
        .env("PATH", path)
        .env("LIBTORCH", &WHEEL.torch)
        .cwd(dir)
        .ok()
        .has("libtorch 2.15.0");
}

/// A git repository with these files in it.
fn commit(dir: &Path) -> String {
    let git = |words: &[&str]| {
        Run::new("git")
            .args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
            .args(words)
            .cwd(dir)
            .ok()
    };
    [
        &["init", "-q"][..],
        &["add", "."],
        &["commit", "-qm", "All"],
    ]
    .into_iter()
    .for_each(|words| drop(git(words)));
    format!("file://{}", dir.display())
}

/// Unpacks every package into `dir`, with a cargo configuration that takes them for the registry's.
fn unpack_packages(dir: &Path) {
    let package =
        project::cargo(dir).args(["package", "--workspace", "--allow-dirty", "--no-verify"]);
    package.cwd(REPOSITORY.as_ref()).ok();
    let mut patches = "[patch.crates-io]\n".to_owned();
    for name in PACKAGES {
        let folder = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        let listing = Run::new("tar")
            .args(["-xvf", &format!("package/{folder}.crate")])
            .cwd(dir)
            .ok();
        listing
            .has("LICENSE-MIT")
            .lacks(format!("{folder}/test"))
            .lacks("benches/");
        std::fs::rename(dir.join(folder), dir.join(name)).unwrap();
        if name.starts_with("cuda-link-") {
            patches += &format!("{name} = {{ path = {name:?} }}\n");
        }
    }
    write(dir.join(".cargo/config.toml"), patches);
}

#[test]
#[ignore = "builds the command again: `.ci/run --all` runs it"]
fn the_package_works_and_installs() {
    let dir = dir();
    unpack_packages(&dir);
    let package = dir.join("cuda-link");
    let app = app(&dir, &format!("path = {package:?}"));
    assert_works(&app, app.build());
    assert_installs(&dir, &["--path", &text(dir.join("cargo-cuda-link"))]);
    for name in PACKAGES {
        let check = project::cargo(&cache().join("target-install")).args(["check", "--tests"]);
        check.cwd(&dir.join(name)).ok();
    }
}

#[test]
#[ignore = "builds the command again: `.ci/run --all` runs it"]
fn a_git_url_works_installs_and_can_be_vendored() {
    let dir = dir();
    std::fs::create_dir(dir.join("repository")).unwrap();
    Run::new("tar")
        .args([
            "-cf",
            "all.tar",
            "--exclude=target",
            "--exclude=.git",
            "-C",
            REPOSITORY,
            ".",
        ])
        .cwd(&dir)
        .ok();
    Run::new("tar")
        .args(["-xf", "all.tar", "-C", "repository"])
        .cwd(&dir)
        .ok();
    let url = commit(&dir.join("repository"));
    let direct = app(&dir, &format!("git = {url:?}"));
    assert_works(&direct, direct.build());
    assert_installs(&dir, &["--locked", "--git", &url, "cargo-cuda-link"]);

    // A vendored library inside another workspace still has its own keys read.
    let keys = format!(
        "[package.metadata.cuda-link]\ngpu = false\n[build-dependencies]\ncuda-link = {{ git = {url:?} }}"
    );
    let library = Project::new(&dir, "library", &keys).library(project::PROBE);
    library.file("build.rs", "fn main() { cuda_link::configure(); }");
    let manifest = format!(
        "[workspace]\n[dependencies]\nlibrary = {{ package = {:?}, git = {:?} }}",
        library.name,
        commit(&library.dir)
    );
    let app = real_project(&dir, "vendoring", &manifest)
        .main("fn main() { println!(\"{}\", library::report()); }");
    app.file(".cargo/config.toml", &app.cargo(&["vendor"]).ok().stdout);
    app.cargo(&["build", "--frozen"])
        .env("CARGO_HOME", dir.join("empty"))
        .env("LIBTORCH", &WHEEL.torch)
        .ok();
    start(&app.program())
        .has("libtorch_cpu.so")
        .lacks("libtorch_cuda.so");
}

#[test]
fn without_default_features_programs_and_libraries_link_and_nothing_that_compiles_is_built() {
    let dir = dir();
    let lean = |project: Project| {
        project.file(
            "Cargo.toml",
            &(read(project.dir.join("Cargo.toml")) + "default-features = false\n"),
        );
        project
    };
    let library = lean(
        real_project(&dir, "library", "")
            .script(project::CONFIGURE)
            .library(project::PROBE),
    );
    for app in [
        library.dependent(),
        lean(
            real_project(&dir, "app", "")
                .script(project::CONFIGURE)
                .probing(),
        ),
    ] {
        assert_works(&app, app.build());
        app.cargo(&["tree"])
            .ok()
            .lacks("serde_json")
            .lacks("cuda-link-compile");
    }
    let kernel = lean(crate::kernel_example(real_project(&dir, "kernel", "")));
    kernel.build().fails().has("the `kernels` feature");
    kernel.add_to_manifest("features = [\"kernels\"]");
    kernel
        .build()
        .env("LIBTORCH", &WHEEL.torch)
        .env("TORCH_CUDA_ARCH_LIST", "9.0")
        .ok()
        .lacks("warning");
    start(&kernel.program()).has("compiled for sm_90");
}

#[test]
#[ignore = "builds the command again: `.ci/run --all` runs it"]
fn the_stated_minimum_rust_builds_and_runs_it() {
    let (bin, dir) = (from_conda_forge("small", 3).join("rust/bin"), dir());
    Run::new(bin.join("rustc"))
        .arg("-V")
        .ok()
        .has(format!("rustc {}.", env!("CARGO_PKG_RUST_VERSION")));
    let app = app(&dir, &format!("path = {REPOSITORY:?}")).in_target(cache().join("target-oldest"));
    let cargo = |cwd: &Path| {
        Run::new(bin.join("cargo"))
            .env("RUSTC", bin.join("rustc"))
            .envs(project::cargo_variables(&app.target_dir))
            .cwd(cwd)
    };
    assert_works(&app, cargo(&app.dir).arg("build"));
    cargo(REPOSITORY.as_ref()).args(["check", "--locked"]).ok();
}

#[test]
fn the_github_workflow_passes_actionlint() {
    let actionlint = from_conda_forge("small", 3).join("tools/bin/actionlint");
    assert_eq!(
        Run::new(actionlint)
            .arg(format!("{REPOSITORY}/.github/workflows/ci.yml"))
            .ok()
            .stdout,
        ""
    );
}
