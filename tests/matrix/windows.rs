//! The real Windows wheels under wine. `torch_cuda.dll` and the Windows SDK are stand-ins.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::cross::{cross, project, rust_lld};
use crate::support::installs::{cache, copy_install};
use crate::support::project::CONFIGURE;
use crate::support::*;
use crate::wine::{DRIVER_EXE, WINE, for_windows, in_wine, wine};

const PROBE: &str = r#"
unsafe extern "C" {
    #[link_name = "?get_num_threads@at@@YAHXZ"]
    safe fn get_num_threads() -> i32;
    fn GetModuleHandleA(name: *const std::ffi::c_char) -> *const u8;
}
pub fn report() -> String {
    assert!(get_num_threads() > 0);
    format!("backend loaded: {}", !unsafe { GetModuleHandleA(c"torch_cuda.dll".as_ptr()) }.is_null())
}
"#;
const MAIN: &str = "fn main() { println!(\"{}\", report()); }";

/// Tests that stage DLLs in the shared target folder would replace each other's.
fn staging_lock() -> MutexGuard<'static, ()> {
    static STAGING: Mutex<()> = Mutex::new(());
    STAGING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The real wheels in a venv of their own, with the stand-in backend added.
fn venv(dir: &Path) -> PathBuf {
    copy_install(&cross().join("windows"), &dir.join("venv"));
    let (site, sdk) = (dir.join("venv/Lib/site-packages"), WINE.join("sdk"));
    let lib = site.join("torch/lib");
    for (dll, function) in [
        ("cudart64_13", "cudaRuntimeGetVersion"),
        ("cupti64_13", "cuptiGetVersion"),
    ] {
        let definition = write(
            dir.join("imports.def"),
            format!("LIBRARY {dll}.dll\nEXPORTS\n{function}\n"),
        );
        Run::new("llvm-dlltool")
            .args(["-m", "i386:x86-64", "-d"])
            .arg(definition)
            .arg("-l")
            .arg(dir.join(format!("{dll}.lib")))
            .ok();
    }
    let inputs = [
        sdk.join("torch_cuda.obj"),
        lib.join("torch_cpu.lib"),
        dir.join("cudart64_13.lib"),
        dir.join("cupti64_13.lib"),
    ];
    Run::new(rust_lld())
        .args(["-flavor", "link", "/dll", "/noentry", "/out:torch_cuda.dll"])
        .args(inputs)
        .cwd(&lib)
        .ok();
    site.join("torch")
}

fn exe(project: &Project) -> PathBuf {
    project
        .target_dir
        .join(WINDOWS)
        .join("debug")
        .join(format!("{}.exe", project.name))
}

/// Doctor must say beforehand whether wine will start the program.
fn starts(program: &Path) -> bool {
    let predicted = cli(&["doctor", "--sysroot"], &std::env::temp_dir())
        .arg(WINE.join("prefix/drive_c"))
        .arg(program)
        .outcome();
    let started = wine(program).outcome();
    assert_eq!(
        predicted.code == Some(0),
        started.contains("backend loaded: true"),
        "{predicted}\n{started}"
    );
    predicted.lacks("warning[").code == Some(0)
}

#[test]
fn field_failure_msvc_keeps_the_backend_and_starts_with_nothing_on_path() {
    let _lock = staging_lock();
    let dir = dir_in(&cache());
    let torch = venv(&dir);
    let dependent = project(&dir, "library", "")
        .script(CONFIGURE)
        .library(PROBE)
        .dependent();
    let app = project(&dir, "app", "")
        .script(CONFIGURE)
        .main(&format!("{PROBE}{MAIN}"));
    for project in [&dependent, &app] {
        for_windows(project.build())
            .env("LIBTORCH", &torch)
            .ok()
            .lacks("warning");
        assert!(starts(&exe(project)));
    }
    for_windows(app.build())
        .env("LIBTORCH", &torch)
        .env("CUDA_LINK_GPU", "0")
        .ok();
    assert!(
        !starts(&exe(&app)),
        "without /INCLUDE the backend is dropped"
    );

    for_windows(dependent.cli(&["bundle", "--out", "../out"]))
        .env("LIBTORCH", &torch)
        .ok();
    fs::remove_dir_all(dir.join("venv")).unwrap();
    fs::rename(dir.join("out"), dir.join("moved")).unwrap();
    let bundled = dir.join("moved").join(format!("{}.exe", dependent.name));
    assert!(starts(&bundled));
    for name in ["cupti64_13.dll", "libiomp5md.dll"] {
        fs::rename(dir.join("moved").join(name), dir.join(name)).unwrap();
        assert!(!starts(&bundled), "{name}");
        fs::rename(dir.join(name), dir.join("moved").join(name)).unwrap();
    }
}

