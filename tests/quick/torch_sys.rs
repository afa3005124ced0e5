//! torch-sys through the wrappers: its C++ compiles once, and a program without `configure()` starts.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::fixtures::*;
use crate::support::project::{PROBE, linker_flag, stand_in_tch};
use crate::support::*;

/// The build.rs that tch users copy from each other.
const RECIPE: &str = r#"fn main() {
    println!("cargo:rustc-link-arg=-Wl,--no-as-needed");
    println!("cargo:rustc-link-arg=-Wl,--copy-dt-needed-entries");
    println!("cargo:rustc-link-arg=-ltorch");
}"#;

/// A venv with torch, a cache, and a `c++` that notes what it compiles.
struct Desk {
    dir: Dir,
    tch: String,
}

impl Desk {
    fn new() -> Desk {
        let dir = dir();
        CUDA.wheel(dir.join("venv"));
        let tch = stand_in_tch(&dir).replace("tch = {", "tch = { features = ['cxx'],");
        let desk = Desk { dir, tch };
        desk.noting("c++", "g++");
        desk
    }

    /// A program in `bin` that runs `real`, and notes each object that it makes.
    fn noting(&self, name: &str, real: &str) -> PathBuf {
        let log = self.dir.join("log");
        let note = format!(
            "case \"$*\" in *flag_check* | *-###* | *' -E '*) ;; *-c\\ *.cpp*) echo {name} >>{log:?};; esac"
        );
        shell_script(
            self.dir.join("bin").join(name),
            &format!("{note}\nexec {real} \"$@\""),
        )
    }

