//! Every toolkit layout, and the choice between several.

use std::path::Path;

use crate::support::fixtures::*;
use crate::support::*;

fn chosen(run: Run) -> String {
    run.ok().values("root: ").concat()
}

fn targets() -> &'static str {
    if std::env::consts::ARCH == "aarch64" {
        "targets/sbsa-linux"
    } else {
        "targets/x86_64-linux"
    }
}

#[test]
fn system_layouts_are_found_with_no_variable() {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let (target_include, target_lib) = (
        format!("{}/include", targets()),
        format!("{}/lib", targets()),
    );
    for (root, include, lib) in [
        ("usr/local/cuda-11.8", "include", "lib64"),
        ("usr/local/cuda", &target_include, &target_lib),
        ("opt/cuda", "include", "lib"),
        ("usr", "include", &multiarch),
        ("usr", "include/cuda", "lib64"),
        (
            "opt/nvidia/hpc_sdk/Linux_x86_64/25.1/cuda/12.6",
            "include",
            "lib64",
        ),
    ] {
        let script = Script::new();
        let root = toolkit_in(script.root.join(root), "12.6", include, lib);
        let found = script.run(&["toolkit"]).ok().has("version: 12.6.86");
        assert_eq!(found.values("include: ")[0], text(root.join(include)));
        assert_eq!(found.values("lib: ")[0], text(root.join(lib)));
        assert!(
            found
                .values("lib: ")
                .iter()
                .all(|dir| Path::new(dir).is_dir())
        );
    }
}

#[test]
fn a_toolkit_from_apt_adds_no_system_folder() {
    let script = Script::new();
    let usr = toolkit_in(
        script.root.join("usr"),
        "11.8",
        "include",
        &format!("lib/{}-linux-gnu", std::env::consts::ARCH),
    );
    let linked = script
        .run(&["configure", "cuda_lib=cudart"])
        .env("PATH", script.path(&usr.join("bin")))
        .ok();
    linked
        .has("rustc-link-lib=dylib=cudart")
        .lacks("-rpath")
        .lacks(format!("native={}", usr.display()));
}

#[test]
fn the_hpc_sdk_keeps_its_math_libraries_apart() {
    let script = Script::new();
    let sdk = script.dir.join("sdk");
    toolkit(sdk.join("cuda/12.6"), "12.6");
    shared(
        sdk.join("math_libs/12.6/lib64/libcublas.so.12"),
        &function("cublasCreate", 0),
        &[],
        &[],
    );
    let linked = script
        .run(&["configure", "cuda_lib=cublas"])
        .env("NVHPC_ROOT", &sdk)
        .ok();
    assert_eq!(linked.rpaths(), [text(sdk.join("math_libs/12.6/lib64"))]);
}

#[test]
fn wheels_of_both_generations_are_found_in_the_active_venv() {
    let script = Script::new();
    let (old, new) = (script.dir.join("old"), script.dir.join("new"));
    let nvidia = venv(&old).join("nvidia");
    cuda_header(&nvidia.join("cuda_runtime/include"), "12.9");
    shared(
        nvidia.join("cuda_runtime/lib/libcudart.so.12"),
        &function("cudaFree", 0),
        &[],
        &[],
    );
    shared(
        nvidia.join("cublas/lib/libcublas.so.12"),
        &function("cublasCreate", 0),
        &[],
        &[],
    );
    script
        .run(&["toolkit"])
        .env("VIRTUAL_ENV", &old)
        .ok()
        .has("version: 12.9.0")
        .has(nvidia.join("cublas/lib"))
        .lacks("nvcc:");
    assert_eq!(
        script
            .run(&["configure", "cuda_lib=cublas"])
            .env("VIRTUAL_ENV", &old)
            .ok()
            .rpaths(),
        [text(nvidia.join("cublas/lib"))]
    );
    write(script.package.join("k.cu"), "");
    script
        .run(&["compile", "file=k.cu"])
        .env("VIRTUAL_ENV", &old)
        .fails()
        .has("no CUDA compiler")
        .has("passed over CUDA 12.9 without nvcc");

    let cu13 = toolkit_in(venv(&new).join("nvidia/cu13"), "13.2", "include", "lib");
    write(cu13.join("include/cccl/cub/cub.cuh"), "");
    script
        .run(&["toolkit"])
        .env("VIRTUAL_ENV", &new)
        .ok()
        .has(cu13.join("bin/nvcc"))
        .has(cu13.join("include/cccl"));
}

#[test]
fn conda_is_the_same_activated_on_path_or_named_by_its_target_folder() {
    let script = Script::new();
    let conda = toolkit_in(
        script.dir.join("conda"),
        "12.9",
        &format!("{}/include", targets()),
        &format!("{}/lib", targets()),
    );
    link(
        conda.join("bin/nvcc"),
        conda.join(targets()).join("bin/nvcc"),
    );
    toolkit(script.root.join("usr/local/cuda"), "13.0");
    for (name, value) in [
        ("CONDA_PREFIX", text(&conda)),
        ("PATH", script.path(&conda.join("bin"))),
        ("CUDA_PATH", text(conda.join(targets()))),
    ] {
        let found = script.run(&["toolkit"]).env(name, value).ok();
        assert_eq!(
            found.values("nvcc: "),
            [text(conda.join("bin/nvcc"))],
            "{name}"
        );
        assert_eq!(
            found.values("include: "),
            [text(conda.join(targets()).join("include"))],
            "{name}"
        );
    }
}

