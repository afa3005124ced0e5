//! The kernel builder, with a stand-in for nvcc. The real tier runs the real one.

use std::fs;
use std::path::PathBuf;

use crate::support::fixtures::*;
use crate::support::*;

pub struct Bench {
    pub script: Script,
    pub cuda: PathBuf,
}

impl Bench {
    pub fn new(release: &str) -> Bench {
        Bench::on(Script::new(), release)
    }

    pub fn on(script: Script, release: &str) -> Bench {
        write(
            script.package.join("k/a.cu"),
            "#include \"outer.cuh\"\nint a(void) { return INNER; }",
        );
        write(script.package.join("k/outer.cuh"), "#include \"inner.cuh\"");
        write(script.package.join("k/inner.cuh"), "#define INNER 1");
        Bench {
            cuda: toolkit(script.root.join("usr/local/cuda"), release),
            script,
        }
    }

    pub fn compile(&self, words: &[&str]) -> Run {
        self.script
            .run(&[&["compile", "glob=k/**/*.cu"], words].concat())
    }

    /// The commands that nvcc got since the last call.
    pub fn commands(&self) -> Vec<String> {
        let log = fs::read_to_string(self.cuda.join("log")).unwrap_or_default();
        write(self.cuda.join("log"), "");
        log.lines().map(String::from).collect()
    }

    pub fn compiled(&self, words: &[&str]) -> usize {
        self.compile(words).ok();
        self.commands().len()
    }

    fn command(&self, run: Run) -> String {
        run.ok();
        self.commands().pop().unwrap()
    }

    fn symbols(&self) -> Outcome {
        Run::new("nm")
            .arg(
                self.script
                    .out_dir()
                    .join("cuda-link/kernels/kernels/libkernels.a"),
            )
            .ok()
    }
}

#[test]
fn only_what_changed_is_compiled() {
    let bench = Bench::new("13.2");
    let k = bench.script.package.join("k");
    write(k.join("sub/a.cu"), "int other_a(void) { return 2; }");
    assert_eq!((bench.compiled(&[]), bench.compiled(&[])), (2, 0));
    bench.symbols().has("T a\n").has("T other_a");
    write(k.join("inner.cuh"), "#define INNER 1");
    assert_eq!(bench.compiled(&[]), 0, "touched but unchanged");

    let before = fs::metadata(k.join("inner.cuh"))
        .unwrap()
        .modified()
        .unwrap();
    fs::File::open(write(k.join("inner.cuh"), "#define INNER 2"))
        .unwrap()
        .set_modified(before)
        .unwrap();
    assert_eq!(bench.compiled(&[]), 1, "same size and time, other content");
    bench
        .compile(&[])
        .ok()
        .has(format!(
            "rerun-if-changed={}\n",
            k.join("inner.cuh").display()
        ))
        .has(folder_watch(&k));

    assert_eq!(bench.compiled(&["define=1"]), 2, "other flags");
    write(bench.cuda.join("release"), "13.3\n");
    assert_eq!(bench.compiled(&["define=1"]), 2, "another compiler");
    fs::remove_file(k.join("sub/a.cu")).unwrap();
    assert_eq!(bench.compiled(&["define=1"]), 0);
    bench.symbols().lacks("other_a");
}

#[test]
fn a_failed_or_damaged_object_is_never_trusted() {
    let bench = Bench::new("13.2");
    write(
        bench.cuda.join("fail"),
        "k/a.cu(2): error: identifier \"x\" is undefined\n  1 error detected",
    );
    bench
        .compile(&[])
        .fails()
        .has("k/a.cu:2: error: identifier \"x\" is undefined")
        .has("1 error detected")
        .lacks("fix:")
        .lacks("rustc-link");
    fs::remove_file(bench.cuda.join("fail")).unwrap();
    assert_eq!(bench.compiled(&[]), 2);
    for damaged in ["*.o", "*.inputs"] {
        let pattern = format!(
            "{}/cuda-link/kernels/kernels/{damaged}",
            bench.script.out_dir().display()
        );
        let file = glob::glob(&pattern).unwrap().flatten().next().unwrap();
        let contents = fs::read(&file).unwrap();
        write(file, &contents[..contents.len() / 2]);
        assert_eq!(bench.compiled(&[]), 1, "{damaged}");
    }
    bench.symbols().has("T a\n");
}

#[test]
fn set_up_errors_get_a_hint() {
    let bench = Bench::new("12.9");
    for (said, hint) in [
        (
            "ptxas fatal   : Unsupported .version 9.5; current version is '9.2'",
            "from different releases",
        ),
        (
            "cuda_runtime.h:82:10: fatal error: crt/host_config.h: No such file or directory",
            "part of the toolkit is not installed",
        ),
        (
            "a.cu:1:10: fatal error: ATen/ATen.h: No such file or directory",
            ".torch(true)",
        ),
    ] {
        write(bench.cuda.join("fail"), said);
        bench.compile(&[]).fails().has(said).has(hint);
    }
}