    /// The compilers that have run since the last call.
    fn compiles(&self) -> String {
        let log = fs::read_to_string(self.dir.join("log")).unwrap_or_default();
        write(self.dir.join("log"), "");
        log.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn app(&self, name: &str) -> Project {
        let main = "fn main() { println!(\"patch {} {}\", tch::patch_of_headers(), report()); }";
        Project::new(&self.dir, name, &format!("[dependencies]\n{}", self.tch))
            .main(&format!("{PROBE}{main}"))
    }

    fn on(&self, run: Run) -> Run {
        let path = format!("{}/bin:{}", self.dir.display(), variable("PATH").unwrap());
        run.env("PATH", path)
            .env("CUDA_LINK_CACHE", self.dir.join("cache"))
    }

    fn set_up(&self, name: &str) -> Project {
        let app = self.app(name);
        self.on(app.cli(&["init", "--venv", "../venv"])).ok();
        app
    }

    fn exec(&self, app: &Project, words: &[&str]) -> Run {
        let run = self.on(app.cli(&["exec", "--", env!("CARGO")])).args(words);
        run.env("VIRTUAL_ENV", self.dir.join("venv"))
            .env("CUDA_LINK_SYSROOT", &*self.dir)
    }

    /// Makes cargo run torch-sys's script again, as it would after a clean.
    fn touch_torch_sys(&self) {
        let script = self.dir.join("torch-sys/build.rs");
        write(&script, read(&script) + "\n");
    }
}

#[test]
fn a_clean_another_project_and_a_bundle_compile_nothing() {
    let desk = Desk::new();
    let app = desk.set_up("app");
    desk.on(app.build()).ok().lacks("warning");
    assert_eq!(desk.compiles(), "c++");
    desk.on(app.build()).ok().lacks("Compiling");

    desk.touch_torch_sys();
    desk.on(app.build()).ok().has("Compiling torch-sys");
    let other = desk.app("other").in_target(desk.dir.join("target"));
    desk.exec(&other, &["build"]).ok();
    start(&other.program())
        .has("patch 0")
        .has("libtorch_cuda.so");
    let bundle = desk.on(other.cli(&["bundle", "--profile", "dev", "--out", "../out"]));
    bundle.env("VIRTUAL_ENV", desk.dir.join("venv")).ok();
    assert_eq!(desk.compiles(), "");

    fs::remove_dir_all(desk.dir.join("venv")).unwrap();
    start(&desk.dir.join("out").join(&other.name)).has("libtorch_cuda.so");
}

#[test]
fn an_upgrade_in_place_and_another_environment_are_compiled_anew() {
    let desk = Desk::new();
    let app = desk.set_up("app");
    let run = || {
        desk.on(app.cargo(&["run"]))
            .env("LIBTORCH_BYPASS_VERSION_CHECK", "1")
            .ok()
    };
    let with = |version| Torch { version, ..CUDA };
    run().has("patch 0");
    with("2.15.1").wheel(desk.dir.join("venv"));
    run().has("patch 1");

    let init = |root: &Path| {
        let init = desk.on(app.cli(&["init"])).env("LIBTORCH", root);
        init.env("LIBTORCH_BYPASS_VERSION_CHECK", "1").ok()
    };
    // An archive brings the times of its files and folders along.
    for (version, expected) in [("2.15.2", "patch 2"), ("2.15.3", "patch 3")] {
        let root = with(version).zip(desk.dir.join("libtorch"));
        Run::new("find")
            .arg(&root)
            .args(["-exec", "touch", "-d", "2020-01-01", "{}", "+"])
            .ok();
        init(&root);
        run().has(expected);
    }
}

#[test]
fn the_user_s_compiler_and_other_crates_c_plus_plus_are_as_before() {
    let desk = Desk::new();
    let app = desk.set_up("app");
    app.add_to_manifest("[build-dependencies.cc]\nversion = '1'")
        .file("own.cpp", "int own() { return 1; }");
    let script = "fn main() { cuda_link::configure(); cc::Build::new().cpp(true).file(\"own.cpp\").compile(\"own\"); }";
    desk.on(app.file("build.rs", script).build()).ok();
    assert_eq!(desk.compiles(), "c++ c++");

    let theirs = desk.noting("theirs", "g++");
    desk.on(app.build()).env("CXX", &theirs).ok();
    assert_eq!(desk.compiles(), "theirs theirs");
    desk.exec(&app, &["build"]).env("CXX", &theirs).ok();
    assert_eq!(desk.compiles(), "theirs theirs");
    desk.touch_torch_sys();
    desk.exec(&app, &["build"]).env("CXX", &theirs).ok();
    assert_eq!(
        desk.compiles(),
        "",
        "exec has the cache for that compiler too"
    );

    let sccache = desk.noting("sccache", "");
    desk.on(app.build()).env("RUSTC_WRAPPER", sccache).ok();
    assert_eq!(
        desk.compiles(),
        "sccache c++",
        "only the package's own file is compiled"
    );
}

#[test]
fn a_project_still_builds_after_the_command_is_removed() {
    let desk = Desk::new();
    let (app, command) = (desk.app("app"), desk.dir.join("cargo-cuda-link"));
    Run::new("cp").arg(CLI).arg(&command).ok();
    let data = [("XDG_DATA_HOME", desk.dir.join("data"))];
    let init = Run::new(&command).args(["init", "--venv", "../venv", "--path", REPOSITORY]);
    init.cwd(&app.dir)
        .envs(project::cargo_variables(&app.target_dir))
        .envs(data.clone())
        .ok();
    fs::remove_file(command).unwrap();
    desk.on(app.build()).ok().lacks("warning");
    start(&app.program()).has("patch 0").has("libtorch_cuda.so");

    fs::remove_dir_all(desk.dir.join("data")).unwrap();
    app.cli(&["doctor"]).fails().has("which is gone");
    app.cli(&["init"]).envs(data).ok();
    app.cli(&["doctor"]).ok();
}

#[test]
fn a_program_with_no_build_script_or_the_copied_one_starts_with_its_backend() {
    let desk = Desk::new();
    let (plain, copied) = (desk.app("plain"), desk.app("copied"));
    copied.file("build.rs", RECIPE);
    for app in [&plain, &copied] {
        for linker in ["lld", "bfd", "mold"] {
            let link = desk.exec(app, &["rustc", "--bin", &app.name, "--"]);
            link.args(linker_flag(linker)).ok().lacks("warning");
            start(&app.program()).has("libtorch_cuda.so").has("libnccl");
        }
        assert_healthy(&app.program());
    }
    desk.exec(&plain, &["build"]).env("CUDA_LINK_GPU", "0").ok();
    start(&plain.program()).lacks("libtorch_cuda.so");
}

#[test]
fn a_torch_that_does_not_match_is_refused_before_any_compile() {
    let desk = Desk::new();
    Torch {
        version: "2.13.0",
        ..CUDA
    }
    .wheel(desk.dir.join("venv"));
    let direct = desk.app("direct");
    // Only the C++ wrapper can tell that this one's feature is on.
    let optional = desk.app("optional");
    let manifest =
        read(optional.dir.join("Cargo.toml")).replace("tch = {", "tch = { optional = true,");
    optional.file("Cargo.toml", &manifest);
    for build in [
        desk.exec(&direct, &["build"]),
        desk.exec(&optional, &["build", "--features", "tch"]),
    ] {
        build
            .fails()
            .has("[tch-version]")
            .has("pip install torch==2.15.0");
    }
    assert_eq!(desk.compiles(), "");
}

#[test]
fn a_script_that_takes_cxx_for_one_path_still_finds_a_compiler() {
    let desk = Desk::new();
    let app = desk.set_up("app");
    let script = r#"fn main() {
        cuda_link::configure();
        let cxx = std::env::var("CXX").unwrap();
        assert!(std::process::Command::new(&cxx).arg("--version").status().unwrap().success());
        assert!(std::process::Command::new("sh").args(["-c", "$CXX --version"]).status().unwrap().success());
    }"#;
    desk.on(app.file("build.rs", script).build()).ok();
}

