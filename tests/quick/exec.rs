//! `cargo cuda-link exec`: its variables, its command and its errors.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::support::fixtures::*;
use crate::support::*;
use crate::view::Pip;

/// On a machine with a driver, `exec` sets just what it prints.
fn with_driver() -> Pip {
    let pip = Pip::new();
    write(pip.script.root.join("dev/nvidiactl"), "");
    pip
}

fn value<'a>(outcome: &'a Outcome, name: &str) -> Option<&'a str> {
    outcome.values(&format!("{name}=")).first().copied()
}

#[test]
fn every_tool_is_led_to_the_view_and_no_loader_to_a_stub() {
    let pip = with_driver();
    let (view, seen) = (
        text(pip.view()),
        pip.exec(&["env"]).env("LD_LIBRARY_PATH", "").ok(),
    );
    for name in [
        "CUDA_HOME",
        "CUDA_PATH",
        "CUDA_ROOT",
        "CUDA_TOOLKIT_ROOT_DIR",
        "CUDAToolkit_ROOT",
    ] {
        assert_eq!(value(&seen, name), Some(&*view));
    }
    for name in ["NVCC", "CUDACXX"] {
        assert_eq!(value(&seen, name), Some(&*format!("{view}/bin/nvcc")));
    }
    assert_eq!(
        value(&seen, "PATH"),
        Some(&*format!("{view}/bin:{}", pip.script.bin.display()))
    );
    assert_eq!(
        value(&seen, "LD_LIBRARY_PATH"),
        Some(&*format!("{view}/lib64"))
    );
    assert_eq!(
        value(&seen, "NVCC_CCBIN"),
        Some(&*text(pip.script.bin.join("c++")))
    );
    assert_eq!(value(&seen, "CXX"), None);
    link(pip.script.bin.join("c++"), pip.script.bin.join("g++"));
    assert_eq!(
        value(&pip.exec(&["env"]).ok(), "CUDAHOSTCXX"),
        None,
        "that is nvcc's own default"
    );
}

#[test]
fn what_an_earlier_run_set_gives_way_and_the_user_s_entries_stay() {
    let pip = with_driver();
    let user_values = [
        ("LD_LIBRARY_PATH", "/mine"),
        ("LIBRARY_PATH", "/mine"),
        ("BINDGEN_EXTRA_CLANG_ARGS", "-DMINE"),
    ];
    let (view, printed) = (
        text(pip.view()),
        pip.exec(&["--print=ci"]).envs(user_values).ok(),
    );
    let path = format!("/new:{}", value(&printed, "PATH").unwrap());
    let later = || {
        pip.exec(&["env"])
            .envs(
                printed
                    .stdout
                    .lines()
                    .map(|line| line.split_once('=').unwrap()),
            )
            .env("PATH", &path)
    };
    assert_eq!(
        value(&later().env("VIRTUAL_ENV", "").ok(), "CUDA_HOME"),
        Some(&*view)
    );
    fs::remove_dir_all(&view).unwrap();
    let seen = later().ok();
    assert_eq!(
        value(&seen, "PATH"),
        Some(&*format!("{view}/bin:/new:{}", pip.script.bin.display()))
    );
    user_values
        .iter()
        .for_each(|(name, _)| assert_eq!(value(&seen, name), value(&printed, name)));

    let other = toolkit(pip.script.dir.join("other"), "12.9");
    later()
        .env("CUDA_LINK_TOOLKIT", &other)
        .ok()
        .has("/cuda-12.9-")
        .lacks(&view);
    let compiler = text(pip.script.gcc("mine++", 12));
    assert_eq!(
        value(&later().env("CXX", &compiler).ok(), "NVCC_CCBIN"),
        Some(&*compiler)
    );

    write(
        pip.script.package.join(".cargo/config.toml"),
        pip.exec(&["--print=cargo"]).ok().stdout,
    );
    let with_table = pip
        .exec(&["env"])
        .env("PATH", pip.script.path("/new".as_ref()))
        .env("CUDA_LINK_TOOLKIT", other);
    with_table.ok().has("/bin:/new:").lacks(&view);
}