#[test]
fn wrong_inputs_are_errors_before_anything_compiles() {
    let bench = Bench::new("13.2");
    bench
        .compile(&["glob=kernel/*.cu"])
        .fails()
        .has("the pattern \"kernel/*.cu\" matches no file");
    bench
        .compile(&["file=gone.cu"])
        .fails()
        .has("gone.cu cannot be read");
    bench
        .compile(&["file=k/outer.cuh"])
        .fails()
        .has("leave headers out");
    bench
        .compile(&["name=a\ncargo::rustc-link-lib=b"])
        .fails()
        .has("as a name")
        .lacks("\ncargo::rustc");
    assert_eq!(bench.commands().len(), 0);
}

#[test]
fn device_code_is_optimised_and_position_independent() {
    let bench = Bench::new("13.2");
    let command = bench.command(bench.compile(&["std=c++20", "host_flag=-Wa,-q"]));
    assert!(
        [
            " -Xcompiler=-O3 ",
            " -Xcompiler=-fPIC ",
            " -std=c++20 ",
            r" -Xcompiler=-Wa\,-q "
        ]
        .iter()
        .all(|flag| command.contains(flag)),
        "{command}"
    );
    assert!(
        !command.contains(" -G ") && !command.contains("track-macro"),
        "a -W flag keeps macro tracking on"
    );
    assert!(
        bench
            .command(bench.compile(&["device_debug"]))
            .contains(" -G ")
    );
    assert!(
        !command.contains("-lineinfo") && !command.contains("=-g"),
        "{command}"
    );
    for asked in [
        bench.compile(&["debug_info"]),
        bench
            .compile(&["define=1"])
            .env("CUDA_LINK_DEBUG_INFO", "1"),
    ] {
        let command = bench.command(asked);
        assert!(
            command.contains(" -lineinfo ") && command.contains(" -Xcompiler=-g"),
            "{command}"
        );
    }
    assert!(
        !bench
            .command(
                bench
                    .compile(&[])
                    .env("CARGO_CFG_TARGET_FEATURE", "crt-static")
            )
            .contains("-static")
    );
}

#[test]
fn the_host_compiler_follows_the_variables_as_users_set_them() {
    let bench = Bench::new("13.2");
    let [chosen, conda] = ["own-g++", "conda-c++"].map(|name| text(bench.script.gcc(name, 12)));
    let command = bench.command(
        bench
            .compile(&[])
            .env("CXX", "own-g++ -m64")
            .env("CXXFLAGS", "-march=nocona -std=c++17 -isystem /opt/x"),
    );
    let expected = [
        &format!("-ccbin={chosen} "),
        " -Xcompiler=-m64 ",
        " -Xcompiler=-march=nocona ",
        " -std=c++17 ",
        " -Xcompiler=-isystem -Xcompiler=/opt/x",
    ];
    assert!(
        expected.iter().all(|flag| command.contains(flag)),
        "{command}"
    );

    let activated = || {
        bench
            .compile(&[])
            .env("CXX", &conda)
            .env("NVCC_PREPEND_FLAGS", format!(" -DX -ccbin={conda}"))
    };
    let command = bench.command(activated());
    assert!(
        command.contains(&format!("-ccbin={conda} "))
            && command.ends_with("[-DX]")
            && command.matches("-ccbin").count() == 1,
        "{command}"
    );
    for name in ["NVCC_CCBIN", "CUDAHOSTCXX"] {
        assert!(
            bench
                .command(activated().env(name, &chosen).env("CPATH", name))
                .contains(&format!("-ccbin={chosen} "))
        );
    }
    bench
        .compile(&[])
        .env("NVCC_CCBIN", "/no/g++")
        .fails()
        .has("NVCC_CCBIN is \"/no/g++\", which is not a program");
}

#[test]
fn a_default_compiler_that_is_too_new_gives_way_to_one_that_fits() {
    let bench = Bench::new("12.1");
    write(
        bench.cuda.join("include/crt/host_config.h"),
        "#if __GNUC__ > 12\n\n#error -- unsupported GNU version!\n#endif\n#if __GNUC__ > 4\n#define X\n#endif",
    );
    bench.script.gcc("c++", 13);
    bench
        .compile(&[])
        .fails()
        .has("it is version 13, and this toolkit accepts up to 12")
        .has("install g++-12");
    let older = text(bench.script.gcc("g++-12", 12));
    let command = bench.command(bench.compile(&[]));
    assert!(
        command.contains(&format!("-ccbin={older} ")) && !command.contains("allow-unsupported"),
        "{command}"
    );
    bench
        .compile(&[])
        .env("CXX", "c++")
        .fails()
        .has(format!("export NVCC_CCBIN={older}"));
    assert!(
        bench
            .command(bench.compile(&["flag=-allow-unsupported-compiler"]))
            .contains("/c++ ")
    );
}