#[test]
fn init_gives_way_to_a_variable_that_another_file_has_gained() {
    let desk = Desk::new();
    let app = desk.set_up("app");
    let (theirs, torch) = (desk.noting("theirs", "g++"), recorded_libtorch(&app.dir));
    let lines =
        format!("[env]\nCXX = {{ value = {theirs:?} }}\nLIBTORCH = {{ value = {torch:?} }}\n");
    write(desk.dir.join(".cargo/config.toml"), lines);
    app.build().fails().has("failed to merge");
    desk.on(app.cli(&["init"])).ok();
    desk.on(app.build()).ok();
    assert_eq!(desk.compiles(), "theirs");
}

#[test]
fn a_crate_to_install_gets_the_active_torch_and_not_this_folder_s() {
    let desk = Desk::new();
    let app = desk.set_up("app");
    let cargo = shell_script(desk.dir.join("other/cargo"), "echo $LIBTORCH");
    let install = || {
        app.cli(&["exec", "--", &text(&cargo), "install", "tool"])
            .env("CUDA_LINK_SYSROOT", &*desk.dir)
    };
    install()
        .ok()
        .has(recorded_libtorch(&app.dir))
        .lacks("warning");
    let active = CUDA.wheel(desk.dir.join("active"));
    install()
        .env("VIRTUAL_ENV", desk.dir.join("active"))
        .ok()
        .has(active);
    install()
        .args(["--features", "cuda"])
        .ok()
        .has("warning[toolkit-not-found]");
}

#[test]
fn exec_says_when_its_linker_would_be_passed_over() {
    let desk = Desk::new();
    let app = desk.app("app");
    app.cargo(&["update", "--workspace"]).ok();
    let with = |flag: &str| {
        let config = format!(
            "[target.{}]\nlinker = 'clang'\nrustflags = ['-Clink-arg={flag}']",
            host()
        );
        desk.exec(app.file(".cargo/config.toml", &config), &["--version"])
            .ok()
    };
    with("--ld-path=/usr/bin/mold").has("warning[no-rpath]");
    with("-fuse-ld=mold").lacks("warning");
}
