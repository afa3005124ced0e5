//! What is compiled, installed and bundled suits the machine's GPU, driver and Python.

use std::fs;
use std::path::Path;

use crate::init::stand_in_uv;
use crate::kernels::Bench;
use crate::support::fixtures::*;
use crate::support::project::CONFIGURE;
use crate::support::*;

/// Each GPU, with the oldest and the newest CUDA whose driver runs it.
const GPUS: [(&str, f32, f32); 12] = [
    ("6.1", 11.7, 13.0),
    ("7.0", 11.7, 13.0),
    ("7.5", 11.7, 13.2),
    ("8.0", 11.7, 13.2),
    ("8.7", 11.7, 13.2),
    ("8.9", 12.0, 13.2),
    ("9.0", 12.0, 13.2),
    ("10.0", 12.8, 13.2),
    ("10.3", 13.0, 13.2),
    ("11.0", 13.0, 13.2),
    ("12.0", 12.8, 13.2),
    ("12.1", 13.0, 13.2),
];
const DRIVERS: [f32; 5] = [11.7, 12.4, 12.8, 13.0, 13.2];
/// Each nvcc with what it lists, and the version of its PTX.
const COMPILERS: [(&str, &str, u32); 5] = [
    ("11.7", "50 53 60 61 62 70 72 75 80 86 87", 77),
    ("12.6", "50 53 60 61 62 70 72 75 80 86 87 89 90", 85),
    (
        "12.8",
        "50 53 60 61 62 70 72 75 80 86 87 89 90 100 101 120",
        87,
    ),
    ("13.0", "75 80 86 87 88 89 90 100 103 110 120 121", 90),
    ("13.2", "75 80 86 87 88 89 90 100 103 110 120 121", 92),
];

struct Machine {
    bench: Bench,
    ptx: u32,
}

impl Machine {
    fn new(gpu: &str, driver_cuda: f32, release: &str) -> Machine {
        let (_, listed, ptx) = COMPILERS
            .into_iter()
            .find(|(name, ..)| *name == release)
            .unwrap();
        let bench = Bench::new(release);
        write(
            bench.cuda.join("targets.txt"),
            format!("sm_{}", listed.replace(' ', "\nsm_")),
        );
        let summary = format!("Driver Version: 1.0 CUDA Version: {driver_cuda:.1}");
        driver(
            &bench.script.dir.join("driver"),
            &bench.script.bin,
            &summary,
            &[gpu],
        );
        let smi = bench.script.bin.join("nvidia-smi");
        write(
            &smi,
            read(&smi).replace(
                "case $1 in",
                &format!("case $1 in --query-gpu=compute_cap) echo {gpu};;"),
            ),
        );
        Machine { bench, ptx }
    }

    fn command(&self, words: &[&str]) -> Run {
        let script = &self.bench.script;
        let variables = script
            .variables()
            .into_iter()
            .filter(|(name, _)| !["HOST", "TARGET"].contains(name));
        Run::bare(CLI)
            .args(words)
            .cwd(&script.package)
            .envs(variables)
            .env("LD_LIBRARY_PATH", script.dir.join("driver"))
    }

    fn variable(&self, name: &str) -> String {
        self.command(&["exec", "--print=ci"])
            .ok()
            .values(&format!("{name}="))
            .concat()
    }

    fn nvcc(&self, flags: &str) -> Outcome {
        self.command(&["exec", "--", "nvcc", "k/a.cu", "-o", "a.o"])
            .args(flags.split(' '))
            .outcome()
    }

    /// Whether doctor accepts a program with this code and the toolkit's runtime.
    fn runs(&self, codes: &str) -> bool {
        let of_13_2 = (9 << 16 | 2).to_string();
        let code = fatbin(codes).replace(
            &of_13_2,
            &((self.ptx / 10) << 16 | (self.ptx % 10)).to_string(),
        );
        let (lib, program) = (
            self.bench.cuda.join("lib64"),
            self.bench.script.package.join("program"),
        );
        shared(
            &program,
            &code,
            &[&lib.join("libcudart.so")],
            &[&format!("-Wl,-rpath,{}", lib.display())],
        );
        self.command(&["doctor", "--require-gpu", "program"])
            .outcome()
            .code
            == Some(0)
    }
}

