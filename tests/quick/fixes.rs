//! For each code, a test makes the fault, does what the printed fix says, and sees the fault gone.
//!
//! A command in a fix is run as it is printed. Where the fix is prose, the test checks the words that it follows.

use std::fs;
use std::path::{Path, PathBuf};

use crate::doctor::Machine;
use crate::freshness::KernelApp;
use crate::kernels::Bench;
use crate::support::fixtures::*;
use crate::support::project::{CONFIGURE, PROBE, stand_in_tch};
use crate::support::*;
use crate::wheels::{MATURIN, extension};

/// The codes whose fix no test here can carry out, and what it would take.
const UNTESTED: [(&str, &str); 5] = [
    ("driver-mismatch", "a reboot of a machine with a driver"),
    (
        "driver-too-old",
        "an upgrade of a real driver, or PyTorch's own index",
    ),
    (
        "no-gpu",
        "a GPU, and a driver or its kernel module to install",
    ),
    (
        "no-anchor",
        "Windows with a ROCm libtorch, for the program to open it",
    ),
    ("licence", "a person to read the terms"),
];

#[test]
fn every_code_has_a_test_here_or_a_reason_to_have_none() {
    let manual = read(Path::new(REPOSITORY).join("docs/troubleshooting.md"));
    let rows = manual
        .split_once("## The codes")
        .unwrap()
        .1
        .lines()
        .filter_map(|line| line.strip_prefix("| `"));
    let codes = Vec::from_iter(rows.map(|row| row.split('`').next().unwrap()));
    assert!(codes.len() > 40);
    for code in codes {
        let is_tested =
            include_str!("fixes.rs").contains(&format!("#[test]\nfn {}(", code.replace('-', "_")));
        assert_ne!(
            is_tested,
            UNTESTED.iter().any(|(untested, _)| *untested == code),
            "{code}"
        );
    }
}

/// The fix that was printed for one code.
pub struct Fix {
    code: &'static str,
    text: String,
}

impl Fix {
    #[track_caller]
    pub fn printed(code: &'static str, run: Run) -> Fix {
        let outcome = run.outcome().has(format!("[{code}]"));
        let all = format!("{}{}", outcome.stdout, outcome.stderr);
        let finding = all.split_once(&format!("[{code}]")).unwrap().1;
        let fix = finding
            .split_once("  fix: ")
            .map_or(finding, |(_, fix)| fix);
        Fix {
            code,
            text: fix.lines().next().unwrap().to_owned(),
        }
    }

    #[track_caller]
    pub fn says(self, words: impl AsRef<Path>) -> Fix {
        assert!(
            self.text.contains(&text(&words)),
            "{:?} is not in {:?}",
            words.as_ref(),
            self.text
        );
        self
    }

    /// What its `export` sets.
    #[track_caller]
    fn exported(&self) -> [(String, String); 1] {
        let words = shlex::split(self.text.split_once("export ").expect(&self.text).1).unwrap();
        let (name, value) = words[0].trim_end_matches(',').split_once('=').unwrap();
        [(name.to_owned(), value.to_owned())]
    }

    /// Its first cargo command, to be run in the project.
    #[track_caller]
    pub fn cargo(&self, project: &Project) -> Run {
        let command = self
            .text
            .split('`')
            .find_map(|piece| piece.strip_prefix("cargo "))
            .expect(&self.text);
        let words = shlex::split(command).unwrap();
        let words = Vec::from_iter(words.iter().map(String::as_str));
        if words[0] == "cuda-link" {
            project.cli(&words[1..])
        } else {
            project.cargo(&words)
        }
    }

    #[track_caller]
    pub fn has_cured(&self, run: Run) -> Outcome {
        run.ok().lacks(format!("[{}]", self.code))
    }
}

fn tch_app(dir: &Path) -> Project {
    let code = format!("use tch as _;{PROBE}fn main() {{ println!(\"{{}}\", report()); }}");
    Project::new(
        dir,
        "app",
        &format!("[dependencies]\n{}", stand_in_tch(dir)),
    )
    .main(&code)
}