#[test]
fn nvcc_s_own_words_see_through_a_wrapper_and_a_scattered_install() {
    let script = Script::new();
    let (compiler, runtime) = (
        script.dir.join("store/nvcc"),
        toolkit_in(script.dir.join("store/cudart"), "12.4", "include", "lib"),
    );
    let real = nvcc(&compiler, "12.4");
    let runtime_text = runtime.display();
    write(
        compiler.join("dryrun.txt"),
        format!(
            "#$ INCLUDES=\"-I{runtime_text}/include\"\n#$ LIBRARIES= \"-L{runtime_text}/lib/stubs\" \"-L{runtime_text}/lib\"\n"
        ),
    );
    write(runtime.join("lib/stubs/libcuda.so"), "");
    shell_script(
        script.bin.join("nvcc"),
        &format!("exec {} \"$@\"", real.display()),
    );
    let found = script.run(&["toolkit"]).ok().has("version: 12.4.86");
    assert_eq!(found.values("lib: "), [text(runtime.join("lib"))]);
    assert_eq!(found.values("include: "), [text(runtime.join("include"))]);
}

#[test]
fn jetson_and_arm_servers_have_their_own_target_folders() {
    let script = Script::targeting(ARM);
    let cuda = script.root.join("usr/local/cuda");
    for target in ["sbsa-linux", "aarch64-linux", "x86_64-linux"] {
        toolkit_in(
            &cuda,
            "12.6",
            &format!("targets/{target}/include"),
            &format!("targets/{target}/lib"),
        );
    }
    script
        .run(&["toolkit"])
        .ok()
        .has("sbsa-linux/lib")
        .lacks("x86_64-linux/");
    write(script.root.join("etc/nv_tegra_release"), "# R36");
    script
        .run(&["toolkit"])
        .ok()
        .has("aarch64-linux/lib")
        .lacks("sbsa-linux");
}

#[test]
fn windows_layouts_keep_their_dlls_in_different_folders() {
    let installer = "root/Program Files/NVIDIA GPU Computing Toolkit/CUDA";
    for (root, release, bin) in [
        (&*format!("{installer}/v11.8"), "11.8", "bin"),
        (&format!("{installer}/v12.9"), "12.9", "bin"),
        (&format!("{installer}/v13.0"), "13.0", "bin/x64"),
        ("env/Library", "12.9", "bin"),
        ("env/Library", "13.0", "bin/x64"),
        ("env/Lib/site-packages/nvidia/cu13", "13.5", "bin/x86_64"),
        ("env/Lib/site-packages/nvidia/cuda_runtime", "12.9", "bin"),
    ] {
        let script = Script::targeting(WINDOWS);
        let root = windows_toolkit(script.dir.join(root), release, bin);
        let linked = script
            .run(&["configure", "cuda_lib=cudart"])
            .env("CONDA_PREFIX", script.dir.join("env"))
            .ok();
        linked.has(format!("native={}\n", root.join("lib/x64").display()));
        assert!(
            script
                .profile
                .join(format!("cudart64_{}.dll", &release[..2]))
                .is_file(),
            "{}",
            root.display()
        );
    }
}

#[test]
fn cuda_path_chooses_among_the_installer_s_toolkits() {
    let script = Script::targeting(WINDOWS);
    let installs = script
        .root
        .join("Program Files/NVIDIA GPU Computing Toolkit/CUDA");
    let [older, newest] = ["12.4", "12.9"].map(|release| {
        text(windows_toolkit(
            installs.join(format!("v{release}")),
            release,
            "bin",
        ))
    });
    assert_eq!(chosen(script.run(&["toolkit"])), newest);
    assert_eq!(
        chosen(script.run(&["toolkit"]).env("CUDA_PATH", &older)),
        older
    );
}

#[test]
fn a_variable_beats_the_environment_then_libtorch_s_major_then_the_newest() {
    let script = Script::new();
    let [old, _, twelve, newest] = ["11.8", "12.9", "12.10", "13.1"].map(|release| {
        text(toolkit(
            script.root.join(format!("usr/local/cuda-{release}")),
            release,
        ))
    });
    let find = || script.run(&["toolkit"]);
    assert_eq!(chosen(find()), newest);
    let libtorch = Torch {
        version: "2.10.0+cu128",
        ..CUDA
    }
    .zip(script.dir.join("libtorch"));
    assert_eq!(chosen(find().env("LIBTORCH", &libtorch)), twelve);
    let conda = text(toolkit(script.dir.join("conda"), "13.0"));
    assert_eq!(
        chosen(
            find()
                .env("LIBTORCH", &libtorch)
                .env("CONDA_PREFIX", &conda)
        ),
        conda
    );
    for (name, value) in [
        ("CUDA_HOME", old.clone()),
        ("CUDA_PATH", format!("'{old}/bin/' ")),
        ("NVCC", format!("{old}/bin/nvcc")),
        ("HOST_CUDA_HOME", old.clone()),
    ] {
        assert_eq!(
            chosen(find().env("CONDA_PREFIX", &conda).env(name, value)),
            old,
            "{name}"
        );
    }
    assert_eq!(chosen(find().env("CUDA_HOME", "")), newest);
}