#[test]
fn the_values_are_the_same_again_and_inside_another_exec() {
    let pip = with_driver();
    let sorted =
        |run: Run| std::collections::BTreeSet::from_iter(run.ok().stdout.lines().map(String::from));
    let first = sorted(pip.exec(&["env"]));
    assert_eq!(sorted(pip.exec(&["env"])), first);
    assert_eq!(sorted(pip.exec(&[CLI, "exec", "env"])), first);
}

#[test]
fn the_user_s_values_win_also_from_cargo_s_configuration() {
    let pip = with_driver();
    let view = text(pip.view());
    let user_script = text(shell_script(
        pip.script.dir.join("own-g++"),
        "exec cc \"$@\"",
    ));
    write(
        pip.script.package.join(".cargo/config.toml"),
        format!("[env]\nCUDA_COMPUTE_CAP = '89'\nCXX = {user_script:?}"),
    );
    let variables = [
        ("CUDA_HOME", text(&pip.venv)),
        ("LD_LIBRARY_PATH", "/mine::/also".into()),
        ("BINDGEN_EXTRA_CLANG_ARGS", "-I'/my headers'".into()),
    ];
    let seen = pip
        .exec(&["env"])
        .envs(variables)
        .ok()
        .lacks("warning[arch")
        .lacks("warning[toolkit");
    assert_eq!(value(&seen, "CUDA_HOME"), Some(&*text(&pip.venv)));
    assert_eq!(value(&seen, "CUDA_PATH"), Some(&*view));
    assert_eq!(
        [value(&seen, "CUDA_COMPUTE_CAP"), value(&seen, "CUDAARCHS")],
        [Some("89"), Some("89-real;89-virtual")]
    );
    assert_eq!(value(&seen, "CUDAHOSTCXX"), Some(&*user_script));
    assert_eq!(
        value(&seen, "LD_LIBRARY_PATH"),
        Some(&*format!("/mine::/also:{view}/lib64"))
    );
    let flags = shlex::split(value(&seen, "BINDGEN_EXTRA_CLANG_ARGS").unwrap()).unwrap();
    assert_eq!(
        flags,
        [
            "-I/my headers".to_owned(),
            format!("-isystem{view}/include")
        ]
    );

    let other = toolkit(pip.script.dir.join("other"), "12.9");
    pip.exec(&["env"])
        .env("CUDA_HOME", &pip.root)
        .env("CUDA_PATH", other)
        .ok()
        .has("may mix two toolkits");
}

#[test]
fn architectures_come_from_a_list_the_gpu_or_a_stated_guess() {
    let pip = with_driver();
    let check = |run: Run, list, single| {
        let seen = run.ok();
        assert_eq!(
            [value(&seen, "CUDAARCHS"), value(&seen, "CUDA_COMPUTE_CAP")],
            [Some(list), Some(single)]
        );
        assert_eq!(value(&seen, "CMAKE_CUDA_ARCHITECTURES"), Some(list));
        seen
    };
    let with = |name, list| pip.exec(&["env"]).env(name, list);
    check(pip.exec(&["env"]), "80-real;80-virtual", "80")
        .has("no GPU was found")
        .has("export CUDA_COMPUTE_CAP=");
    check(
        with("TORCH_CUDA_ARCH_LIST", "9.0a 8.6+PTX"),
        "90a-real;86-real;86-virtual",
        "86",
    )
    .has("get the lowest");
    check(with("CUDAARCHS", "120"), "120", "120").lacks("warning");
    check(
        with("CUDAARCHS", "OFF").env("CUDA_COMPUTE_CAP", "86"),
        "OFF",
        "86",
    )
    .lacks("warning");
    check(
        with("TORCH_CUDA_ARCH_LIST", "7.0 9.0").env("CUDA_COMPUTE_CAP", "86"),
        "86-real;86-virtual",
        "86",
    )
    .lacks("warning");
    with("CUDAARCHS", "61")
        .fails()
        .has("cannot compile for \"61\" in CUDAARCHS");
    shell_script(pip.script.bin.join("nvidia-smi"), "echo 8.9");
    check(pip.exec(&["env"]), "89-real;89-virtual", "89").lacks("warning");
}