#[test]
fn bad_value() {
    let script = Script::new();
    let root = CUDA.zip(script.dir.join("libtorch"));
    let fix = Fix::printed(
        "bad-value",
        script.configure(&root).env("CUDA_LINK_RPATH", "orign"),
    )
    .says("to absolute, origin");
    fix.has_cured(script.configure(&root).env("CUDA_LINK_RPATH", "origin"));
}

#[test]
fn bad_path() {
    let script = Script::new();
    let root = CPU.zip(script.dir.join("lib\"torch"));
    let configure = |root: &Path| script.run(&["configure", "pin"]).env("LIBTORCH", root);
    let fix = Fix::printed("bad-path", configure(&root)).says("name a link to it");
    link(&root, script.dir.join("plain"));
    fix.has_cured(configure(&script.dir.join("plain")));
}

#[test]
fn no_answer() {
    let bench = Bench::new("13.2");
    shell_script(bench.script.bin.join("nvidia-smi"), "sleep 2; echo 8.6");
    let fix = Fix::printed(
        "no-answer",
        bench.compile(&[]).env("CUDA_LINK_TIMEOUT", "1"),
    );
    fix.has_cured(bench.compile(&[]).envs(fix.exported()))
        .has("CUDA_LINK_ARCHS=sm_86");
}

#[test]
fn unsupported_target() {
    let script = Script::targeting("x86_64-pc-windows-gnu");
    let torch = CUDA.windows_wheel(&script.dir.join("venv"), &[]);
    let fix = Fix::printed("unsupported-target", script.configure(&torch))
        .says(format!("--target {WINDOWS}"));
    fix.has_cured(script.configure(&torch).env("TARGET", WINDOWS));
}

#[test]
fn libtorch_not_found() {
    let dir = dir();
    let app = tch_app(&dir);
    CUDA.wheel(dir.join("venv"));
    let fix = Fix::printed("libtorch-not-found", app.cli(&["init"])).says("activate it");
    fix.has_cured(fix.cargo(&app).envs(activated(&dir.join("venv"))));
    app.cargo(&["run"]).ok().has("libtorch_cuda.so");

    fs::remove_dir_all(app.dir.join(".cuda-link")).unwrap();
    let fix = Fix::printed("libtorch-not-found", app.cli(&["doctor"]));
    fix.cargo(&app).envs(activated(&dir.join("venv"))).ok();
    fix.has_cured(app.cargo(&["run"]));
}

#[test]
fn torch_sys_disagrees() {
    let script = Script::new().with_tch("0.27.0");
    let fix = Fix::printed(
        "torch-sys-disagrees",
        script.configure(CUDA.zip(script.dir.join("libtorch")).join("lib")),
    );
    fix.has_cured(script.run(&["configure"]).envs(fix.exported()));
}

#[test]
fn damaged_file() {
    let script = Script::new();
    let root = CUDA.zip(script.dir.join("libtorch"));
    write(root.join("lib/libc10.so"), "");
    let fix = Fix::printed("damaged-file", script.configure(&root)).says("install it again");
    fix.has_cured(script.configure(CUDA.zip(&root)));
}

#[test]
fn wrong_cpu() {
    let script = Script::targeting("powerpc64le-unknown-linux-gnu");
    let root = CUDA.zip(script.dir.join("libtorch"));
    let fix = Fix::printed("wrong-cpu", script.configure(&root)).says("change --target");
    fix.has_cured(script.configure(&root).env("TARGET", host()));
}

#[test]
fn cpu_build() {
    let script = Script::new();
    CUDA.wheel(script.dir.join("venv"));
    let configure = || {
        script
            .run(&["configure", "require_gpu"])
            .env("VIRTUAL_ENV", script.dir.join("venv"))
    };
    let fix = Fix::printed(
        "cpu-build",
        configure().env("LIBTORCH", CPU.zip(script.dir.join("cpu"))),
    );
    fix.has_cured(configure().envs(fix.exported()))
        .has("cuda_link=\"cuda\"");
}

#[test]
fn tch_version() {
    let script = Script::new().with_tch("0.27.0");
    let old = Torch {
        version: "2.13.0",
        ..CUDA
    }
    .zip(script.dir.join("old"));
    let fix = Fix::printed("tch-version", script.configure(&old))
        .says("install torch 2.15.0, or use tch 0.26");
    fix.has_cured(script.configure(CUDA.zip(script.dir.join("new"))));
    fix.has_cured(script.with_tch("0.26.0").configure(&old));
}

