//! What the builder can be told beyond its files, and what it says of its own choices.

use crate::kernels::Bench;
use crate::support::fixtures::*;
use crate::support::*;

fn with_files(names: &[&str]) -> Bench {
    let bench = Bench::new("13.2");
    for (index, name) in names.iter().enumerate() {
        write(
            bench.script.package.join(name),
            function(&format!("f{index}"), 0),
        );
    }
    bench
}

fn command_for<'a>(commands: &'a [String], file: &str) -> &'a str {
    commands
        .iter()
        .find(|command| command.contains(&format!(" {file} ")))
        .unwrap()
}

#[test]
fn exclude_takes_names_folders_and_paths() {
    let bench = with_files(&["k/x_dummy.cu", "k/sub/y_dummy.cu", "k/sub/b.cu"]);
    for (round, (pattern, left)) in [
        ("*_dummy.cu", 2),
        ("k/*_dummy.cu", 3),
        ("./k/sub/", 2),
        ("sub", 2),
        ("k/**/b.cu", 3),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(
            bench.compiled(&[&format!("exclude={pattern}"), &format!("define={round}")]),
            left,
            "{pattern}"
        );
    }
    bench
        .compile(&["exclude=*.cuu"])
        .ok()
        .has("\"*.cuu\" given to Kernels::exclude matches none");
    bench
        .compile(&["exclude=*.cu"])
        .fails()
        .has("there is nothing to compile");
}

#[test]
fn customize_changes_only_the_files_that_it_matches() {
    let bench = with_files(&["k/hopper/h.cu"]);
    let words = [
        "arch=8.0",
        "define=1",
        "std=17",
        "customize=k/hopper/*.cu arch=9.0a define=2 std=20 flag=-O1",
    ];
    bench
        .compile(&words)
        .ok()
        .has("CUDA_LINK_ARCHS=sm_80 sm_90a\n");
    let commands = bench.commands();
    let [common, custom] = ["k/a.cu", "k/hopper/h.cu"].map(|file| command_for(&commands, file));
    for (first, other) in [
        ("-DVALUE=1", "-DVALUE=2"),
        ("c++17", "c++20"),
        ("sm_80", "sm_90a"),
        ("a.cu", " -O1 "),
    ] {
        assert!(
            common.contains(first) && !common.contains(other),
            "{common}"
        );
        assert!(
            custom.contains(other) && !custom.contains(first),
            "{custom}"
        );
    }
    assert_eq!(
        bench.compiled(&[&words[..], &["customize=h.cu flag=-O2"]].concat()),
        1
    );
    bench
        .compile(&["customize=k/volta/*.cu arch=7.5"])
        .fails()
        .has("given to Kernels::customize matches none");
    bench
        .compile(&["customize=h.cu arch=5.0"])
        .fails()
        .has("\"5.0\" in Kernels::customize");
}

#[test]
fn the_architectures_are_known_before_compiling() {
    let bench = Bench::new("13.2");
    let asked = bench
        .script
        .run(&["architectures+supported"])
        .env("TORCH_CUDA_ARCH_LIST", "9.0a 8.6+PTX")
        .ok();
    assert_eq!(
        asked.values("architecture: "),
        ["sm_86 86 false", "sm_90a 90 false", "compute_86 86 true"]
    );
    assert_eq!(
        asked.values("supported: ").join(" "),
        "sm_75 sm_80 sm_86 sm_87 sm_89 sm_90 sm_100 sm_110 sm_120"
    );
    let for_ptx = bench
        .script
        .run(&["architectures", "ptx", "arch=9.0 8.0"])
        .ok();
    assert_eq!(for_ptx.values("architecture: "), ["compute_80 80 true"]);
    assert_eq!(bench.commands().len(), 0);
}

#[test]
fn require_arch_refuses_to_guess() {
    let bench = Bench::new("13.2");
    bench
        .compile(&["require_arch"])
        .fails()
        .has("no GPU was found")
        .has("export TORCH_CUDA_ARCH_LIST=8.6");
    bench
        .compile(&["require_arch"])
        .env("TORCH_CUDA_ARCH_LIST", "native")
        .fails()
        .has("does not guess");
    bench
        .compile(&["require_arch"])
        .env("CUDA_COMPUTE_CAP", "86")
        .ok();
    shell_script(bench.script.bin.join("nvidia-smi"), "echo 8.9");
    bench
        .compile(&["require_arch"])
        .ok()
        .has("CUDA_LINK_ARCHS=sm_89 compute_89");
}

#[test]
fn ptx_says_what_it_leaves_out() {
    let bench = Bench::new("13.2");
    let guessed = bench
        .compile(&["ptx"])
        .ok()
        .has("compiling for compute_75\n")
        .lacks("sm_80");
    guessed
        .has("code that needs __CUDA_ARCH__ > 750 is left out")
        .has("CUDA_LINK_ARCHS=compute_75\n");
    let both = [
        ("TORCH_CUDA_ARCH_LIST", "7.5 8.0 9.0+PTX"),
        ("CUDA_COMPUTE_CAP", "90"),
    ];
    let overruled = bench.compile(&["ptx"]).envs(both).ok();
    overruled.has("CUDA_COMPUTE_CAP is \"90\", but TORCH_CUDA_ARCH_LIST comes first; compiling for compute_75");
    bench.compile(&[]).envs(both).ok().lacks("warning=");
    bench
        .compile(&["ptx"])
        .env("CUDA_COMPUTE_CAP", "90")
        .ok()
        .lacks("warning=");
}