#[test]
fn a_build_script_is_told_once_of_a_change_that_other_tools_would_miss() {
    let pip = with_driver();
    let script = |capability| {
        pip.script
            .run(&["view_env"])
            .env("VIRTUAL_ENV", &pip.venv)
            .env("CUDA_COMPUTE_CAP", capability)
    };
    script("80").ok().lacks("warning");
    script("86")
        .ok()
        .has("CUDA_COMPUTE_CAP=80")
        .has("run `cargo clean`");
    script("86").ok().lacks("warning");
    nvcc(&pip.root, "13.3");
    script("86").ok().has("the last run had CUDA 13.2");
}

#[test]
fn the_manifest_s_folder_gives_cargo_s_configuration() {
    let pip = with_driver();
    write(
        pip.script.dir.join("other/.cargo/config.toml"),
        "[env]\nCUDA_COMPUTE_CAP = '89'",
    );
    pip.exec(&["--manifest-path=../other/Cargo.toml", "env"])
        .ok()
        .has("CUDA_COMPUTE_CAP=89");
    pip.exec(&["-F", "cuda", "env"]).fails().has("after `--`");
}

#[test]
fn kernels_does_not_take_the_guess_for_the_user_s_wish() {
    let pip = with_driver();
    let printed = pip.exec(&["--print=ci"]).ok().stdout;
    let script = |words: &[&str]| {
        pip.script
            .run(words)
            .envs(printed.lines().map(|line| line.split_once('=').unwrap()))
    };
    script(&["architectures"]).ok().has("architecture: sm_120");
    script(&["architectures", "require_arch"])
        .fails()
        .has("does not guess");
    let edited = script(&["architectures"])
        .env("CUDA_COMPUTE_CAP", "90")
        .ok()
        .lacks("warning");
    assert_eq!(
        edited.values("architecture: "),
        ["sm_90 90 false", "compute_90 90 true"]
    );
}

#[test]
fn cc_is_given_another_compiler_only_when_its_own_is_too_new() {
    let pip = with_driver();
    write(
        pip.root.join("include/crt/host_config.h"),
        "#if __GNUC__ > 12\n#error -- unsupported GNU version!\n#endif",
    );
    let gcc = |name, version| text(pip.script.gcc(name, version));
    gcc("c++", 13);
    assert_eq!(
        value(
            &pip.exec(&["env"])
                .ok()
                .has("warning[host-compiler]")
                .has("install g++-12"),
            "CXX"
        ),
        None
    );
    let older = gcc("g++-12", 12);
    let seen = pip.exec(&["env"]).ok().lacks("host-compiler");
    assert_eq!(
        ["CXX", "NVCC_CCBIN", "CUDAHOSTCXX"].map(|name| value(&seen, name)),
        [Some(&*older); 3]
    );
    gcc("c++", 12);
    assert_eq!(
        value(&pip.exec(&["env"]).env("NVCC_CCBIN", &older).ok(), "CXX"),
        None
    );
    let in_conda = pip
        .exec(&["env"])
        .env("NVCC_PREPEND_FLAGS", format!("-ccbin={older}"))
        .ok();
    assert_eq!(value(&in_conda, "NVCC_CCBIN"), None);
}