#[test]
fn the_build_script_runs_as_a_windows_program() {
    let dir = dir_in(&cache());
    let torch = venv(&dir);
    write(dir.join("venv/Scripts/python.exe"), "never started");
    write(dir.join("target/debug/.cargo-lock"), "");
    let out_dir = dir.join("target/debug/build/app/out");
    fs::create_dir_all(&out_dir).unwrap();
    let script = |action: &str| {
        let run = wine(&DRIVER_EXE).arg(action);
        run.env("HOST", WINDOWS)
            .env("TARGET", WINDOWS)
            .env("OUT_DIR", in_wine(&out_dir))
            .env("CARGO_MANIFEST_DIR", in_wine(&dir))
    };
    let root = in_wine(&torch);
    for value in [
        root.clone(),
        format!("\"{root}\\\" "),
        format!(r"\\?\{root}"),
        format!("Z:{}/lib/", torch.display()),
    ] {
        assert_eq!(
            script("libtorch")
                .env("LIBTORCH", &value)
                .ok()
                .values("root: "),
            [&root],
            "{value}"
        );
    }
    script("libtorch")
        .env("libtorch", root.to_uppercase())
        .ok()
        .has("backend: CUDA 13");
    script("libtorch")
        .env("LIBTORCH", format!("{root};C:\\other"))
        .fails()
        .has("has a semicolon");
    let path = format!("C:\\nothing;\"{}\";", in_wine(&dir.join("venv/Scripts")));
    script("toolkit")
        .env("WINEPATH", &path)
        .ok()
        .has("version: 13.5.0")
        .has(r"nvidia\cu13\lib\x64");
    let configure = || {
        script("configure")
            .env("LIBTORCH_USE_PYTORCH", "1")
            .env("WINEPATH", &path)
            .ok()
            .lacks("warning")
            .lacks(r"\\?\")
    };
    configure()
        .has(format!("rustc-link-search=native={root}\\lib\n"))
        .has("/INCLUDE:");

    // A DLL that a running program has loaded is replaced all the same.
    let app = project(&dir, "app", "").script(CONFIGURE);
    let waits = "fn main() { std::fs::write(\"up\", report()).unwrap(); while std::fs::exists(\"up\").unwrap() { std::thread::sleep(std::time::Duration::from_millis(50)); } }";
    let app = app.main(&format!("{PROBE}{waits}"));
    for_windows(app.build())
        .env("LIBTORCH", &torch)
        .env("CUDA_LINK_STAGE_DLLS", "0")
        .ok();
    let (running, staged) = (
        dir.join("target/debug/app.exe"),
        dir.join("target/debug/c10.dll"),
    );
    fs::copy(exe(&app), &running).unwrap();
    std::thread::scope(|scope| {
        let program = scope.spawn(|| wine(&running).cwd(&dir).limit(90).ok());
        while !dir.join("up").exists() && !program.is_finished() {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        let upgraded = [fs::read(&staged).unwrap(), b"upgraded".to_vec()].concat();
        fs::remove_file(torch.join("lib/c10.dll")).unwrap();
        write(torch.join("lib/c10.dll"), &upgraded);
        configure();
        assert!(fs::read(&staged).unwrap() == upgraded);
        fs::remove_file(dir.join("up")).unwrap();
    });
}

#[test]
fn a_windows_hosted_cargo_runs_and_tests_a_dependent_with_a_separate_build_dir() {
    let dir = dir_in(&cache());
    let torch = venv(&dir);
    let library = Project::new(&dir, "library", "").library(PROBE);
    library
        .add_to_manifest(&format!(
            "[build-dependencies]\ncuda-link = {{ path = {REPOSITORY:?} }}"
        ))
        .file("build.rs", "fn main() { cuda_link::configure(); }");
    let app = library.dependent().main("use library::report;\n#[test] fn loads() { assert!(report().ends_with(\"true\")); }\nfn main() { println!(\"{}\", report()); }");
    let vendored = app.cargo(&["vendor", "../vendor"]).ok().stdout;
    app.file(".cargo/config.toml", &vendored);
    let bin = WINE.join("rust/Library/bin");
    let cargo = |command: &str| {
        let run = wine(&bin.join("cargo.exe"))
            .args([command, "--offline"])
            .cwd(&app.dir)
            .limit(1200)
            .envs(project::cargo_variables(
                in_wine(&dir.join("target")).as_ref(),
            ));
        let run = run
            .env(
                "CARGO_BUILD_BUILD_DIR",
                in_wine(&cache().join("target-wine")),
            )
            .env("CARGO_HOME", in_wine(&dir.join("home")));
        let run = run
            .env("WINEPATH", in_wine(&bin))
            .env("LIB", in_wine(&WINE.join("sdk")))
            .env("LIBTORCH", in_wine(&torch));
        run.env("CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_LINKER", "rust-lld")
            .env("RUSTC", "rustc")
            .ok()
    };
    cargo("run").has("backend loaded: true");
    cargo("test").has("1 passed");
    assert!(starts(
        &dir.join("target/debug").join(format!("{}.exe", app.name))
    ));
}

#[test]
fn dlls_reach_a_target_folder_that_cargo_check_does_not_name() {
    let _lock = staging_lock();
    let dir = dir_in(&cache());
    let torch = venv(&dir);
    let app = project(&dir, "library", "")
        .script(CONFIGURE)
        .library(PROBE)
        .dependent();
    let cargo_in = |target: &str, command| {
        let run =
            for_windows(app.cargo(&[command, "-v"])).env("CARGO_BUILD_BUILD_DIR", &app.target_dir);
        run.env("CARGO_TARGET_DIR", dir.join(target))
            .env("LIBTORCH", &torch)
            .ok()
            .lacks("warning")
    };
    let cargo = |command| cargo_in("programs", command);
    let starts_in = |target| {
        starts(
            &dir.join(target)
                .join(WINDOWS)
                .join(format!("debug/{}.exe", app.name)),
        )
    };
    cargo("check");
    cargo("build");
    assert!(starts_in("programs"));
    cargo("check");
    for command in ["check", "build"] {
        cargo(command).lacks("build-script-build`");
    }
    cargo_in("other", "build");
    assert!(starts_in("other"));
}