#[test]
fn cxx_abi() {
    let script = Script::new().with_tch("0.27.0");
    let root = Torch {
        old_abi: true,
        ..CUDA
    }
    .zip(script.dir.join("libtorch"));
    let fix = Fix::printed("cxx-abi", script.configure(&root));
    fix.has_cured(script.configure(&root).envs(fix.exported()));
}

#[test]
fn debug_runtime() {
    let script = Script::targeting(WINDOWS);
    let debug = CUDA.windows_wheel(&script.dir.join("debug"), &["ucrtbased.dll"]);
    let fix =
        Fix::printed("debug-runtime", script.configure(debug)).says("use the release download");
    fix.has_cured(script.configure(CUDA.windows_wheel(&script.dir.join("release"), &[])));
}

#[test]
fn torch_sys_stale() {
    let dir = dir();
    // The torch-sys of other tests must not be marked.
    let app = tch_app(&dir)
        .script(CONFIGURE)
        .in_target(dir.join("target"));
    let root = |version, threads| {
        Torch {
            version,
            threads,
            ..CUDA
        }
        .wheel(dir.join("venv"))
    };
    let torch = root("2.15.0", 1);
    let run = || app.cargo(&["run"]).env("LIBTORCH", &torch);
    let bypassing = || run().env("LIBTORCH_BYPASS_VERSION_CHECK", "1");
    run().ok();
    root("2.15.1", 2);
    Fix::printed(
        "torch-sys-stale",
        app.cli(&["doctor"]).env("LIBTORCH", &torch),
    )
    .says("build again");
    let fix = Fix::printed("torch-sys-stale", bypassing()).says("build again");
    fix.has_cured(bypassing()).has("threads 2");
}

#[test]
fn build_script() {
    let dir = dir();
    let (app, root) = (tch_app(&dir), CUDA.zip(dir.join("libtorch")));
    let doctor = || app.cli(&["doctor"]).env("LIBTORCH", &root);
    let fix = Fix::printed("build-script", doctor());
    fix.cargo(&app).env("LIBTORCH", &root).ok();
    fix.has_cured(doctor());

    app.file(
        "Cargo.toml",
        &read(app.dir.join("Cargo.toml")).replace(&format!("{REPOSITORY:?}"), "\"/gone\""),
    );
    app.cli(&["init"]).fails().has("/gone");
    let mut fix = Fix::printed("build-script", doctor()).says("--path DIR");
    fix.text = fix.text.replace("DIR", REPOSITORY);
    fix.cargo(&app).ok();
    fix.has_cured(doctor());
    app.cargo(&["run"]).ok().has("libtorch_cuda.so");
}

#[test]
fn vendored_libtorch() {
    let dir = dir();
    let (project, torch) = (
        extension(&dir, MATURIN).script(CONFIGURE),
        CUDA.wheel(dir.join("venv")),
    );
    let by_maturin = || {
        project
            .build()
            .env("LIBTORCH", &torch)
            .env("PYO3_BUILD_EXTENSION_MODULE", "1")
    };
    let fix = Fix::printed("vendored-libtorch", by_maturin());
    fix.cargo(&project).env("LIBTORCH", &torch).ok();
    fix.has_cured(by_maturin());
}

#[test]
fn build_path() {
    let dir = dir();
    let (project, torch) = (
        extension(&dir, MATURIN).script(CONFIGURE),
        CUDA.wheel(dir.join("venv")),
    );
    let installed = CUDA.wheel(dir.join("other")).with_file_name("a/a.so");
    let doctor = || {
        project.build().env("LIBTORCH", &torch).ok();
        write(
            &installed,
            fs::read(
                project
                    .target_dir
                    .join(format!("debug/lib{}.so", project.name)),
            )
            .unwrap(),
        );
        cli(&["doctor"], &dir).arg(&installed)
    };
    let fix = Fix::printed("build-path", doctor());
    fix.cargo(&project).env("LIBTORCH", &torch).ok();
    fix.has_cured(doctor());
}

