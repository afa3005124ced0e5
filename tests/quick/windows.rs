//! The MSVC plan and DLL staging, on fixtures. The matrix tier runs real DLLs under wine.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::support::fixtures::*;
use crate::support::*;

fn is_link_to(staged: &Path, source: &Path) -> bool {
    fs::metadata(staged).unwrap().ino() == fs::metadata(source).unwrap().ino()
}

#[test]
fn a_gpu_build_gets_include_and_a_cpu_build_gets_nothing() {
    for torch in [CUDA, ROCM, CPU] {
        let script = Script::targeting(WINDOWS);
        let linked = script
            .configure(torch.windows_wheel(&script.dir.join("venv"), &[]))
            .ok()
            .lacks("-Xlinker")
            .lacks("warning");
        let expected = torch
            .backends
            .first()
            .map(|_| format!("/INCLUDE:{WARP_SIZE}"));
        assert_eq!(linked.linker_args().last().copied(), expected.as_deref());
    }
}

#[test]
fn include_is_passed_only_for_a_symbol_that_the_import_library_has() {
    let script = Script::targeting(WINDOWS);
    let torch = ROCM.windows_wheel(&script.dir.join("venv"), &[]);
    write(
        torch.join("lib/torch_hip.lib"),
        images::import_library(&["something_else"]),
    );
    script
        .configure(&torch)
        .ok()
        .lacks("/INCLUDE")
        .has("warning[no-anchor]");
}

#[test]
fn conda_keeps_dlls_and_import_libraries_apart() {
    let script = Script::targeting(WINDOWS);
    let library = script.dir.join("conda/Library");
    CUDA.dlls(&library.join("bin"), &library.join("lib"), &[]);
    script
        .configure(&library)
        .ok()
        .has("/INCLUDE:")
        .has(format!("native={}", library.join("lib").display()));
    assert!(is_link_to(
        &script.profile.join("torch_cuda.dll"),
        &library.join("bin/torch_cuda.dll")
    ));
}

#[test]
fn field_failure_conda_with_a_machine_wide_cuda_path() {
    let script = Script::targeting(WINDOWS);
    let installs = script
        .root
        .join("Program Files/NVIDIA GPU Computing Toolkit/CUDA");
    let (twelve, thirteen) = (
        windows_toolkit(installs.join("v12.9"), "12.9", "bin"),
        windows_toolkit(installs.join("v13.0"), "13.0", "bin/x64"),
    );
    write(
        thirteen.join("cublas64_13.dll"),
        "a bare root is no place for a DLL",
    );
    let (conda, zip) = (script.dir.join("conda"), script.dir.join("libtorch"));
    CUDA.dlls(
        &zip.join("lib"),
        &zip.join("lib"),
        &["cudart64_13.dll", "cublas64_13.dll"],
    );
    let configure = || {
        script
            .configure(&zip)
            .env("CONDA_PREFIX", &conda)
            .env("CUDA_PATH", &twelve)
            .ok()
            .lacks("warning")
    };
    configure();
    assert!(is_link_to(
        &script.profile.join("cublas64_13.dll"),
        &thirteen.join("bin/x64/cublas64_13.dll")
    ));
    windows_toolkit(conda.join("Library"), "13.0", "bin");
    fs::write(
        conda.join("Library/bin/cublas64_13.dll"),
        images::dll(&[], &["from_conda"]),
    )
    .unwrap();
    configure();
    assert!(is_link_to(
        &script.profile.join("cublas64_13.dll"),
        &conda.join("Library/bin/cublas64_13.dll")
    ));
}

#[test]
fn field_failure_wheels_with_an_unknown_cupti_and_each_library_taken_away() {
    let names = [
        "cupti64_2031.4.7.dll",
        "cudart64_13.dll",
        "cublas64_13.dll",
        "cublasLt64_13.dll",
        "cufft64_12.dll",
        "nvrtc64_130_0.dll",
        "nvJitLink_130_0.dll",
    ];
    let script = Script::targeting(WINDOWS);
    let torch = CUDA.windows_wheel(&script.dir.join("venv"), &names);
    let bin = torch.with_file_name("nvidia").join("cu13/bin/x86_64");
    let restore = |name: &str| write(bin.join(name), images::dll(&[], &[]));
    names.iter().for_each(|name| drop(restore(name)));
    for name in names {
        fs::remove_file(bin.join(name)).unwrap();
        let failed = script
            .configure(&torch)
            .fails()
            .has(format!("{name} was not found"));
        assert_eq!(failed.stderr.matches("error[").count(), 1, "{failed}");
        restore(name);
    }
    let system = windows_toolkit(script.dir.join("cuda"), "13.0", "bin/x64");
    let builtins = restore("nvrtc-builtins64_132.dll");
    script
        .configure(&torch)
        .env("CUDA_PATH", &system)
        .env("PATH", script.path(&system.join("bin/x64")))
        .ok();
    assert!(
        names
            .iter()
            .all(|name| is_link_to(&script.profile.join(name), &bin.join(name)))
    );
    assert!(
        is_link_to(&script.profile.join("nvrtc-builtins64_132.dll"), &builtins),
        "it is loaded on first use"
    );
}