#[test]
fn arguments_input_signals_and_the_status_pass_through() {
    let pip = with_driver();
    let words = [
        "",
        "a b",
        "--",
        "--release",
        "-p",
        "--print",
        "cuda-link",
        "$HOME",
    ];
    let echo = ["/bin/sh", "-c", "printf '[%s]' \"$@\"", "sh"];
    for start in [&["--"][..], &[]] {
        let seen = pip
            .exec(&[start, &echo, &words].concat())
            .arg(OsStr::from_bytes(b"\xff"))
            .ok();
        assert_eq!(
            seen.stdout,
            words.map(|word| format!("[{word}]")).concat() + "[\u{fffd}]"
        );
    }
    let shell = |line: &str| pip.exec(&["/bin/sh", "-c", line, CLI]).outcome();
    assert_eq!(shell("echo typed | \"$0\" exec cat").stdout, "typed\n");
    assert_eq!(shell("exit 42").code, Some(42));
    assert_eq!(shell("kill -TERM $$").code, None);
    let own_id = shell("echo $$; exec \"$0\" exec -- /bin/sh -c 'echo $$'").stdout;
    assert_eq!(own_id.lines().next(), own_id.lines().nth(1));
    // A Rust program ignores SIGPIPE, which `yes` must not inherit.
    assert_eq!(
        shell("(\"$0\" exec yes; echo $? >&2) | :")
            .has("141\n")
            .code,
        Some(0)
    );

    assert_eq!(
        pip.exec(&["no-such-program"])
            .fails()
            .has("cannot run \"no-such-program\"")
            .code,
        Some(127)
    );
    assert_eq!(pip.exec(&["/"]).fails().code, Some(126));
    pip.exec(&[]).fails().has("COMMAND");
}

#[test]
fn each_printed_form_gives_the_values_that_exec_sets() {
    let pip = with_driver();
    let caches = pip.script.dir.join("it's $a \"cache\"");
    let exec = |words: &[&str]| pip.exec(words).env("XDG_DATA_HOME", &caches).ok();
    let (set, lines) = (exec(&["env"]), exec(&["--print", "ci"]).stdout);
    let from_shell = Run::bare("/bin/sh")
        .args(["-c", &(exec(&["--print"]).stdout + "env")])
        .ok();
    let table: toml_edit::DocumentMut = exec(&["--print=cargo"]).stdout.parse().unwrap();
    assert!(lines.lines().count() > 12);
    for (name, printed) in lines.lines().map(|line| line.split_once('=').unwrap()) {
        assert_eq!(
            [value(&set, name), value(&from_shell, name)],
            [Some(printed); 2]
        );
        let entry = table["env"]
            .get(name)
            .map(|entry| entry.get("value").unwrap_or(entry).as_str().unwrap());
        let is_forced = table["env"]
            .get(name)
            .is_some_and(|entry| entry.get("force").is_some());
        let of_cmake = [
            "CMAKE_PREFIX_PATH",
            "CMAKE_INCLUDE_PATH",
            "CMAKE_LIBRARY_PATH",
        ]
        .contains(&name);
        assert_eq!(
            is_forced,
            of_cmake
                || [
                    "PATH",
                    "LIBRARY_PATH",
                    "COMPILER_PATH",
                    "BINDGEN_EXTRA_CLANG_ARGS"
                ]
                .contains(&name)
        );
        assert_eq!(entry, (name != "LD_LIBRARY_PATH").then_some(printed));
    }
    pip.exec(&["--print=ci"])
        .env("LIBRARY_PATH", "a\nB=c")
        .fails()
        .has("LIBRARY_PATH cannot be printed");
    pip.exec(&["env"])
        .env("XDG_DATA_HOME", pip.script.dir.join("a:b"))
        .fails()
        .has("separates the folders");
}

#[test]
fn what_is_not_installed_is_named_for_pip_and_for_conda() {
    let pip = with_driver();
    let refused = || {
        let outcome = pip.exec(&["env"]).fails().lacks("CUDA_ROOT=");
        outcome
            .has(" 'cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13")
            .has("conda-forge cuda-nvcc")
    };
    write(pip.root.join("bin/nvcc.profile"), "");
    refused().has("it lacks cicc, ptxas, crt/host_config.h, thrust/version.h");
    fs::remove_file(pip.root.join("bin/nvcc")).unwrap();
    refused().has("it lacks nvcc").has("--no-nvcc");
    assert_eq!(
        value(
            &pip.exec(&["--no-nvcc", "env"]).ok().lacks("warning"),
            "NVCC"
        ),
        None
    );

    cuda_header(&pip.root.join("include"), "12.9");
    pip.exec(&["env"])
        .fails()
        .has("cuda-version=12.9")
        .lacks("pip install");
    fs::remove_dir_all(&pip.root).unwrap();
    refused().has("no CUDA toolkit was found");
}