#[test]
fn wheel_torch() {
    let dir = dir();
    let (project, torch) = (
        extension(&dir, MATURIN).script(CONFIGURE),
        CUDA.wheel(dir.join("venv")),
    );
    let build = || {
        project
            .build()
            .env("LIBTORCH", &torch)
            .env("CUDA_LINK_RPATH", "wheel")
    };
    let fix = Fix::printed("wheel-torch", build())
        .says("list \"torch==2.15.0\" in its [project] dependencies");
    project.file(
        "pyproject.toml",
        &format!("{MATURIN}dependencies = [\"torch==2.15.0\"]\n"),
    );
    fix.has_cured(build());
}

#[test]
fn backend_dropped() {
    let dir = dir();
    let (app, root) = (tch_app(&dir), CUDA.zip(dir.join("libtorch")));
    let doctor = || {
        app.build().env("LIBTORCH", &root).ok();
        app.cli(&["doctor"])
            .arg(app.program())
            .env("LIBTORCH", &root)
            .env("LD_LIBRARY_PATH", root.join("lib"))
    };
    let fix = Fix::printed("backend-dropped", doctor());
    fix.cargo(&app).env("LIBTORCH", &root).ok();
    fix.has_cured(doctor());
    start(&app.program()).has("libtorch_cuda.so");
}

#[test]
fn no_rpath() {
    let dir = dir();
    let (app, root) = (
        tch_app(&dir).script(CONFIGURE),
        CUDA.zip(dir.join("libtorch")),
    );
    let edit = |old, new: &str| {
        _ = app.file(
            "Cargo.toml",
            &read(app.dir.join("Cargo.toml")).replace(old, new),
        )
    };
    edit("tch = {", "tch = { features = [\"download-libtorch\"],");
    let build = || app.build().env("STAND_IN_DOWNLOAD", &root);
    let fix = Fix::printed("no-rpath", build()).says("add torch-sys to [dependencies]");
    edit(
        "[dependencies]",
        &format!(
            "[dependencies]\ntorch-sys = {{ path = {:?} }}",
            dir.join("torch-sys")
        ),
    );
    fix.has_cured(build());
    start(&app.program()).has("threads 7");
}

#[test]
fn shadowed_library() {
    let machine = Machine::new();
    let (matching, old) = (
        CUDA.zip(machine.at("own")),
        Torch {
            version: "2.13.0",
            ..CUDA
        }
        .zip(machine.at("old")),
    );
    let runpath = format!("-Wl,--enable-new-dtags,-rpath,{}/lib", matching.display());
    let program = machine.program(
        &[
            &matching.join("lib/libtorch_cuda.so"),
            &matching.join("lib/libc10.so"),
        ],
        &[&runpath],
    );
    let fix = Fix::printed(
        "shadowed-library",
        machine
            .doctor()
            .arg(&program)
            .env("LD_LIBRARY_PATH", old.join("lib")),
    );
    fix.says(format!("take {}/lib off LD_LIBRARY_PATH", old.display()))
        .has_cured(machine.doctor().arg(&program));
}

/// The redistributable is a stand-in.
#[test]
fn vc_runtime() {
    let machine = Machine::new();
    let program = write(
        machine.at("out/app.exe"),
        images::dll(&["VCRUNTIME140_THREADS.dll"], &[]),
    );
    let fix = Fix::printed("vc-runtime", machine.doctor().arg(&program)).says("install the latest");
    write(
        machine.at("root/Windows/System32/vcruntime140_threads.dll"),
        images::dll(&[], &["threads"]),
    );
    fix.has_cured(machine.doctor().arg(&program));
}

#[test]
fn missing_library() {
    let dir = dir();
    let cuda = toolkit(dir.join("cuda"), "13.2");
    let runtime = Project::new(&dir, "runtime", "")
        .library("unsafe extern \"C\" { pub safe fn cudaFree() -> i32; }");
    let lines = format!(
        "cargo::rustc-link-lib=cudart\ncargo::rustc-link-search={}/lib64",
        cuda.display()
    );
    runtime.file("build.rs", &format!("fn main() {{ println!({lines:?}); }}"));
    let app = Project::new(
        &dir,
        "app",
        &format!("[dependencies]\n{}", runtime.dependency("runtime")),
    );
    let app = app.main("fn main() { println!(\"freed {}\", runtime::cudaFree()); }");
    let with_toolkit = |run: Run| {
        run.env("CUDA_HOME", &cuda)
            .env("XDG_CACHE_HOME", dir.join("cache"))
    };
    with_toolkit(app.build()).ok();

    with_toolkit(app.cli(&["exec", "--no-nvcc", "--", CLI, "doctor"]))
        .fails()
        .has("libcudart.so.13 was not found");
    let fix = Fix::printed("missing-library", with_toolkit(app.cli(&["doctor"])));
    app.add_to_manifest(&format!(
        "[package.metadata.cuda-link]\n{}",
        fix.text.split('`').nth(1).unwrap()
    ));
    with_toolkit(fix.cargo(&app)).ok();
    with_toolkit(app.build()).ok();
    fix.has_cured(with_toolkit(app.cli(&["doctor"])));
    start(&app.program()).has("freed 0");
}