/// The flags that each tool makes of our variables, with the code that results.
fn other_tools(machine: &Machine) -> [(String, String); 4] {
    let number: u32 = machine.variable("CUDA_COMPUTE_CAP").parse().unwrap();
    let forged = format!(
        "{number}{}",
        if number > 120 {
            "f"
        } else if number >= 90 {
            "a"
        } else {
            ""
        }
    );
    let (mut flags, mut codes) = ("-c".to_owned(), Vec::new());
    for item in machine.variable("CUDAARCHS").split(';') {
        let (number, kind) = item.split_once('-').unwrap();
        let code = format!("{}_{number}", if kind == "real" { "sm" } else { "compute" });
        flags += &format!(" --generate-code=arch=compute_{number},code=[{code}]");
        codes.push(code);
    }
    [
        (flags, codes.join(" ")),
        (
            format!("-c -gencode=arch=compute_{forged},code=sm_{forged}"),
            format!("sm_{forged}"),
        ),
        (
            format!("--ptx -gencode=arch=compute_{forged},code=sm_{forged}"),
            format!("compute_{forged}"),
        ),
        (
            format!("-c --gpu-architecture=sm_{number}"),
            format!("sm_{number} compute_{number}"),
        ),
    ]
}

#[test]
fn what_we_choose_doctor_accepts_and_otherwise_we_refuse() {
    let mut machines = Vec::new();
    for (gpu, oldest, newest) in GPUS {
        for driver in DRIVERS
            .into_iter()
            .filter(|driver| (oldest..=newest).contains(driver))
        {
            machines.extend(COMPILERS.map(|(release, ..)| (gpu, driver, release)));
        }
    }
    // A step that shares no factor with the number of compilers reaches each of them.
    let seed = variable("FUZZ_SEED").map_or(0, |seed| seed.parse().unwrap());
    for (gpu, driver, release) in machines.into_iter().skip(seed % 11).step_by(11) {
        let (machine, case) = (
            Machine::new(gpu, driver, release),
            format!("GPU {gpu}, driver {driver}, nvcc {release}"),
        );
        let (major, number) = (
            release[..2].parse::<f32>().unwrap(),
            gpu.parse::<f32>().unwrap(),
        );
        let is_hopeless = major > driver || (major == 13.0 && number < 7.5);
        let kernels = machine.bench.compile(&[]).outcome();
        assert_eq!(kernels.code != Some(0), is_hopeless, "{case}: {kernels}");
        if !is_hopeless {
            assert!(
                machine.runs(&kernels.values("cargo:rustc-env=CUDA_LINK_ARCHS=").concat()),
                "{case}: {kernels}"
            );
        }
        for (flags, codes) in other_tools(&machine) {
            let compile = machine.nvcc(&flags);
            assert_eq!(
                compile.code == Some(0),
                machine.runs(&codes),
                "{case}: {compile}"
            );
        }
    }
}

#[test]
fn a_gpu_that_is_newer_than_nvcc_gets_no_jetson_s_or_single_chip_s_code() {
    for (gpu, release, kernels, single) in [
        ("8.9", "11.7", "sm_86 compute_86", "86"),
        ("10.3", "12.8", "sm_100 compute_100", "89"),
        ("12.0", "12.6", "compute_90", "89"),
    ] {
        let machine = Machine::new(gpu, 13.0, release);
        machine
            .bench
            .compile(&[])
            .ok()
            .has(format!("CUDA_LINK_ARCHS={kernels}\n"));
        assert_eq!(machine.variable("CUDA_COMPUTE_CAP"), single);
    }
}

#[test]
fn ptx_that_the_driver_cannot_load_is_refused_unless_it_is_for_another_machine() {
    let machine = Machine::new("8.0", 13.0, "13.2");
    let ptx = [
        "exec",
        "--",
        "nvcc",
        "--ptx",
        "-arch=sm_80",
        "k/a.cu",
        "-o",
        "a.ptx",
    ];
    machine
        .command(&ptx)
        .fails()
        .has("[driver-too-old]")
        .has("driver 595 or later")
        .has("--cuda 13.0");
    machine.command(&ptx).env("CUDA_COMPUTE_CAP", "80").ok();
    for flags in ["--ptx", "--ptx -arch=sm_75"] {
        machine.nvcc(flags).has("[driver-too-old]");
    }
    machine
        .bench
        .compile(&["ptx"])
        .fails()
        .has("cannot load the PTX");
    machine
        .bench
        .compile(&["ptx"])
        .env("TORCH_CUDA_ARCH_LIST", "8.0")
        .ok();

    let compat = shared(
        machine.bench.script.dir.join("compat/libcuda.so.595.45"),
        "",
        &[],
        &[],
    );
    link(&compat, compat.with_file_name("libcuda.so.1"));
    machine
        .command(&ptx)
        .env("LD_LIBRARY_PATH", compat.parent().unwrap())
        .ok();
}