#[test]
fn field_failure_a_missing_or_old_visual_cpp_runtime() {
    let script = Script::targeting(WINDOWS);
    let torch = CUDA.windows_wheel(&script.dir.join("venv"), &["cupti64_13.dll"]);
    write(
        torch.join("lib/cupti64_13.dll"),
        images::dll(&["MSVCP140.dll!_Cnd_timedwait_for"], &[]),
    );
    let error = || {
        script
            .configure(&torch)
            .fails()
            .stderr
            .lines()
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        error(),
        "cuda-link: error[vc-runtime]: the Microsoft Visual C++ Redistributable is missing or too old"
    );
    let runtime = write(
        script.root.join("Windows/System32/msvcp140.dll"),
        images::dll(&[], &["_Cnd_wait"]),
    );
    assert_eq!(
        error(),
        "cuda-link: error[vc-runtime]: the Microsoft Visual C++ Redistributable is too old"
    );
    write(runtime, images::dll(&[], &["_Cnd_timedwait_for"]));
    script.configure(&torch).ok();
    assert!(!script.profile.join("msvcp140.dll").exists());
}

#[test]
fn a_debug_libtorch_and_mingw_are_refused_with_the_reason() {
    let script = Script::targeting(WINDOWS);
    let torch = CUDA.windows_wheel(&script.dir.join("venv"), &["MSVCP140D.dll"]);
    script
        .configure(&torch)
        .fails()
        .has("use the release download of libtorch, also for the dev profile");
    script
        .configure(&torch)
        .env("TARGET", "x86_64-pc-windows-gnu")
        .fails()
        .has("Microsoft's C++ ABI")
        .has("--target x86_64-pc-windows-msvc");
}

#[test]
fn staging_refreshes_its_own_files_and_leaves_the_user_s() {
    let script = Script::targeting(WINDOWS);
    let torch = CUDA.windows_wheel(&script.dir.join("venv"), &[]);
    script
        .configure(&torch)
        .env("CUDA_LINK_STAGE_DLLS", "0")
        .ok();
    assert!(!script.profile.join("c10.dll").exists());
    let users = write(script.profile.join("deps/c10.dll"), "the user's");
    script.configure(&torch).ok().has("warning[foreign-dll]");
    let upgraded = write(
        torch.join("lib/c10.dll"),
        images::dll(&[], &["overwritten in place"]),
    );
    script.configure(&torch).ok();
    fs::remove_file(&upgraded).unwrap();
    write(&upgraded, images::dll(&[], &["upgraded"]));
    write(
        script.profile.join(".cuda-link/.c10.dll.1.tmp"),
        "left by an interrupted run",
    );
    std::thread::scope(|scope| {
        (0..6).for_each(|_| drop(scope.spawn(|| script.configure(&torch).ok())))
    });
    assert!(
        ["c10.dll", "examples/c10.dll"]
            .iter()
            .all(|name| is_link_to(&script.profile.join(name), &upgraded))
    );
    assert_eq!(read(users), "the user's");
}

#[test]
fn staging_copies_once_across_volumes() {
    let (script, other_volume) = (Script::targeting(WINDOWS), dir_in("/dev/shm".as_ref()));
    let torch = CPU.windows_wheel(&other_volume, &[]);
    script.configure(&torch).ok();
    assert_eq!(
        fs::read(script.profile.join("c10.dll")).unwrap(),
        fs::read(torch.join("lib/c10.dll")).unwrap()
    );
    let first = fs::metadata(script.profile.join("c10.dll")).unwrap().ino();
    script.configure(&torch).ok().lacks("warning");
    assert_eq!(
        fs::metadata(script.profile.join("deps/c10.dll"))
            .unwrap()
            .ino(),
        first
    );
}

#[test]
fn rocm_s_parts_and_data_go_with_its_dlls() {
    let script = Script::targeting(WINDOWS);
    let torch = ROCM.windows_wheel(
        &script.dir.join("venv"),
        &["amdhip64_7.dll", "rocblas.dll", "hiprtc0701.dll"],
    );
    let dlls = [
        "amdhip64_7",
        "rocblas",
        "hiprtc0701",
        "amd_comgr0701",
        "hiprtc-builtins0701",
    ]
    .map(|name| format!("{name}.dll"));
    let names = Vec::from_iter(
        dlls.iter()
            .map(String::as_str)
            .chain(["rocblas/library/gfx1100.dat"]),
    );
    names
        .iter()
        .for_each(|name| drop(write(torch.join("lib").join(name), images::dll(&[], &[]))));
    script.configure(&torch).ok();
    assert!(names.iter().all(|name| is_link_to(
        &script.profile.join("deps").join(name),
        &torch.join("lib").join(name)
    )));

    let staged = script.profile.join("deps/rocblas/library/gfx1100.dat");
    std::fs::remove_file(&staged).unwrap();
    write(&staged, "copied by hand");
    script
        .configure(&torch)
        .ok()
        .has("[foreign-dll]")
        .has(&staged);
    assert_eq!(read(staged), "copied by hand");
}

#[test]
fn nvidia_s_archives_do_not_bring_a_second_c_runtime() {
    let script = Script::targeting(WINDOWS);
    let cuda = windows_toolkit(script.dir.join("cuda"), "13.0", "bin");
    write(cuda.join("lib/x64/cudart_static.lib"), "!<arch>\n");
    let configure = || {
        script
            .run(&["configure", "cuda_lib_static=cudart"])
            .env("CUDA_HOME", &cuda)
    };
    assert_eq!(configure().ok().linker_args(), ["/NODEFAULTLIB:libcmt.lib"]);
    configure()
        .env("CARGO_CFG_TARGET_FEATURE", "crt-static")
        .ok()
        .lacks("NODEFAULTLIB");
}