#[test]
fn missing_library_in_the_dependent_of_a_library_that_pins_nothing() {
    let dir = dir();
    let root = CUDA.zip(dir.join("libtorch"));
    let manifest = format!(
        "[package.metadata.cuda-link]\npin = false\n[dependencies]\n{}",
        stand_in_tch(&dir)
    );
    let app = Project::new(&dir, "library", &manifest)
        .script(CONFIGURE)
        .library(PROBE)
        .dependent();
    let doctor = || {
        app.build().env("LIBTORCH", &root).ok();
        app.cli(&["doctor"]).env("LIBTORCH", &root)
    };
    assert_eq!(
        doctor().fails().stdout.matches("[missing-library]").count(),
        1
    );
    let fix = Fix::printed("missing-library", doctor());
    fix.cargo(&app).env("LIBTORCH", &root).ok();
    fix.has_cured(doctor());
    start(&app.program()).has("libtorch_cuda.so");
}

#[test]
fn missing_symbol() {
    let machine = Machine::new();
    let new = shared(
        machine.at("new/libnccl.so.2"),
        &function("ncclCommGrow", 1),
        &[],
        &[],
    );
    let old = shared(
        machine.at("old/libnccl.so.2"),
        &function("ncclCommInit", 1),
        &[],
        &[],
    );
    let runpath = format!(
        "-Wl,--enable-new-dtags,-rpath,{}",
        machine.at("new").display()
    );
    let code = "int ncclCommGrow(void); int go(void) { return ncclCommGrow(); }";
    let program = shared(machine.at("out/program"), code, &[&new], &[&runpath]);
    let fix = Fix::printed(
        "missing-symbol",
        machine
            .doctor()
            .arg(&program)
            .env("LD_LIBRARY_PATH", old.parent().unwrap()),
    );
    fix.says("old off LD_LIBRARY_PATH")
        .has_cured(machine.doctor().arg(&program));
}

#[test]
fn executable_stack() {
    let machine = Machine::new();
    let root = CPU.zip(machine.at("libtorch"));
    let map = format!(
        "-Wl,--version-script={}",
        write(machine.at("map"), "GLIBC_2.41 { global: puts; };").display()
    );
    let libc = shared(
        machine.at("root/usr/lib/libc.so.6"),
        "int puts;",
        &[],
        &[&map],
    );
    let doctor = |flag| {
        shared(root.join("lib/libtorch_cpu.so"), "", &[&libc], &[flag]);
        machine.doctor().env("LIBTORCH", &root)
    };
    Fix::printed("executable-stack", doctor("-Wl,-z,execstack"))
        .says("upgrade it")
        .has_cured(doctor("-Wl,-z,noexecstack"));
}

#[test]
fn foreign_dll() {
    let script = Script::targeting(WINDOWS);
    let torch = CUDA.windows_wheel(&script.dir.join("venv"), &[]);
    let foreign = write(script.profile.join("c10.dll"), "the user's");
    let fix = Fix::printed("foreign-dll", script.configure(&torch)).says("delete it");
    fs::remove_file(foreign).unwrap();
    fix.has_cured(script.configure(&torch));
}

#[test]
fn toolkit_not_found() {
    let bench = Bench::new("13.2");
    let moved = bench.script.dir.join("moved");
    fs::rename(&bench.cuda, &moved).unwrap();
    let fix =
        Fix::printed("toolkit-not-found", bench.compile(&[])).says("set CUDA_HOME to a toolkit");
    fix.has_cured(bench.compile(&[]).env("CUDA_HOME", moved));
}

