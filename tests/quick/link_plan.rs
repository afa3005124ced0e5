//! The directives for each kind of target, and the checks that come before them.

use crate::support::fixtures::*;
use crate::support::*;

#[test]
fn elf_scopes_no_as_needed_to_each_library_and_sets_dt_rpath() {
    let script = Script::new();
    let root = CUDA.zip(script.dir.join("libtorch"));
    let linked = script
        .configure(&root)
        .ok()
        .lacks("copy-dt-needed")
        .lacks("warning")
        .has("rustc-cfg=cuda_link=\"cuda\"");
    let (args, backend) = (
        linked.linker_args(),
        text(root.join("lib/libtorch_cuda.so")),
    );
    assert_eq!(
        args[..5],
        [
            "--push-state",
            "--no-as-needed",
            &backend,
            "--pop-state",
            "--undefined=_ZN2at4cuda9warp_sizeEv"
        ]
    );
    assert_eq!(
        args[args.len() - 3..],
        ["-rpath", &text(root.join("lib")), "--disable-new-dtags"]
    );
    assert_eq!(
        linked.values("cargo:rustc-link-lib="),
        ["dylib=torch_cpu", "dylib=c10"]
    );
    script
        .configure(&root)
        .env("CUDA_LINK_RUNPATH", "Yes")
        .ok()
        .has("--enable-new-dtags");
    script
        .configure(&root)
        .env("RUSTC_LINKER", "/usr/bin/ld.lld")
        .ok()
        .lacks("-Xlinker");
}

#[test]
fn split_rocm_and_xpu_backends_are_kept() {
    for backends in [
        &["torch_cuda_cpp", "torch_cuda_cu"][..],
        &["torch_hip"],
        &["torch_xpu"],
    ] {
        let script = Script::new();
        let root = Torch { backends, ..CPU }.zip(script.dir.join("libtorch"));
        let linked = script
            .configure(&root)
            .ok()
            .has("cuda_link=\"gpu\"")
            .lacks("warning");
        assert!(backends.iter().all(|name| {
            linked
                .linker_args()
                .contains(&&*text(root.join(format!("lib/lib{name}.so"))))
        }));
    }
}

#[test]
fn apple_gets_an_rpath_and_no_gnu_flag_or_word_about_cuda() {
    let script = Script::targeting(MACOS);
    let root = CPU.dylibs(&script.dir.join("libtorch"));
    let linked = script
        .run(&["configure", "require_gpu"])
        .env("LIBTORCH", &root)
        .ok()
        .lacks("warning")
        .lacks("CUDA_HOME");
    assert_eq!(linked.linker_args(), ["-rpath", &text(root.join("lib"))]);
    assert_eq!(
        script
            .configure(&root)
            .env("CUDA_LINK_RPATH", " Origin")
            .ok()
            .rpaths(),
        ["@loader_path/lib", "@loader_path"]
    );
    write(
        root.join("lib/libc10.dylib"),
        images::dylib("@rpath/libc10.dylib", &["@rpath/libomp.dylib"], &[]),
    );
    script
        .configure(&root)
        .fails()
        .has("@rpath/libomp.dylib was not found")
        .lacks(" LD_LIBRARY_PATH");
}

#[test]
fn apple_s_bundles_and_absolute_names_get_advice_that_works() {
    let script = Script::targeting(MACOS);
    let root = CPU.dylibs(&script.dir.join("libtorch"));
    let mut bundle = images::dylib("_C.so", &[], &[]);
    bundle[12] = 8;
    let kept = format!(
        "keep={}",
        write(script.dir.join("torchvision/_C.so"), bundle).display()
    );
    script
        .configure(&root)
        .arg(kept)
        .fails()
        .has("_C.so cannot be kept: it is a bundle")
        .has("Library::new(");

    write(
        root.join("lib/libc10.dylib"),
        images::dylib("@rpath/libc10.dylib", &["/opt/omp/libomp.dylib"], &[]),
    );
    script
        .configure(&root)
        .fails()
        .has("install_name_tool -change /opt/omp/libomp.dylib COPY")
        .lacks("DYLD_");
    write(
        root.join("lib/libc10.dylib"),
        images::dylib("@rpath/libc10.dylib", &["@loader_path/libomp.dylib"], &[]),
    );
    script
        .configure(&root)
        .fails()
        .has("-change @loader_path/libomp.dylib COPY");
}