#[test]
fn msvc_gets_its_full_path_its_flags_and_its_limit_checked() {
    let bench = Bench::on(Script::targeting(WINDOWS), "13.2");
    let cl = shell_script(
        bench
            .script
            .dir
            .join("VC/Tools/MSVC/14.44.35207/bin/Hostx64/x64/cl.exe"),
        "exit 0",
    );
    write(bench.cuda.join("fail"), "");
    bench
        .compile(&[])
        .env("CUDA_HOME", &bench.cuda)
        .env("CXX", &cl)
        .fails();
    let command = bench.commands().pop().unwrap();
    let expected = [
        &format!("-ccbin={} ", cl.display()),
        " -std=c++17 ",
        " --use-local-env ",
        " -Xcompiler=-MD ",
        " -Xcompiler=-Zc:preprocessor ",
    ];
    assert!(
        expected.iter().all(|flag| command.contains(flag)),
        "{command}"
    );
    write(
        bench.cuda.join("include/crt/host_config.h"),
        "#if _MSC_VER < 1910 || _MSC_VER >= 1940\n#error -- unsupported",
    );
    bench
        .compile(&[])
        .env("CUDA_HOME", &bench.cuda)
        .env("CXX", &cl)
        .fails()
        .has("it is version 1944, and this toolkit accepts up to 1939")
        .has("toolset before 14.40");
    let older = shell_script(text(&cl).replace("14.44.35207", "14.38.33130"), "exit 0");
    bench
        .compile(&[])
        .env("CUDA_HOME", &bench.cuda)
        .env("CXX", &cl)
        .fails()
        .has(format!("NVCC_CCBIN={}", older.display()));
    bench
        .compile(&[])
        .env("CUDA_HOME", &bench.cuda)
        .env("CXX", &older)
        .env("CXXFLAGS", "/std:c++20")
        .fails();
    assert!(bench.commands().pop().unwrap().contains(" -std=c++20 "));
}

#[test]
fn the_hpc_sdk_s_compiler_is_refused_by_name() {
    let bench = Bench::new("13.2");
    let nvcxx = bench.script.gcc("nvc++", 12);
    bench
        .compile(&[])
        .env("CXX", &nvcxx)
        .fails()
        .has("nvc++\", which nvcc cannot be run with")
        .has("NVCC_CCBIN=g++");
    bench
        .compile(&[])
        .env("CXX", &nvcxx)
        .env("NVCC_CCBIN", "c++")
        .ok();
}

#[test]
fn torch_gives_its_headers_abi_standard_and_runtime() {
    let bench = Bench::new("13.2");
    let torch = Torch {
        old_abi: true,
        ..CUDA
    }
    .wheel(bench.script.dir.join("venv"));
    shared(
        torch.join("lib/libc10_cuda.so"),
        &function("_ZN3c104cuda6streamEv", 0),
        &[],
        &[],
    );
    let compile = || bench.compile(&["torch"]).env("LIBTORCH", &torch);
    let linked = compile()
        .ok()
        .has("static:+whole-archive=kernels")
        .has("dylib=c10_cuda")
        .lacks("cudart_static");
    assert!(
        linked.linker_args().contains(&&*text(
            torch
                .with_file_name("nvidia")
                .join("cu13/lib/libcudart.so.13")
        ))
    );
    let command = bench.commands().pop().unwrap();
    assert!(
        [
            " -D_GLIBCXX_USE_CXX11_ABI=0 ",
            " -std=c++20 ",
            "/torch/csrc/api/include "
        ]
        .iter()
        .all(|flag| command.contains(flag)),
        "{command}"
    );
    bench
        .compile(&[])
        .env("LIBTORCH", &torch)
        .ok()
        .has("cudart_static")
        .lacks("torch_cpu\n");
    write(bench.cuda.join("release"), "13.4\n");
    compile().ok().has("warning[toolkit-version]");
    write(bench.cuda.join("release"), "12.9\n");
    compile().fails().has("error[toolkit-version]");
}

#[test]
fn compiles_overlap_only_as_far_as_cargo_s_jobserver_allows() {
    let bench = Bench::new("13.2");
    write(bench.cuda.join("slow"), "");
    let code = "unsafe extern \"C\" { safe fn a() -> i32; safe fn b() -> i32; }\nfn main() { println!(\"{} {}\", a() + b(), env!(\"CUDA_LINK_ARCHS\")); }";
    let app = Project::new(&bench.script.dir, "app", "")
        .script("cuda_link::Kernels::new().glob(\"**/*.cu\").arch(\"9.0\").compile(\"kernels\");")
        .main(code);
    for (jobs, value) in [("-j1", 1), ("-j2", 2)] {
        app.file("k/a.cu", &function("a", value))
            .file("k/b.cu", &function("b", value));
        let build = || {
            app.cargo(&["build", "-v", jobs])
                .env("CUDA_HOME", &bench.cuda)
                .env("CXX", "cc")
                .env("CXXSTDLIB", "")
                .ok()
        };
        build().lacks("warning:");
        assert_eq!(bench.cuda.join("overlap").exists(), jobs == "-j2");
        start(&app.program()).has(format!("{} sm_90\n", 2 * value));
        build().lacks("Running");
    }
}