#[test]
fn toolkit_version() {
    let bench = Bench::new("12.9");
    let root = CUDA.zip(bench.script.dir.join("libtorch"));
    let configure = || {
        bench
            .script
            .run(&["configure", "cuda_lib=cudart"])
            .env("LIBTORCH", &root)
    };
    let fix =
        Fix::printed("toolkit-version", configure()).says("set CUDA_HOME to a CUDA 13 toolkit");
    fix.has_cured(configure().env("CUDA_HOME", toolkit(bench.script.dir.join("cuda"), "13.2")));
}

#[test]
fn host_compiler() {
    let bench = Bench::new("13.2");
    write(
        bench.cuda.join("include/crt/host_config.h"),
        "#if __GNUC__ > 14\n#error too new\n#endif\n",
    );
    bench.script.gcc("g++-14", 14);
    let too_new = bench.script.gcc("g++-16", 16);
    let fix = Fix::printed("host-compiler", bench.compile(&[]).env("CXX", &too_new));
    fix.has_cured(bench.compile(&[]).env("CXX", &too_new).envs(fix.exported()));
}

#[test]
fn architecture() {
    let bench = Bench::new("13.2");
    let fix = Fix::printed("architecture", bench.compile(&["require_arch"]));
    fix.has_cured(bench.compile(&["require_arch"]).envs(fix.exported()));
    let compile = |list| bench.compile(&[]).env("TORCH_CUDA_ARCH_LIST", list);
    Fix::printed("architecture", compile("7.0 8.0"))
        .says("take \"7.0\" out of")
        .has_cured(compile("8.0"));
}

#[test]
fn kernel_source() {
    let bench = Bench::new("13.2");
    let fix = Fix::printed("kernel-source", bench.script.run(&["compile", "file=a.cu"]))
        .says("from the folder that has Cargo.toml");
    fix.has_cured(bench.script.run(&["compile", "file=k/a.cu"]));
}

#[test]
fn stale_kernel() {
    // All of its sources are outside the package.
    let app = KernelApp::new(".file(\"../outside/a.cu\")");
    app.source("../outside/a.cu", "#include \"v.h\"");
    app.header("../outside/v.h", 1);
    assert_eq!(app.value(), 1);
    app.header("../outside/v.h", 2);
    let fix = Fix::printed(
        "stale-kernel",
        app.with_toolkit(app.project.cli(&["doctor"])),
    );
    fix.cargo(&app.project).ok();
    assert_eq!(app.value(), 2);
    fix.has_cured(app.with_toolkit(app.project.cli(&["doctor"])));
}

#[test]
fn compile_failed() {
    let bench = Bench::new("13.2");
    bench.file("k/a.cu", "#include <v.h>");
    let fix = Fix::printed("compile-failed", bench.compile(&["include=headers"]))
        .says("there is no such folder");
    bench.file("headers/v.h", "");
    fix.has_cured(bench.compile(&["include=headers"]));
}

#[test]
fn compiler_warning() {
    let bench = Bench::new("13.2");
    let fix = Fix::printed(
        "compiler-warning",
        bench.compile(&["arch=9.0", "flag=--keep"]),
    )
    .says("add --keep-dir");
    fix.has_cured(bench.compile(&["flag=--keep", "flag=--keep-dir=k"]));
}

#[test]
fn quick_kernels() {
    let bench = Bench::new("13.2");
    write(bench.cuda.join("help.txt"), "--Ofast-compile");
    let fix = Fix::printed(
        "quick-kernels",
        bench.compile(&["arch=9.0"]).env("CUDA_LINK_QUICK", "1"),
    )
    .says("Unset it");
    fix.has_cured(bench.compile(&[]));
}

/// A machine with a stand-in for the driver and for nvidia-smi, and a libtorch for it.
fn with_driver(capability: &str) -> (Machine, PathBuf) {
    let machine = Machine::new();
    machine.driver("595.45", "13.2", capability);
    let root = CUDA.zip(machine.at("libtorch"));
    (machine, root)
}