#[test]
fn apple_s_loader_path_starts_at_the_real_file() {
    let script = Script::targeting(MACOS);
    let (root, cellar) = (
        CPU.dylibs(&script.dir.join("libtorch")),
        script.dir.join("Cellar"),
    );
    write(
        cellar.join("libc10.dylib"),
        images::dylib("@rpath/libc10.dylib", &["@loader_path/libomp.dylib"], &[]),
    );
    std::fs::remove_file(root.join("lib/libc10.dylib")).unwrap();
    link(cellar.join("libc10.dylib"), root.join("lib/libc10.dylib"));
    write(
        root.join("lib/libomp.dylib"),
        images::dylib("libomp.dylib", &[], &[]),
    );
    script
        .configure(&root)
        .fails()
        .has(format!("{}/libomp.dylib was not found", cellar.display()));
    write(
        cellar.join("libomp.dylib"),
        images::dylib("libomp.dylib", &[], &[]),
    );
    script.configure(&root).ok();
}

#[test]
fn a_cpu_build_is_quiet_unless_a_gpu_is_required() {
    let script = Script::new();
    let root = CPU.zip(script.dir.join("libtorch"));
    script
        .configure(&root)
        .env("CUDA_HOME", "/nothing")
        .ok()
        .lacks("warning")
        .lacks("CUDA_HOME")
        .lacks("cuda_link=\"gpu\"");
    let failed = script
        .run(&["configure", "require_gpu"])
        .env("LIBTORCH", &root)
        .fails();
    failed
        .has(format!(
            "libtorch 2.15.0 (CPU) at {} has no GPU backend",
            root.display()
        ))
        .lacks("rustc-link");
}

#[test]
fn a_wrong_cpu_names_the_file_and_both_architectures() {
    let script = Script::targeting("powerpc64le-unknown-linux-gnu");
    let root = CUDA.zip(script.dir.join("libtorch"));
    let failed = script
        .configure(&root)
        .fails()
        .has(root.join("lib/libtorch_cuda.so"))
        .has(format!("built for {}", std::env::consts::ARCH))
        .has("powerpc64le");
    assert_eq!(failed.stderr.matches("error[").count(), 1);
}

#[test]
fn an_old_abi_asks_for_the_variable_before_the_link_fails() {
    let script = Script::new().with_tch("0.27.0");
    let root = Torch {
        old_abi: true,
        ..CUDA
    }
    .wheel(script.dir.join("venv"));
    script
        .configure(&root)
        .fails()
        .has("cxx-abi")
        .has("export LIBTORCH_CXX11_ABI=0");
    script
        .configure(&root)
        .env("LIBTORCH_CXX11_ABI", "0")
        .ok()
        .lacks("warning");
}

#[test]
fn every_absent_dependency_is_named_at_once() {
    let script = Script::new();
    let torch = CUDA.wheel(script.dir.join("venv"));
    for gone in ["nccl/lib/libnccl.so.2", "cu13/lib/libcublasLt.so.13"] {
        std::fs::remove_file(torch.with_file_name("nvidia").join(gone)).unwrap();
    }
    let failed = script
        .configure(&torch)
        .fails()
        .has("libnccl.so.2, libcublasLt.so.13 were not found")
        .has("needed by libtorch_cuda.so, ")
        .lacks("rustc-link");
    failed
        .has("libtorch_cuda.so -> libcublas.so.13")
        .has(torch.with_file_name("nvidia").join("nccl/lib"));
    // A program that is shipped elsewhere may find them there.
    script
        .configure(&torch)
        .env("CUDA_LINK_RPATH", "none")
        .ok()
        .has("warning[missing-library]");
}