#[test]
fn a_wrong_variable_is_an_error_and_nothing_else_is_tried() {
    let script = Script::new();
    let good = toolkit(script.root.join("usr/local/cuda"), "13.0");
    write(script.package.join("k.cu"), "");
    let failed = script
        .run(&["compile", "file=k.cu"])
        .env("CUDA_HOME", "/no/cuda")
        .fails();
    assert_eq!(failed.stdout, "");
    failed
        .has("CUDA_HOME is \"/no/cuda\", which does not exist")
        .has("expected /no/cuda/bin/nvcc")
        .has("fix: set CUDA_HOME");
    let with_colon = format!(":{}", good.display());
    script
        .run(&["toolkit"])
        .env("CUDA_HOME", &with_colon)
        .fails()
        .has(format!("\"{with_colon}\""))
        .has("has a colon")
        .lacks("found CUDA");
    script
        .run(&["toolkit"])
        .env("NVCC", "/no/nvcc")
        .fails()
        .has("NVCC is \"/no/nvcc\", which is not a program");
}

#[test]
fn a_library_from_a_toolkit_of_another_major_is_refused() {
    let script = Script::new();
    let cuda = toolkit(script.dir.join("cuda"), "12.9");
    let run = script
        .run(&["configure", "cuda_lib=curand"])
        .env("LIBTORCH", CUDA.wheel(script.dir.join("venv")));
    run.env("CUDA_HOME", cuda)
        .fails()
        .has("toolkit-version")
        .has("set CUDA_HOME to a CUDA 13 toolkit");
}

#[test]
fn the_driver_is_linked_from_a_stub_or_wsl_and_never_enters_an_rpath() {
    let script = Script::new();
    let cuda = toolkit(script.root.join("usr/local/cuda"), "13.0");
    let link_driver = || script.run(&["configure", "cuda_lib=cuda", "cuda_lib=cudart"]);
    link_driver().fails().has("\"cuda\" is not in CUDA 13.0");
    shared(
        script.root.join("usr/lib/wsl/lib/libcuda.so.1"),
        &function("cuInit", 0),
        &[],
        &[],
    );
    write(
        script.root.join("etc/ld.so.conf.d/ld.wsl.conf"),
        "/usr/lib/wsl/lib\n",
    );
    assert_eq!(
        link_driver().ok().has("dylib=cuda\n").rpaths(),
        [text(cuda.join("lib64"))]
    );
    shared(
        cuda.join("lib64/stubs/libcuda.so"),
        &function("cuInit", 0),
        &[],
        &[],
    );
    link_driver().ok().has("dylib=cuda\n").lacks("stubs");
}

#[test]
fn rocm_is_found_for_a_libtorch_that_needs_it() {
    for (place, variable) in [
        ("root/opt/rocm", ""),
        ("sdk", "ROCM_PATH"),
        ("sdk", "ROCM_HOME"),
        ("sdk", "PATH"),
        ("venv/lib/python3.12/site-packages/_rocm_sdk_core", ""),
    ] {
        let script = Script::new();
        let (rocm, torch) = (script.dir.join(place), ROCM.wheel(script.dir.join("venv")));
        let runtime = shared(
            rocm.join("lib/libamdhip64.so.7"),
            &function("hipFree", 0),
            &[],
            &[],
        );
        shell_script(rocm.join("hip/bin/hipcc"), "");
        ROCM.libraries(&torch.join("lib"), &[&runtime]);
        let value = if variable == "PATH" {
            script.path(&rocm.join("hip/bin"))
        } else {
            text(&rocm)
        };
        let linked = script
            .configure(&torch)
            .envs((!variable.is_empty()).then_some((variable, value)))
            .ok();
        assert_eq!(
            linked.rpaths(),
            [text(torch.join("lib")), text(rocm.join("lib"))],
            "{place} {variable}"
        );
        linked.lacks("CUDA_HOME").lacks("warning");
    }
}

#[test]
fn a_docs_build_needs_nothing_and_runs_no_tools() {
    let script = Script::new();
    write(script.package.join("scale.cu"), "");
    let log = script.dir.join("log");
    let tool = shell_script(
        script.bin.join("nvcc"),
        &format!("echo ran > {}", log.display()),
    );
    for words in [
        &["configure", "libtorch", "require_gpu"][..],
        &["compile", "file=scale.cu", "torch"],
        &["compile", "file=scale.cu", "ptx"],
    ] {
        script
            .run(words)
            .env("DOCS_RS", "1")
            .env("CARGO", &tool)
            .ok()
            .lacks("rustc-link")
            .lacks("warning");
    }
    assert!(!log.exists());
    assert!(read(script.out_dir().join("kernels.rs")).contains("pub const SCALE: &str = \"\";"));
}