#[test]
fn each_compiler_takes_its_own_vendor_s_architectures() {
    Bench::new("13.2")
        .compile(&["arch=9.0 gfx90a"])
        .ok()
        .has("CUDA_LINK_ARCHS=sm_90\n");
}

#[test]
fn a_raw_flag_acts_as_its_method_does() {
    let bench = Bench::new("13.2");
    let seen = |words: &[&str]| {
        let _ = std::fs::remove_dir_all(bench.script.out_dir().join("cuda-link"));
        let outcome = bench.compile(words).env("CUDA_COMPUTE_CAP", "80").ok();
        let directives: Vec<_> = outcome
            .values("cargo:rustc-")
            .into_iter()
            .map(String::from)
            .collect();
        let commands = bench.commands();
        (
            directives,
            Vec::from_iter(
                commands
                    .iter()
                    .map(|call| call.split(" -MF ").next().unwrap().to_owned()),
            ),
        )
    };
    write(bench.script.package.join("options.txt"), "-cudart shared\n");
    let plain = seen(&[]);
    for (raw, method) in [
        (&["flag=-arch=sm_90"][..], "arch=9.0+PTX"),
        (
            &["flag=-gencode", "flag=arch=compute_90a,code=sm_90a"],
            "arch=9.0a",
        ),
        (&["flag=-arch=sm_90a"], "arch=9.0a+PTX compute_90"),
        (
            &["flag=-gencode=code=[sm_86,compute_80],arch=compute_80"],
            "arch=8.6(8.0)+PTX",
        ),
        (
            &["flag=-arch=compute_80", "flag=-code=sm_86", "flag=-MMD"],
            "arch=8.6(8.0)",
        ),
        (&["flag=-optf", "flag=options.txt"], "shared_cudart"),
        (&["flag=-cudart=shared"], "shared_cudart"),
        (
            &["flag=--default-stream", "flag=per-thread"],
            "per_thread_stream",
        ),
        (&["flag=-std=c++20"], "std=c++20"),
    ] {
        let by_method = seen(&[method]);
        assert_eq!(seen(raw), by_method);
        assert_ne!(by_method, plain, "{method}");
    }
    bench
        .compile(&["flag=-ptx"])
        .fails()
        .has("\"-ptx\" in Kernels::flag")
        .has(".output(Output::Ptx)");
    bench
        .compile(&["flag=-cudart=both"])
        .fails()
        .has("\"-cudart=both\" in Kernels::flag");
    bench
        .compile(&[])
        .env("NVCC_APPEND_FLAGS", "-dlink")
        .fails()
        .has("\"-dlink\" in NVCC_APPEND_FLAGS");
}

#[test]
fn a_later_flag_wins_as_it_does_with_nvcc() {
    let bench = with_files(&["k/old.cu"]);
    let words = [
        "per_thread_stream",
        "flag=-std=c++17",
        "customize=old.cu flag=--default-stream=legacy",
    ];
    let variables = [
        ("NVCC_PREPEND_FLAGS", "-default-stream legacy"),
        ("NVCC_APPEND_FLAGS", "-std=c++20"),
    ];
    bench.compile(&words).envs(variables).ok();
    let commands = bench.commands();
    assert!(command_for(&commands, "k/a.cu").contains(" -std=c++20 --default-stream=per-thread "));
    assert!(!command_for(&commands, "k/old.cu").contains("stream"));
    bench
        .compile(&["customize=old.cu flag=-ccbin=c++"])
        .fails()
        .has("it holds for all files");
    bench
        .compile(&["separate", "customize=old.cu arch=9.0a"])
        .fails()
        .has("a compile() of their own");
}

#[test]
fn a_flag_s_architectures_do_not_replace_a_variable_s_in_silence() {
    let bench = Bench::new("13.2");
    let flag = "flag=-gencode=arch=compute_90,code=[sm_90,lto_90]";
    let outcome = bench
        .compile(&[flag])
        .env("TORCH_CUDA_ARCH_LIST", "8.0")
        .ok();
    outcome.has(
        "TORCH_CUDA_ARCH_LIST is \"8.0\", but Kernels::flag comes first; compiling for sm_90\n",
    );
    assert!(bench.commands()[0].contains(" -gencode=arch=compute_90,code=lto_90 "));
    bench
        .compile(&[flag])
        .env("TORCH_CUDA_ARCH_LIST", "9.0")
        .ok()
        .lacks("warning=");
}