#[test]
fn two_kinds_of_gpu_get_a_warning_from_a_tool_that_serves_one() {
    let machine = Machine::new("8.6", 13.2, "13.2");
    let smi = machine.bench.script.bin.join("nvidia-smi");
    write(
        &smi,
        read(&smi).replace("echo 8.6;;", "echo 8.6; echo 12.0;;"),
    );
    let compile = machine.nvcc("-c -gencode=arch=compute_86,code=sm_86");
    assert_eq!(compile.code, Some(0), "{compile}");
    compile
        .has("several kinds of GPU")
        .has("CUDA_COMPUTE_CAP=120");
}

/// Returns a `PATH` with an nvidia-smi and a stand-in for uv.
fn with_gpu(app: &Project, gpu: &str, driver_cuda: &str) -> String {
    let dir = app.dir.parent().unwrap();
    let answers = format!(
        "case $1 in '') echo 'CUDA Version: {driver_cuda}';; *,uuid) echo {gpu}, GPU-0;; *) echo {gpu};; esac"
    );
    shell_script(dir.join("bin/nvidia-smi"), &answers);
    stand_in_uv(dir, &app.dir.join(".venv"))
}

fn plan(manifest: &str, gpu: &str, driver_cuda: &str, flags: &[&str]) -> Outcome {
    let dir = dir();
    let app = Project::new(&dir, "app", manifest).main("fn main() {}");
    fs::remove_file(app.dir.join("Cargo.lock")).unwrap();
    let path = with_gpu(&app, gpu, driver_cuda);
    app.cli(&["init", "--install", "--dry-run"])
        .args(flags)
        .env("PATH", path)
        .outcome()
}

#[test]
fn init_installs_the_torch_that_runs_here_or_stops_with_the_way_out() {
    let tch = |version| format!("[dependencies]\ntch = '{version}'");
    plan(&tch("0.27"), "7.0", "12.4", &[])
        .has("Nothing was downloaded")
        .has("tch 0.26")
        .lacks("would");
    plan(&tch("0.27"), "7.0", "12.4", &["--cuda", "13.2"])
        .has("would install torch==2.15.0 in")
        .has("does not run on this machine");
    plan(&tch("0.26"), "7.0", "12.4", &["--nvcc"])
        .has("pip has no nvcc for CUDA 12.6")
        .lacks("would");
    plan(&tch("0.26"), "Failed to initialize NVML && exit 1", "", &[])
        .has("GPU is unknown")
        .has("NVML");
    plan(&tch("0.26"), "7.0", "12.4", &[]).has("would install torch==2.13.0+cu126");
    plan(&tch("0.26"), "9.0", "13.0", &[]).has("would install torch==2.13.0 in");
    plan("", "7.0", "12.4", &[])
        .has("torch==2.13.0+cu126")
        .has("tch = \"0.26\"");
}

#[test]
fn init_installs_the_toolkit_that_the_driver_supports() {
    let cudarc = "[dependencies]\ncudarc = '0.19'";
    plan(cudarc, "9.0", "13.0", &["--cuda", "13"])
        .has("would install CUDA 13.0 ")
        .lacks("warning");
    plan(cudarc, "9.0", "13.1", &[])
        .has("would install CUDA 13.1 ")
        .lacks("INSTALL_CUDA");
    plan(cudarc, "9.0", "13.0", &["--cuda", "13.2"])
        .has("would install CUDA 13.2 ")
        .has("write `--cuda 13.0`");
    plan(cudarc, "7.0", "13.0", &["--cuda", "13"]).has("write `--cuda 12.9`");
    plan(cudarc, "9.0", "", &[]).has("would install CUDA 13.0 ");
    plan(cudarc, "8.7", "12.6", &[])
        .has("JetPack")
        .lacks("would");
    plan(cudarc, "3.7", "11.4", &[])
        .has("NVIDIA's installer")
        .lacks("would");
}

#[test]
fn init_ends_with_a_check_of_the_gpu() {
    let dir = dir();
    let app = Project::new(&dir, "app", "[dependencies]\ntch = '0.27'").main("fn main() {}");
    shared(dir.join("driver/libcuda.so.1"), "", &[], &[]);
    CUDA.wheel(app.dir.join(".venv"));
    let init = |gpu| {
        app.cli(&["init"])
            .env("PATH", with_gpu(&app, gpu, "13.2"))
            .env("LD_LIBRARY_PATH", dir.join("driver"))
            .ok()
    };
    init("9.0").lacks("warning[");
    init("7.0").has("warning[gpu-unsupported]");
}

