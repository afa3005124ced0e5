//! Doctor's findings. Their wording is in tests/quick/snapshots; `UPDATE_SNAPSHOTS=1` rewrites it.

use std::path::{Path, PathBuf};

use crate::support::fixtures::*;
use crate::support::project::{CONFIGURE, stand_in_tch};
use crate::support::*;

pub fn assert_snapshot(name: &str, actual: &str) {
    let path = Path::new(REPOSITORY)
        .join("tests/quick/snapshots")
        .join(format!("{name}.txt"));
    if variable("UPDATE_SNAPSHOTS").is_some() {
        write(&path, actual);
    }
    assert!(
        read(&path) == actual,
        "{} differs; the text is now:\n{actual}",
        path.display()
    );
}

/// A made-up machine, and a project on it that depends on the stand-in tch.
pub struct Machine {
    script: Script,
    app: Project,
}

impl Machine {
    pub fn new() -> Machine {
        let script = Script::new();
        let app = Project::new(
            &script.dir,
            "app",
            &format!("[dependencies]\n{}", stand_in_tch(&script.dir)),
        )
        .script(CONFIGURE)
        .main("fn main() {}");
        Machine { script, app }
    }

    pub fn at(&self, path: &str) -> PathBuf {
        self.script.dir.join(path)
    }

    pub fn doctor(&self) -> Run {
        let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
        self.app
            .cli(&["doctor", "--sysroot"])
            .arg(&self.script.root)
            .env("PATH", &self.script.bin)
            .env("RUSTC", rustc)
    }

    /// A program that needs these libraries, and has no rpath unless `flags` gives it one.
    pub fn program(&self, needs: &[&Path], flags: &[&str]) -> PathBuf {
        shared(self.at("out/program"), "", needs, flags)
    }

    pub fn driver(&self, version: &str, cuda: &str, capability: &str) {
        let real = shared(
            self.at(&format!("root/usr/lib/libcuda.so.{version}")),
            "",
            &[],
            &[],
        );
        link(&real, real.with_file_name("libcuda.so.1"));
        let body = format!(
            "[ $# = 0 ] && echo '| Driver Version: {version}  CUDA Version: {cuda} |' || echo {capability}"
        );
        shell_script(self.script.bin.join("nvidia-smi"), &body);
    }

    #[track_caller]
    fn expect(&self, name: &str, code: i32, run: Run) {
        let outcome = run.outcome();
        assert_eq!(outcome.code, Some(code), "{outcome}");
        let text = outcome
            .stdout
            .replace(&text(&*self.script.dir), "")
            .replace(&self.app.name, "app")
            .replace(&host(), "HOST");
        assert_snapshot(
            name,
            &text.replace(
                &format!("{}-linux-gnu", std::env::consts::ARCH),
                "MULTIARCH",
            ),
        );
    }
}

#[test]
fn a_healthy_project_passes_and_a_missing_gpu_is_a_fault_only_on_request() {
    let machine = Machine::new();
    let torch = CUDA.wheel(machine.at("venv"));
    toolkit(machine.at("root/usr/local/cuda-12.9"), "12.9");
    toolkit(machine.at("root/usr/local/cuda-13.0"), "13.0");
    machine.app.file(
        ".cargo/config.toml",
        &format!("[env]\nLIBTORCH = {{ value = \"../venv/{SITE}/torch\", relative = true }}"),
    );
    machine.expect("healthy", 0, machine.doctor());
    machine
        .doctor()
        .arg("--require-gpu")
        .fails()
        .has("error[no-gpu]");
    machine
        .doctor()
        .args(["--color", "always"])
        .ok()
        .has("\x1b[");
    machine
        .doctor()
        .env("CLICOLOR_FORCE", "1")
        .env("NO_COLOR", "1")
        .ok()
        .lacks("\x1b[");
    machine.driver("580.65.06", "13.0", "9.0");
    machine
        .doctor()
        .arg("--require-gpu")
        .fails()
        .has("compute capability 9.0")
        .has("error[unchecked]: app");

    let report: serde_json::Value =
        serde_json::from_str(&machine.doctor().arg("--json").ok().stdout).unwrap();
    assert_eq!(
        (&report["version"], &report["ok"]),
        (&1.into(), &true.into())
    );
    assert_eq!(
        report["libraries"][0]["path"],
        text(torch.join("lib/libtorch_cuda.so"))
    );
}