#[test]
fn inherited_flags_are_reported_and_keep_their_spelling() {
    let bench = Bench::new("13.2");
    let flags = r#"-DNAME=\"x\" -ccbin=c++ -gencode=arch=compute_86,code=sm_86"#;
    bench
        .compile(&["arch=9.0"])
        .env("NVCC_PREPEND_FLAGS", flags)
        .ok()
        .has("CUDA_LINK_ARCHS=sm_86 sm_90\n");
    assert!(bench.commands()[0].ends_with(r#"[-DNAME=\"x\"]"#));
}

#[test]
fn another_toolkit_s_headers_are_refused_by_their_setting() {
    let bench = Bench::new("13.2");
    let [other, same] = ["12.9", "13.2"].map(|release| {
        cuda_header(&bench.script.dir.join(release), release);
        text(bench.script.dir.join(release))
    });
    let refused = bench
        .compile(&[])
        .env("CXXFLAGS", format!("-O2 -I{other}"))
        .fails();
    refused.has(format!(
        "CXXFLAGS names {other}, which has the headers of CUDA 12.9"
    ));
    bench
        .compile(&[&format!("include={other}")])
        .fails()
        .has("Kernels::include names");
    bench
        .compile(&[])
        .env("CXXFLAGS", format!("-I {same}"))
        .ok();
}

#[test]
fn all_that_a_compiler_says_can_be_seen_and_none_of_it_is_a_directive() {
    let bench = Bench::new("13.2");
    write(
        bench.cuda.join("says"),
        "ptxas info    : Used 8 registers\ncargo::rustc-link-lib=bad\n",
    );
    for how in ["k/a.cu: compiled in", "k/a.cu: from the cache"] {
        let outcome = bench
            .compile(&["arch=9.0"])
            .ok()
            .has(how)
            .has("\ncuda-link: ptxas info    : Used 8 registers\n");
        outcome
            .lacks("\ncargo::rustc-link-lib=bad")
            .lacks("warning=");
    }
}

#[test]
fn a_compile_error_has_the_compiler_s_words_and_no_trail() {
    let bench = Bench::new("13.2");
    write(
        bench.cuda.join("fail"),
        "k/a.cu(1): error: expected a \";\"",
    );
    let failed = bench.compile(&["arch=9.0"]).fails();
    assert!(
        failed.stderr.trim_end().ends_with("expected a \";\""),
        "{failed}"
    );
    write(
        bench.cuda.join("fail"),
        "ptxas fatal   : Unsupported .version 9.5; current version is '9.2'",
    );
    bench.compile(&[]).fails().has("==13.2.*\"");
}

#[test]
fn quick_results_never_serve_a_normal_build() {
    let bench = Bench::new("13.2");
    let build = |quick| {
        let run = bench
            .compile(&["arch=9.0"])
            .env("CUDA_LINK_CACHE", bench.script.dir.join("cache"));
        (
            run.env("CUDA_LINK_QUICK", quick).ok(),
            bench.commands().concat(),
        )
    };
    write(
        bench.cuda.join("help.txt"),
        "--Ofast-compile <level>\n--split-compile <number>\n",
    );
    let (outcome, command) = build("1");
    outcome.has("warning[quick-kernels]").has("may run slower");
    assert!(
        command.contains(" -Ofc=max ") && command.contains(" --split-compile=2 "),
        "{command}"
    );
    let (outcome, command) = build("0");
    outcome.lacks("warning=");
    assert!(
        command.contains("a.cu") && !command.contains("-Ofc") && !command.contains("split"),
        "{command}"
    );
    assert_eq!(
        build("1")
            .0
            .has("may run slower")
            .values("cuda-link: ")
            .len()
            + bench.commands().len(),
        0
    );
    write(bench.cuda.join("help.txt"), "");
    build("1").0.has("this compiler has no quicker way");
}

#[test]
fn the_cxx_runtime_follows_its_per_target_variable() {
    let run = Bench::new("13.2");
    let outcome = run
        .compile(&[])
        .env(&format!("CXXSTDLIB_{}", host()), "c++")
        .env("CXXSTDLIB", "other")
        .ok();
    outcome
        .has("rustc-link-lib=c++\n")
        .lacks("stdc++")
        .lacks("=other");
}

#[test]
fn a_package_for_an_older_rust_builds() {
    let bench = Bench::new("13.2");
    let app = Project::new(&bench.script.dir, "app", "rust-version = \"1.70\"")
        .script("cuda_link::configure(); cuda_link::Kernels::new().file(\"k.cu\").arch(\"9.0\").compile(\"k\");")
        .main("extern \"C\" { fn k() -> i32; }\nfn main() { println!(\"{}\", unsafe { k() }); }");
    app.file("k.cu", &function("k", 7)).file(
        "Cargo.toml",
        &read(app.dir.join("Cargo.toml")).replace("2024", "2021"),
    );
    app.build()
        .env("CUDA_HOME", &bench.cuda)
        .env("CXX", "cc")
        .env("CXXSTDLIB", "")
        .ok()
        .lacks("warning");
    start(&app.program()).has("7\n");
}

#[test]
fn a_compiler_outlives_a_closed_pipe_so_that_it_can_clean_up_after_ctrl_c() {
    let bench = Bench::new("13.2");
    write(bench.cuda.join("meanwhile"), "kill -PIPE $$");
    bench.compile(&[]).ok();
    assert!(bench.cuda.join("done").exists());
}