#[test]
fn another_toolkit_replaces_one_that_the_driver_does_not_run() {
    let dir = dir();
    let app = Project::new(&dir, "app", "[dependencies]\ncudarc = '0.19'").main("fn main() {}");
    fs::remove_file(app.dir.join("Cargo.lock")).unwrap();
    shared(dir.join("driver/libcuda.so.1"), "", &[], &[]);
    toolkit(app.dir.join(".venv"), "13.2");
    toolkit(app.dir.join(".cuda-12"), "12.8");
    let init = |flags: &[&str]| {
        app.cli(&["init"])
            .args(flags)
            .env("PATH", with_gpu(&app, "8.9", "12.8"))
            .env("LD_LIBRARY_PATH", dir.join("driver"))
            .ok()
    };
    init(&[]).has("warning[driver-too-old]");
    init(&["--venv", ".cuda-12"])
        .lacks("warning[")
        .lacks("already sets");
    init(&[]).has("Nothing to change");
    assert!(read(app.dir.join(".cuda-link/config.toml")).contains("cuda-12.8-"));
}

#[test]
fn torch_gets_a_python_that_it_has_a_wheel_for() {
    let dir = dir();
    let app = Project::new(&dir, "app", "[dependencies]\ntch = '0.24'").main("fn main() {}");
    let python = |name: &str, version| {
        let body = format!(
            "[ $1 = --version ] && echo Python {version} && exit; echo {name} was asked for $*; exit 1"
        );
        shell_script(dir.join("pythons").join(name), &body);
    };
    let install = |path: String| {
        app.cli(&["init", "--install"])
            .env("PATH", path)
            .env("RUSTC", Path::new(env!("CARGO")).with_file_name("rustc"))
            .outcome()
    };
    python("python3", "3.15.0");
    install(text(dir.join("pythons"))).has("it needs Python 3.10 to 3.14, or uv");
    assert!(!app.dir.join(".venv").exists());
    python("python3.12", "3.12.4");
    install(text(dir.join("pythons"))).has("python3.12 was asked for -m venv");
    install(stand_in_uv(&dir, &app.dir.join(".venv")));
    assert!(read(dir.join("log")).contains("--python=>=3.10,<3.15"));
}

#[test]
fn a_bundle_has_what_cuda_s_libraries_open_and_nothing_of_the_driver() {
    let dir = dir();
    let cuda = toolkit(dir.join("cuda"), "13.2");
    let lib = cuda.join("lib64");
    let rpath = ["-Wl,-rpath,$ORIGIN"];
    let only_for_driver = shared(lib.join("libhelper.so.1"), "", &[], &[]);
    let driver_parts = ["libnvcuvid.so.1", "libnvoptix.so.1"]
        .map(|name| shared(lib.join(name), "", &[&only_for_driver], &rpath));
    let of_jetson = shared(
        dir.join("root/usr/lib/aarch64-linux-gnu/tegra/libnvbufsurface.so.1"),
        "",
        &[],
        &[],
    );
    write(
        dir.join("root/etc/ld.so.conf"),
        "/usr/lib/aarch64-linux-gnu/tegra",
    );
    link("/lib", dir.join("root/lib"));
    shared(
        lib.join("libcufft.so.12"),
        &function("cufftGetVersion", 1),
        &[&driver_parts[0], &driver_parts[1], &of_jetson],
        &rpath,
    );
    for name in ["libnvrtc.so.13", "libnvJitLink.so.13"] {
        shared(lib.join(name), "", &[], &[]);
    }
    let app = Project::new(&dir, "app", "[package.metadata.cuda-link]\ncuda-libs = ['cufft']")
        .script(CONFIGURE)
        .main("unsafe extern \"C\" { safe fn cufftGetVersion() -> i32; } fn main() { cufftGetVersion(); }");
    let bundle = app
        .cli(&["bundle", "--out", "../out"])
        .env("CUDA_HOME", &cuda)
        .env("CUDA_LINK_SYSROOT", dir.join("root"));
    bundle.ok().has("The largest parts are:").has("MB  cufft\n");
    let listing = Run::new("ls").arg(dir.join("out/lib")).ok();
    listing
        .has("libnvrtc")
        .has("libnvJitLink")
        .lacks("nvcuvid")
        .lacks("nvoptix")
        .lacks("helper")
        .lacks("nvbuf");
}

#[test]
fn doctor_finds_the_driver_where_kubernetes_mounts_it() {
    let machine = Machine::new("9.0", 13.2, "13.2");
    assert!(machine.runs("sm_90"));
    let script = &machine.bench.script;
    let mount = script.root.join("usr/local/nvidia");
    fs::create_dir_all(mount.join("bin")).unwrap();
    fs::rename(script.bin.join("nvidia-smi"), mount.join("bin/nvidia-smi")).unwrap();
    fs::rename(script.dir.join("driver"), mount.join("lib64")).unwrap();
    let doctor = || machine.command(&["doctor", "--require-gpu", "program"]);
    doctor()
        .fails()
        .has(mount.join("lib64"))
        .has("add that folder to LD_LIBRARY_PATH");
    doctor().env("LD_LIBRARY_PATH", mount.join("lib64")).ok();
}