#[test]
fn a_cpu_libtorch_that_hides_a_cuda_one_comes_first() {
    let machine = Machine::new();
    CUDA.wheel(machine.at("venv"));
    machine.expect(
        "cpu-build",
        0,
        machine
            .doctor()
            .env("LIBTORCH", CPU.zip(machine.at("libtorch")))
            .env("VIRTUAL_ENV", machine.at("venv")),
    );
}

#[test]
fn debian_s_libtorch_and_a_tch_that_does_not_fit() {
    let machine = Machine::new();
    let multiarch = machine.at(&format!(
        "root/usr/lib/{}-linux-gnu",
        std::env::consts::ARCH
    ));
    CPU.libraries(&multiarch, &[]);
    Torch {
        version: "1.13.1",
        ..CPU
    }
    .headers(&machine.at("root/usr"));
    machine.expect("debian", 1, machine.doctor().env("LIBTORCH", multiarch));

    for manifest in [
        machine.app.dir.join("Cargo.toml"),
        machine.at("tch/Cargo.toml"),
    ] {
        write(&manifest, read(&manifest).replace("\"0.27", "\"0.20"));
    }
    let old = Torch {
        version: "2.2.2",
        old_abi: true,
        ..CUDA
    }
    .zip(machine.at("libtorch"));
    machine.expect("tch-version", 1, machine.doctor().env("LIBTORCH", old));
}

#[test]
fn a_dropped_backend_and_the_build_script_that_caused_it() {
    let machine = Machine::new();
    let root = CUDA.zip(machine.at("libtorch"));
    let program = machine.program(
        &[&root.join("lib/libtorch_cpu.so")],
        &[&format!("-Wl,-rpath,{}/lib", root.display())],
    );
    std::fs::rename(
        machine.app.dir.join("build.rs"),
        machine.app.dir.join("src/build.rs"),
    )
    .unwrap();
    machine.expect("dropped", 1, machine.doctor().arg(&program).arg("--tree"));
    std::fs::remove_file(machine.app.dir.join("src/build.rs")).unwrap();
    machine
        .doctor()
        .env("LIBTORCH", &root)
        .fails()
        .has("has no build script");
    machine.app.file(
        "build.rs",
        "fn main() { println!(\"cargo:rustc-link-arg=-Wl,--copy-dt-needed-entries\"); }",
    );
    machine.app.build().env("LIBTORCH", &root).outcome();
    let _ = std::fs::remove_file(machine.app.program());
    machine.expect("recipe", 1, machine.doctor().env("LIBTORCH", &root));
}

#[test]
fn missing_libraries_symbols_and_versions() {
    let machine = Machine::new();
    let torch = CUDA.wheel(machine.at("venv"));
    let backend = torch.join("lib/libtorch_cuda.so");
    machine.expect(
        "no-rpath",
        1,
        machine
            .doctor()
            .arg(machine.program(&[&backend], &[]))
            .env("LIBTORCH", &torch),
    );

    let rpath = format!("-Wl,-rpath,{}/lib", torch.display());
    let program = shared(
        machine.at("out/program"),
        "int _ZN2at5newerEv(void); int f(void) { return _ZN2at5newerEv(); }",
        &[&backend],
        &[&rpath],
    );
    machine.expect("missing-symbol", 1, machine.doctor().arg(&program));
    std::fs::remove_file(
        torch
            .with_file_name("nvidia")
            .join("cu13/lib/libcublasLt.so.13"),
    )
    .unwrap();
    machine
        .doctor()
        .arg(&program)
        .fails()
        .has("program -> libtorch_cuda.so -> libcublas.so.13");

    let versioned = |dir: &str, version: &str| {
        let map = write(machine.at("map"), format!("{version} {{ global: cxx; }};"));
        shared(
            machine.at(dir).join("libstdc++.so.6"),
            &function("cxx", 0),
            &[],
            &[&format!("-Wl,--version-script={}", map.display())],
        )
    };
    versioned("root/usr/lib", "GLIBCXX_3.4.30");
    let program = shared(
        machine.at("out/program"),
        "int cxx(void); int f(void) { return cxx(); }",
        &[&versioned("conda", "GLIBCXX_3.4.32")],
        &[],
    );
    machine.expect("glibcxx", 1, machine.doctor().arg(program));
}