#[test]
fn a_library_that_needs_a_newer_libstdcxx_than_there_is_names_both_files() {
    let script = Script::new();
    let build = |dir: &str, version: &str| {
        let map = write(
            script.dir.join("map"),
            format!("{version} {{ global: cxx_new; }};"),
        );
        shared(
            script.dir.join(dir).join("libstdc++.so.6"),
            &function("cxx_new", 0),
            &[],
            &[&format!("-Wl,--version-script={}", map.display())],
        )
    };
    let (newer, older) = (
        build("conda", "GLIBCXX_3.4.32"),
        build("root/usr/lib", "GLIBCXX_3.4.30"),
    );
    let root = CUDA.zip(script.dir.join("libtorch"));
    let backend = shared(
        root.join("lib/libtorch_cuda.so"),
        "int cxx_new(void); int f(void) { return cxx_new(); }",
        &[&newer],
        &[],
    );
    script
        .configure(&root)
        .fails()
        .has(format!("{} lacks GLIBCXX_3.4.32", older.display()))
        .has(backend);
}

#[test]
fn unknown_names_and_values_say_what_was_expected() {
    let script = Script::new();
    let root = CUDA.wheel(script.dir.join("venv"));
    script
        .configure(&root)
        .env("CUDA_LINK_RPATH", "relative")
        .fails()
        .has("CUDA_LINK_RPATH is \"relative\"")
        .has("absolute, origin, wheel or none");
    script
        .run(&["configure", "keep=torchaudio", "cuda_lib=cublaz"])
        .env("LIBTORCH", &root)
        .fails()
        .has("\"torchaudio\", was not found")
        .has("\"cublaz\" is not in");
}

#[test]
fn a_library_is_kept_without_libtorch_too() {
    let script = Script::new();
    let plugin = shared(
        script.package.join("libplugin.so"),
        &function("plugin", 0),
        &[],
        &[],
    );
    script
        .run(&["configure", "libtorch=false", "keep=libplugin.so"])
        .ok()
        .has(plugin)
        .has("--undefined=plugin");
}

#[test]
fn a_wheel_in_a_conda_environment_keeps_the_system_s_libstdcxx() {
    let script = Script::new();
    let torch = CUDA.wheel(script.dir.join("conda"));
    let runtimes = ["conda/lib", "root/usr/lib"]
        .map(|dir| shared(script.dir.join(dir).join("libstdc++.so.6"), "", &[], &[]));
    CUDA.libraries(&torch.join("lib"), &[&runtimes[0]]);
    assert_eq!(
        script.configure(&torch).ok().rpaths(),
        [text(torch.join("lib"))]
    );
}

#[test]
fn a_system_without_default_folders_is_trusted_for_its_c_and_cxx_runtimes() {
    let script = Script::new();
    let [libc, libstdcxx] = ["libc.so.6", "libstdc++.so.6"]
        .map(|name| shared(script.dir.join("store").join(name), "", &[], &[]));
    let root = CUDA.zip(script.dir.join("libtorch"));
    CUDA.libraries(&root.join("lib"), &[&libc, &libstdcxx]);
    script.configure(&root).ok().lacks("warning");
    link(libc, script.root.join("usr/lib/libc.so.6"));
    script
        .configure(&root)
        .fails()
        .has("libstdc++.so.6 was not found");
}

#[test]
fn a_bad_setting_hides_no_other_fault() {
    let script = Script::new();
    let failed = script
        .configure("/nothing")
        .env("CUDA_LINK_RPATH", "x")
        .env("CUDA_LINK_TIMEOUT", "y")
        .fails();
    failed
        .has("CUDA_LINK_RPATH is")
        .has("CUDA_LINK_TIMEOUT is")
        .has("LIBTORCH is");
}