#[test]
fn driver_stub() {
    let (machine, root) = with_driver("9.0");
    let stubs = machine.at("cuda/stubs");
    shared(stubs.join("libcuda.so.1"), "", &[], &[]);
    let doctor = || machine.doctor().env("LIBTORCH", &root);
    Fix::printed("driver-stub", doctor().env("LD_LIBRARY_PATH", stubs))
        .says("stubs out of LD_LIBRARY_PATH")
        .has_cured(doctor());
}

#[test]
fn driver_compat() {
    let (machine, root) = with_driver("9.0");
    let old = shared(machine.at("cuda/compat/libcuda.so.550.54"), "", &[], &[]);
    link(&old, old.with_file_name("libcuda.so.1"));
    let doctor = || machine.doctor().env("LIBTORCH", &root);
    let fix = Fix::printed(
        "driver-compat",
        doctor().env("LD_LIBRARY_PATH", old.parent().unwrap()),
    );
    fix.says("compat out of LD_LIBRARY_PATH")
        .has_cured(doctor());
}

#[test]
fn gpu_unsupported() {
    let app = KernelApp::new(".file(\"a.cu\").output(cuda_link::Output::Cubin)");
    app.project
        .file("a.cu", "")
        .file("src/main.rs", "fn main() {}");
    let (root, bin) = (&app.bench.script.root, app.bench.script.dir.join("gpu"));
    driver(
        &root.join("usr/lib"),
        &bin,
        "Driver Version: 595.45 CUDA Version: 13.2",
        &["8.6"],
    );
    let doctor = |list| {
        app.with_toolkit(app.project.build())
            .env("TORCH_CUDA_ARCH_LIST", list)
            .ok();
        let doctor = app
            .with_toolkit(app.project.cli(&["doctor"]))
            .env("LD_LIBRARY_PATH", root.join("usr/lib"));
        doctor.env(
            "PATH",
            format!("{}:{}", bin.display(), variable("PATH").unwrap()),
        )
    };
    Fix::printed("gpu-unsupported", doctor("9.0"))
        .says("add 8.6 to its architectures")
        .has_cured(doctor("9.0 8.6"));
}

#[test]
fn unchecked() {
    let dir = dir();
    let (app, root) = (
        tch_app(&dir).script(CONFIGURE),
        CUDA.zip(dir.join("libtorch")),
    );
    let doctor = || app.cli(&["doctor"]).env("LIBTORCH", &root);
    let fix = Fix::printed("unchecked", doctor()).says("build it");
    app.build().env("LIBTORCH", &root).ok();
    fix.has_cured(doctor());
}

#[test]
fn left_out() {
    use std::os::unix::fs::PermissionsExt;
    let dir = dir();
    let app = Project::new(&dir, "app", "").main("fn main() {}");
    app.file("model/weights", "")
        .file("model/.git/config", "")
        .file("model/.env", "")
        .file("secret", "");
    link("../secret", app.dir.join("model/outward"));
    link(".env", app.dir.join("model/inward"));
    fs::set_permissions(app.dir.join("model"), PermissionsExt::from_mode(0o700)).unwrap();
    let bundle = || {
        app.cli(&["bundle", "--out", "dist", "--include", "model"])
            .env("CARGO_TARGET_DIR", dir.join("target"))
    };
    let private = [".git", ".env", "outward", "inward"].map(|name| format!("model/{name}"));
    let shipped = |name: &String| app.dir.join("dist").join(name).exists();

    let outcome = bundle().ok();
    assert!(
        private
            .iter()
            .all(|name| outcome.contains(name) && !shipped(name)),
        "{outcome}"
    );
    assert_eq!(
        fs::metadata(app.dir.join("dist/model"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );
    let fix = Fix::printed("left-out", bundle()).says("an --include of its own");
    fix.has_cured(bundle().args(private.iter().map(|name| format!("--include={name}"))));
    assert!(private.iter().all(shipped) && !app.dir.join("dist/.env").exists());
}

#[test]
fn io() {
    let bench = Bench::new("13.2");
    let blocker = write(bench.script.dir.join("file"), "");
    let compile = |cache: &Path| bench.compile(&["arch=9.0"]).env("CUDA_LINK_CACHE", cache);
    let fix = Fix::printed("io", compile(&blocker.join("cache")))
        .says("set CUDA_LINK_CACHE to a folder of your own");
    fix.has_cured(compile(&bench.cache()));
}