#[test]
fn a_cudnn_on_the_library_path_is_a_warning_only_if_it_is_older() {
    let machine = Machine::new();
    let cudnn = |dir: &str, version: &str| {
        let real = shared(
            machine.at(dir).join(format!("libcudnn.so.{version}")),
            &format!("char version[] = \"{version}\";"),
            &[],
            &["-Wl,-soname,libcudnn.so.9"],
        );
        link(&real, real.with_file_name("libcudnn.so.9"));
        real
    };
    let program = machine.program(
        &[&cudnn("wheel", "9.10.2")],
        &[&format!(
            "-Wl,--enable-new-dtags,-rpath,{}",
            machine.at("wheel").display()
        )],
    );
    cudnn("older", "9.1.0");
    cudnn("newer", "9.20.0");
    machine.expect(
        "older-cudnn",
        0,
        machine
            .doctor()
            .arg(&program)
            .env("LD_LIBRARY_PATH", machine.at("older")),
    );
    machine
        .doctor()
        .arg(&program)
        .env("LD_LIBRARY_PATH", machine.at("newer"))
        .ok()
        .has("note[shadowed-library]")
        .lacks("warning[");
}

#[test]
fn an_executable_stack_matters_from_glibc_2_41() {
    let machine = Machine::new();
    let root = CPU.zip(machine.at("libtorch"));
    for (glibc, warns) in [("2.40", false), ("2.41", true)] {
        let map = write(
            machine.at("map"),
            format!("GLIBC_{glibc} {{ global: puts; }};"),
        );
        let libc = shared(
            machine.at("root/usr/lib/libc.so.6"),
            "int puts;",
            &[],
            &[&format!("-Wl,--version-script={}", map.display())],
        );
        shared(
            root.join("lib/libtorch_cpu.so"),
            "",
            &[&libc],
            &["-Wl,-z,execstack"],
        );
        assert_eq!(
            machine
                .doctor()
                .env("LIBTORCH", &root)
                .ok()
                .contains("executable-stack"),
            warns
        );
    }
    machine.expect(
        "executable-stack",
        0,
        machine.doctor().env("LIBTORCH", &root),
    );
}

#[test]
fn stub_compat_mismatched_and_old_drivers() {
    let machine = Machine::new();
    let torch = CUDA.wheel(machine.at("venv"));
    let doctor = || machine.doctor().env("LIBTORCH", &torch);
    machine.driver("575.57.08", "12.9", "9.0");
    machine.expect("old-driver", 1, doctor());
    link(
        shared(machine.at("cuda/lib64/stubs/libcuda.so"), "", &[], &[]),
        machine.at("cuda/lib64/stubs/libcuda.so.1"),
    );
    machine.expect(
        "stub",
        1,
        doctor().env("LD_LIBRARY_PATH", machine.at("cuda/lib64/stubs")),
    );
    link(
        shared(machine.at("cuda/compat/libcuda.so.550.54.15"), "", &[], &[]),
        machine.at("cuda/compat/libcuda.so.1"),
    );
    machine.expect(
        "compat",
        1,
        doctor().env("LD_LIBRARY_PATH", machine.at("cuda/compat")),
    );
    shell_script(
        machine.script.bin.join("nvidia-smi"),
        "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18",
    );
    machine.expect("mismatch", 1, doctor());
}

#[test]
fn wsl_s_driver_is_found_through_the_loader_s_configuration() {
    let machine = Machine::new();
    shell_script(
        machine.at("root/usr/lib/wsl/lib/nvidia-smi"),
        "[ $# = 0 ] && echo 'Driver Version: 581.15 CUDA Version: 13.0' || echo 8.9",
    );
    let doctor = || {
        machine
            .doctor()
            .env("LIBTORCH", CUDA.zip(machine.at("libtorch")))
    };
    doctor().ok().has("install the driver in Windows");
    shared(
        machine.at("root/usr/lib/wsl/lib/libcuda.so.1"),
        "",
        &[],
        &[],
    );
    write(
        machine.at("root/etc/ld.so.conf.d/ld.wsl.conf"),
        "/usr/lib/wsl/lib\n",
    );
    machine.expect("wsl", 0, doctor());
}

