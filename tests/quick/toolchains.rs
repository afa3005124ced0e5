//! hipcc, separate compilation and embedding, with stand-ins for the compilers.

use std::fs;
use std::path::PathBuf;

use crate::kernels::Bench;
use crate::support::fixtures::*;
use crate::support::*;

const HIPCC: &str = r#"# STAND-IN for hipcc: it logs each compile, and compiles the source as C.
top=${0%/*}/..
[ "$1" = --version ] && exec cat "$top/version"
echo "$* [$HIP_PLATFORM]" >>"$top/log"
for argument; do
    shift
    case "$previous:$argument" in
    -o:*) set -- "$@" -o "$argument" ;;
    -MF:*) set -- "$@" -MD -MF "$argument" ;;
    *.cu | *.hip | *.cpp) set -- "$@" "$argument" ;;
    esac
    previous=$argument
done
exec cc -fPIC -c -x c "$@""#;

const NVCC: &str = r#"# STAND-IN for the steps of nvcc that the usual stand-in lacks.
# A device link defines `device_link`. An image is text: its kind, its architectures and its source.
for argument; do
    case "$previous:$argument" in
    -o:*) output=$argument ;;
    *:-dlink | *:-ptx | *:-cubin | *:-fatbin) kind=${argument#-} ;;
    *:-gencode=*) codes="$codes ${argument##*code=}" ;;
    *.cu) source=$argument ;;
    *.o) [ -f "$argument" ] || exit 1 ;;
    esac
    previous=$argument
done
if [ "$kind" = dlink ]; then
    echo "$*" >>"${0%/*}/../log"
    echo 'int device_link;' | cc -c -x c -o "$output" -
else
    "$0-usual" "$@" || exit
    [ -z "$kind" ] || echo "$kind$codes $(cat "$source")" >"$output"
fi"#;

/// The two one-line sources `k/a.cu` and `k/b.cu`, and an nvcc that has every step.
fn bench() -> Bench {
    let bench = Bench::new("13.2");
    let nvcc = bench.cuda.join("bin/nvcc");
    fs::rename(&nvcc, nvcc.with_file_name("nvcc-usual")).unwrap();
    shell_script(nvcc, NVCC);
    for name in ["a", "b"] {
        write(
            bench.script.package.join(format!("k/{name}.cu")),
            format!("int {name};"),
        );
    }
    bench
}

struct Rocm(PathBuf);

impl Rocm {
    fn install(bench: &Bench, release: &str) -> Rocm {
        let root = bench.script.root.join("opt/rocm");
        shell_script(root.join("bin/hipcc"), HIPCC);
        write(
            root.join("version"),
            format!("HIP version: {release}.25424-4179531dcd\n"),
        );
        write(root.join("include/hip/hip_runtime.h"), "");
        shared(
            root.join("lib/libamdhip64.so"),
            &function("hipFree", 0),
            &[],
            &[],
        );
        Rocm(root)
    }

    /// The command that hipcc got for this file during a run that must succeed.
    fn command(&self, run: Run, file: &str) -> String {
        let log = write(self.0.join("log"), "");
        run.ok();
        read(log)
            .lines()
            .find(|line| line.contains(&format!("{file} ")))
            .expect(file)
            .to_owned()
    }
}

/// Each of `has` must be a run of whole words in the command, and none of `lacks`.
#[track_caller]
fn assert_flags(command: &str, has: &[&str], lacks: &[&str]) {
    let is_there = |flags: &str| format!(" {command} ").contains(&format!(" {flags} "));
    has.iter()
        .for_each(|flags| assert!(is_there(flags), "{flags} is not in {command}"));
    lacks
        .iter()
        .for_each(|flags| assert!(!is_there(flags), "{flags} is in {command}"));
}

fn targets(command: &str) -> String {
    command
        .split(' ')
        .filter_map(|word| word.strip_prefix("--offload-arch="))
        .collect::<Vec<_>>()
        .join(" ")
}

fn archive_symbols(bench: &Bench) -> Outcome {
    Run::new("nm")
        .arg(
            bench
                .script
                .out_dir()
                .join("cuda-link/kernels/kernels/libkernels.a"),
        )
        .ok()
}

#[test]
fn hipcc_gets_the_builder_s_choices_and_its_runtime_is_linked() {
    let bench = bench();
    let rocm = Rocm::install(&bench, "7.1");
    write(bench.script.package.join("host.cpp"), "int host;");
    let words = [
        "hip",
        "file=host.cpp",
        "arch=gfx90a",
        "std=20",
        "define=3",
        "flag=-ffast-math",
        "host_flag=-Wall",
    ];
    let include = format!("-I{}/include", rocm.0.display());
    let common = [
        "-D__HIP_PLATFORM_AMD__=1",
        "-fno-gpu-rdc",
        "-O3",
        "-fPIC",
        "--offload-arch=gfx90a",
        "-c",
        "[amd]",
    ];
    let chosen = ["-std=c++20", "-DVALUE=3", "-ffast-math", "-Wall", &include];
    let as_hip = ["-include hip/hip_runtime.h", "-x hip"];
    let device = rocm.command(bench.compile(&words), "a.cu");
    assert_flags(
        &device,
        &[&common[..], &chosen, &as_hip].concat(),
        &["--genco", "-DUSE_ROCM=1"],
    );
    bench
        .compile(&words)
        .ok()
        .has("link-lib=dylib=amdhip64\n")
        .has("CUDA_LINK_ARCHS=gfx90a\n")
        .lacks("=cudart");
    archive_symbols(&bench)
        .has(" a\n")
        .has(" b\n")
        .has(" host\n");

    write(bench.script.package.join("host.cpp"), "int edited;");
    assert_flags(
        &rocm.command(bench.compile(&words), "host.cpp"),
        &[&common[..], &chosen].concat(),
        &as_hip,
    );
    assert_flags(
        &rocm.command(bench.compile(&["hip", "fatbin"]), "a.cu"),
        &["--genco"],
        &["-c"],
    );
    for word in ["ptx", "cubin", "separate"] {
        bench
            .compile(&["hip", word])
            .fails()
            .has("are for nvcc, but hipcc was chosen");
    }
    assert_eq!(bench.commands(), [""; 0], "nvcc was run");
}

#[test]
fn a_hip_source_or_a_rocm_libtorch_chooses_hipcc_over_nvcc() {
    let bench = bench();
    let rocm = Rocm::install(&bench, "7.1");
    write(bench.script.package.join("own.hip"), "int own;");
    assert_flags(
        &rocm.command(bench.compile(&["file=own.hip"]), "own.hip"),
        &["-x hip"],
        &["-DUSE_ROCM=1"],
    );

    let torch = ROCM.zip(bench.script.dir.join("libtorch"));
    shared(
        torch.join("lib/libc10_hip.so"),
        &function("_ZN3c103hip6streamEv", 0),
        &[],
        &[],
    );
    let compile = || bench.compile(&["torch"]).env("LIBTORCH", &torch);
    let include = format!("-I{}/include", torch.display());
    let for_torch = [
        "-DUSE_ROCM=1",
        "-D__HIP_NO_HALF_OPERATORS__=1",
        "-D_GLIBCXX_USE_CXX11_ABI=1",
        &include,
    ];
    assert_flags(&rocm.command(compile(), "a.cu"), &for_torch, &[]);
    compile().ok().has("link-lib=dylib=c10_hip\n");
    assert_eq!(bench.commands(), [""; 0], "nvcc was run");
}

#[test]
fn amd_architectures_come_from_the_builder_then_the_variable_then_the_release() {
    for (release, words, variable, expected) in [
        (
            "7.1",
            &["hip", "arch=gfx942", "arch=9.0"][..],
            "gfx908",
            "gfx942",
        ),
        (
            "7.1",
            &["hip"],
            "gfx90a:xnack+;GFX1100, gfx1100",
            "gfx1100 gfx90a:xnack+",
        ),
        (
            "6.0",
            &["hip"],
            "",
            "gfx1030 gfx1100 gfx1101 gfx1102 gfx906 gfx908 gfx90a gfx942",
        ),
        ("5.7", &["hip"], "native", "gfx1030 gfx906 gfx908 gfx90a"),
    ] {
        let bench = bench();
        let compile = bench.compile(words).env("PYTORCH_ROCM_ARCH", variable);
        assert_eq!(
            targets(&Rocm::install(&bench, release).command(compile, "a.cu")),
            expected
        );
        let wrong = bench.compile(&["hip"]).env("PYTORCH_ROCM_ARCH", "9.0");
        wrong
            .fails()
            .has("\"9.0\" in PYTORCH_ROCM_ARCH is not an AMD GPU architecture");
    }
}

#[test]
fn separate_compilation_links_the_device_code_and_its_runtime() {
    let bench = bench();
    write(bench.cuda.join("lib64/libcudadevrt.a"), "!<arch>\n");
    let separate = || bench.compile(&["separate", "arch=9.0"]).ok();
    let linked = separate();
    let mut libraries = linked.values("cargo:rustc-link-lib=");
    libraries.retain(|library| library.starts_with("static"));
    assert_eq!(
        libraries,
        [
            "static=kernels",
            "static:-bundle=cudadevrt",
            "static:-bundle=cudart_static"
        ]
    );
    let [first, second, link] = &bench.commands()[..] else {
        panic!("two compiles and a link were expected")
    };
    [first, second]
        .iter()
        .for_each(|compile| assert_flags(compile, &["-rdc=true", "-c"], &["-dlink"]));
    assert_flags(
        link,
        &[
            "-dlink",
            "-Xcompiler=-fPIC",
            "-gencode=arch=compute_90,code=sm_90",
        ],
        &["-c"],
    );
    assert_eq!(
        link.split(' ').filter(|word| word.ends_with(".o")).count(),
        3,
        "two objects and the output: {link}"
    );
    archive_symbols(&bench)
        .has(" a\n")
        .has(" b\n")
        .has(" device_link\n");

    separate();
    assert_eq!(bench.commands(), [""; 0], "nothing has changed");
    write(bench.script.package.join("k/b.cu"), "int edited;");
    separate();
    assert_eq!(
        bench
            .commands()
            .iter()
            .map(|call| call.contains(" -dlink "))
            .collect::<Vec<_>>(),
        [false, true]
    );

    bench.compile(&["arch=9.0"]).ok().lacks("cudadevrt");
    let commands = bench.commands();
    assert_eq!(commands.len(), 2);
    commands
        .iter()
        .for_each(|compile| assert_flags(compile, &["-c"], &["-rdc=true"]));
    archive_symbols(&bench)
        .has(" edited\n")
        .lacks("device_link");
}

fn embedded_files(bench: &Bench) -> Vec<String> {
    let entries = fs::read_dir(bench.script.out_dir().join("kernels")).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| text(entry.unwrap().file_name()))
        .collect();
    names.sort();
    names
}

/// What a program prints that includes the generated file, and has this body.
fn printed(bench: &Bench, body: &str) -> String {
    let code =
        format!("include!(concat!(env!(\"OUT_DIR\"), \"/kernels.rs\"));\nfn main() {{ {body} }}");
    let (source, program) = (
        write(bench.script.package.join("main.rs"), code),
        bench.script.dir.join("program"),
    );
    let rustc = Run::new("rustc")
        .args(["--edition=2024", "-Dwarnings", "-o"])
        .args([&program, &source]);
    rustc.env("OUT_DIR", bench.script.out_dir()).ok();
    start(&program).stdout
}

#[test]
fn each_source_becomes_a_file_and_a_constant_of_its_own() {
    let bench = bench();
    let k = bench.script.package.join("k");
    write(k.join("sub/a.cu"), "int sub_a;");
    write(k.join("2d-Blur.cu"), "int blur;");
    bench
        .compile(&["ptx", "arch=9.0", "arch=8.0"])
        .ok()
        .lacks("rustc-link");
    assert_eq!(
        embedded_files(&bench),
        ["2d_blur.ptx", "b.ptx", "k_a.ptx", "sub_a.ptx"]
    );
    let expected = ["blur", "b", "a", "sub_a"].map(|name| format!("ptx compute_80 int {name};\n"));
    assert_eq!(
        printed(&bench, r#"print!("{_2D_BLUR}{B}{K_A}{SUB_A}")"#),
        expected.concat()
    );

    fs::remove_file(k.join("sub/a.cu")).unwrap();
    bench.compile(&["ptx", "arch=9.0", "arch=8.0"]).ok();
    assert_eq!(embedded_files(&bench), ["2d_blur.ptx", "a.ptx", "b.ptx"]);
    assert!(!read(bench.script.out_dir().join("kernels.rs")).contains("SUB_A"));

    write(k.join("2d_blur.cu"), "int other;");
    bench
        .compile(&["ptx"])
        .fails()
        .has("would both be embedded as 2D_BLUR");
}

#[test]
fn a_cubin_holds_one_architecture_and_a_fatbin_all_and_both_are_aligned() {
    let bench = bench();
    let show = r#"let show = |image: &[u8]| print!("{} {}", image.as_ptr() as usize % 16, String::from_utf8_lossy(image));"#;
    bench
        .compile(&["cubin", "arch=8.0", "arch=9.0+PTX"])
        .ok()
        .lacks("rustc-link");
    assert_eq!(
        embedded_files(&bench),
        [
            "a.sm_80.cubin",
            "a.sm_90.cubin",
            "b.sm_80.cubin",
            "b.sm_90.cubin"
        ]
    );
    let each = printed(
        &bench,
        &format!(r#"{show} for (name, image) in B {{ print!("{{name}}: "); show(image) }}"#),
    );
    assert_eq!(
        each,
        "sm_80: 0 cubin sm_80 int b;\nsm_90: 0 cubin sm_90 int b;\n"
    );

    bench
        .compile(&["fatbin", "arch=8.0", "arch=9.0+PTX"])
        .ok()
        .lacks("rustc-link");
    assert_eq!(embedded_files(&bench), ["a.fatbin", "b.fatbin"]);
    let all = ["a", "b"].map(|name| format!("0 fatbin sm_80 sm_90 compute_90 int {name};\n"));
    assert_eq!(
        printed(&bench, &format!("{show} show(A); show(B)")),
        all.concat()
    );
}

#[test]
fn hipcc_stands_in_for_a_missing_nvcc_only_if_no_nvidia_gpu_is_asked_for() {
    let bench = bench();
    Rocm::install(&bench, "7.1");
    std::fs::remove_dir_all(&bench.cuda).unwrap();
    bench.compile(&[]).ok().has("CUDA_LINK_ARCHS=gfx");
    bench
        .compile(&["arch=8.0 gfx90a"])
        .ok()
        .has("CUDA_LINK_ARCHS=gfx90a\n");
    bench
        .compile(&["arch=8.0"])
        .fails()
        .has("toolkit-not-found");
    let asked = || bench.compile(&[]).env("CUDA_COMPUTE_CAP", "80");
    asked().fails().has("toolkit-not-found");
    asked().env("PYTORCH_ROCM_ARCH", "gfx90a").ok();
}

#[test]
fn hipcc_on_windows_gets_rustc_s_runtime_and_quotes_for_its_shell() {
    let bench = Bench::on(Script::targeting(WINDOWS), "13.2");
    let rocm = Rocm::install(&bench, "6.4");
    link(rocm.0.join("bin/hipcc"), rocm.0.join("bin/hipcc.exe"));
    shell_script(rocm.0.join("bin/offload-arch.exe"), "echo gfx1201");
    let compile = |words: &[&str]| {
        let run = bench.compile(&[&["hip", "fatbin"], words].concat());
        run.env("HOST", WINDOWS).env("HIP_PATH", &rocm.0)
    };
    let flags = [
        "-fms-runtime-lib=dll -fms-extensions",
        "--offload-arch=gfx1201",
        r#"-I"/Program Files (x86)""#,
    ];
    assert_flags(
        &rocm.command(compile(&["include=/Program Files (x86)"]), "a.cu"),
        &flags,
        &["-fPIC"],
    );
    let fixed = compile(&[]).env("CARGO_CFG_TARGET_FEATURE", "crt-static");
    assert_flags(
        &rocm.command(fixed, "a.cu"),
        &["-fms-runtime-lib=static"],
        &[],
    );
    compile(&["define=%PATH%"])
        .fails()
        .has("\"-DVALUE=%PATH%\" cannot be passed")
        .has("cmd.exe");
    compile(&["defines=300"])
        .fails()
        .has("longer than Windows allows")
        .has("cmd.exe");

    // The installer's variable gives way to wheels.
    let venv = bench.script.dir.join("venv");
    write(venv.join("pyvenv.cfg"), "version = 3.12.1\n");
    let wheel = venv.join("Lib/site-packages/_rocm_sdk_devel");
    let script = "[ \"$1\" = --version ] && { [ -d \"$HIP_PATH/../_rocm_sdk_devel\" ]; exit; }\necho \"from $HIP_PATH.\"; exit 3";
    shell_script(wheel.join("bin/hipcc.exe"), script);
    compile(&[])
        .env("VIRTUAL_ENV", &venv)
        .fails()
        .has("compile-failed")
        .has(format!("from {}.", wheel.display()));
}