#[test]
fn an_amd_card_that_the_build_does_not_list() {
    let machine = Machine::new();
    let root = ROCM.zip(machine.at("libtorch"));
    let bundle = "__attribute__((section(\".hip_fatbin\"))) const char code[] = \"hipv4-amdgcn-amd-amdhsa--gfx90a hipv4-amdgcn-amd-amdhsa--gfx1030\";";
    shared(root.join("lib/libtorch_hip.so"), bundle, &[], &[]);
    write(
        machine.at("root/sys/class/kfd/kfd/topology/nodes/1/properties"),
        "simd_count 80\ngfx_target_version 100301\n",
    );
    machine.expect("amd", 1, machine.doctor().env("LIBTORCH", &root));
    machine
        .doctor()
        .env("LIBTORCH", &root)
        .env("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
        .ok()
        .lacks("CUDA");
}

#[test]
fn windows_programs_are_examined_on_any_host() {
    let machine = Machine::new();
    let [new, old] = [("2.15.0", "libtorch"), ("2.1.0", "old")].map(|(version, name)| {
        CUDA.dlls(
            &machine.at(name).join("lib"),
            &machine.at(name).join("lib"),
            &[],
        );
        write(
            machine.at(name).join("lib/torch_cpu.dll"),
            images::dll(&[], &["at_init", name]),
        );
        write(machine.at(name).join("build-version"), version);
        text(machine.at(name))
    });
    let program = write(
        machine.at("out/app.exe"),
        images::dll(&["torch_cpu.dll!at_init", "torch_cuda.dll"], &[]),
    );
    let doctor = |path: String| machine.doctor().arg(&program).env("WINEPATH", path);
    machine.expect("windows-root-on-path", 1, doctor(new.clone()));
    machine.expect(
        "windows-other-libtorch",
        1,
        doctor(format!("{old}/lib;{new}/lib")),
    );
    doctor(format!("{new}/lib")).ok().lacks("warning[");
    write(&program, images::dll(&["VCRUNTIME140_THREADS.dll"], &[]));
    machine.expect("vc-runtime", 1, doctor(String::new()));
}

#[test]
fn apple_advice_never_mentions_ld_library_path() {
    let machine = Machine::new();
    let root = CPU.dylibs(&machine.at("libtorch"));
    let program = write(
        machine.at("out/app"),
        images::dylib("app", &["@rpath/libtorch_cpu.dylib"], &[]),
    );
    machine.expect(
        "apple",
        1,
        machine
            .doctor()
            .arg(&program)
            .args(["--target", MACOS])
            .env("LIBTORCH", &root),
    );
    write(
        &program,
        images::dylib(
            "app",
            &["@rpath/libtorch_cpu.dylib"],
            &["@executable_path/../libtorch/lib"],
        ),
    );
    machine
        .doctor()
        .arg(&program)
        .ok()
        .lacks("CUDA")
        .lacks("GPU");
    machine
        .doctor()
        .arg(machine.app.dir.join("Cargo.toml"))
        .fails()
        .has("it is not a program or a shared library");
}

#[test]
fn advice_on_the_driver_fits_where_it_is_and_what_exists() {
    let machine = Machine::new();
    let root = CUDA.wheel(machine.at("venv"));
    let doctor = || machine.doctor().env("LIBTORCH", &root).fails();
    machine.driver("570.86", "12.8", "7.0");
    assert_eq!(
        doctor()
            .stdout
            .matches("The last tch that has one is 0.26")
            .count(),
        2
    );

    // WSL's own driver is another than that of the Linux package in the system's folder.
    let smi = machine.script.bin.join("nvidia-smi");
    shell_script(
        &smi,
        "echo '| Driver Version: 595.45  CUDA Version: 13.2 |'",
    );
    doctor()
        .has("[driver-mismatch]")
        .has("remove the package that has")
        .lacks("ld.so.conf");

    shell_script(
        &smi,
        "echo \"NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\"; exit 9",
    );
    doctor()
        .has("error[no-gpu]")
        .has("kernel module is not loaded");
}
