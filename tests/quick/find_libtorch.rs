//! Which libtorch is chosen, and what is read from it.

use crate::support::fixtures::*;
use crate::support::*;

#[test]
fn a_zip_states_its_version_backend_and_abi() {
    let script = Script::new();
    let root = CUDA.zip(script.dir.join("libtorch"));
    let found = script.run(&["libtorch"]).env("LIBTORCH", &root).ok();
    assert_eq!(
        found.values("include: "),
        [
            text(root.join("include")),
            text(root.join("include/torch/csrc/api/include"))
        ]
    );
    found
        .has("version: 2.15.0\n")
        .has("backend: CUDA 13.2")
        .has("abi: Some(true)")
        .has("via: LIBTORCH\n")
        .lacks("rustc-link");
}

#[test]
fn use_pytorch_wins_over_libtorch_and_starts_no_python() {
    let script = Script::new();
    let (venv, zip) = (script.dir.join("venv"), CPU.zip(script.dir.join("zip")));
    let torch = CUDA.wheel(&venv);
    let run = || {
        script
            .run(&["libtorch"])
            .env("LIBTORCH_USE_PYTORCH", "1")
            .env("LIBTORCH", &zip)
            .env("PATH", script.path(&venv.join("bin")))
    };
    assert_eq!(
        run().env("VIRTUAL_ENV", &venv).ok().values("root: "),
        [text(&torch)]
    );
    // uv spells the version differently, and `uv run` need not set VIRTUAL_ENV.
    write(venv.join("pyvenv.cfg"), "uv = 0.9\nversion_info = 3.12.1\n");
    CPU.zip(venv.join("lib/python3.9/site-packages/torch"));
    assert_eq!(run().ok().values("root: "), [text(&torch)]);
}

#[test]
fn pythonpath_comes_first_and_a_pth_file_leads_to_an_editable_install() {
    let script = Script::new();
    let (prefix, checkout) = (
        script.dir.join("venv"),
        CUDA.wheel(script.dir.join("checkout")),
    );
    write(
        venv(&prefix).join("easy-install.pth"),
        format!(
            "# paths\r\nimport site\r\n{}\r\n",
            checkout.parent().unwrap().display()
        ),
    );
    let run = || {
        script
            .run(&["libtorch"])
            .env("LIBTORCH_USE_PYTORCH", "1")
            .envs(activated(&prefix))
    };
    assert_eq!(run().ok().values("root: "), [text(&checkout)]);
    let other = CPU.wheel(script.dir.join("other"));
    assert_eq!(
        run()
            .env("PYTHONPATH", other.parent().unwrap())
            .ok()
            .values("root: "),
        [text(other)]
    );
}

#[test]
fn the_interpreter_is_asked_when_files_do_not_settle_it() {
    let script = Script::new();
    let user_site = CUDA.wheel(script.dir.join("home/.local"));
    let answer = format!("echo torch={}/__init__.py", user_site.display());
    let run = || script.run(&["libtorch"]).env("LIBTORCH_USE_PYTORCH", "1");
    run().fails().has("there is no `python3` on PATH");
    shell_script(script.bin.join("python3"), &answer);
    assert_eq!(run().ok().values("root: "), [text(&user_site)]);

    // conda's own torch is hidden by the user's, and an editable install's finder can lead anywhere.
    let conda = script.dir.join("conda");
    CPU.wheel(&conda);
    shell_script(conda.join("bin/python3"), &answer);
    write(
        conda.join(SITE).join("__editable___torch_2_15_0_finder.py"),
        "",
    );
    assert_eq!(
        run()
            .env("PATH", script.path(&conda.join("bin")))
            .ok()
            .values("root: "),
        [text(&user_site)]
    );
    std::fs::remove_file(conda.join(SITE).join("__editable___torch_2_15_0_finder.py")).unwrap();
    std::fs::remove_file(conda.join("pyvenv.cfg")).unwrap();
    write(conda.join("conda-meta/history"), "");
    assert_eq!(
        run()
            .env("PATH", script.path(&conda.join("bin")))
            .ok()
            .values("root: "),
        [text(&user_site)]
    );

    shell_script(
        script.bin.join("python3"),
        "echo torch=; echo path=/somewhere",
    );
    run().fails().has("has no torch").has("/somewhere");
}

#[test]
fn conda_s_links_lead_to_the_environment_s_own_folder() {
    let script = Script::new();
    let conda = script.dir.join("conda");
    let blas = shared(
        conda.join("lib/libopenblas.so.0"),
        &function("sgemm_", 0),
        &[],
        &[],
    );
    CUDA.libraries(&conda.join("lib"), &[&blas]);
    CUDA.headers(&conda);
    write(conda.join("conda-meta/history"), "");
    let torch = conda.join(SITE).join("torch");
    write(torch.join("__init__.py"), "");
    ["c10", "torch_cpu", "torch_cuda"].iter().for_each(|name| {
        link(
            conda.join(format!("lib/lib{name}.so")),
            torch.join(format!("lib/lib{name}.so")),
        )
    });
    assert_eq!(
        script.configure(&torch).ok().rpaths(),
        [text(torch.join("lib")), text(conda.join("lib"))]
    );
    script
        .run(&["libtorch"])
        .env("CONDA_PREFIX", &conda)
        .ok()
        .has("via: CONDA_PREFIX")
        .has("version: 2.15.0");
}

#[test]
fn lib_and_include_variables_name_roots() {
    let script = Script::new();
    let (libs, headers) = (script.dir.join("libs"), script.dir.join("headers"));
    CUDA.libraries(&libs.join("lib"), &[]);
    CUDA.headers(&headers);
    let found = script
        .run(&["libtorch"])
        .env("LIBTORCH", &*script.dir)
        .env("LIBTORCH_LIB", &libs)
        .env("LIBTORCH_INCLUDE", &headers)
        .ok();
    assert_eq!(found.values("lib: "), [text(libs.join("lib"))]);
    found.has(headers.join("include")).has("version: 2.15.0");
}

#[test]
fn distribution_packages_are_found_and_add_no_folder() {
    for lib in [
        "usr/lib".to_owned(),
        "usr/lib64".to_owned(),
        format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH),
    ] {
        let script = Script::new();
        CUDA.libraries(&script.root.join(&lib), &[]);
        write(
            script
                .root
                .join("usr/share/cmake/Torch/TorchConfigVersion.cmake"),
            "set(PACKAGE_VERSION \"1.13.1\")\n",
        );
        script
            .run(&["libtorch"])
            .ok()
            .has("version: 1.13.1")
            .has(script.root.join(&lib));
        script
            .run(&["configure", "libtorch"])
            .ok()
            .has("--no-as-needed")
            .lacks("link-search")
            .lacks("-rpath");
    }
}

#[test]
fn torch_sys_looks_only_in_usr_lib() {
    let script = Script::new().with_tch("0.27.0");
    CUDA.libraries(&script.root.join("usr/lib64"), &[]);
    script.run(&["libtorch"]).fails().has(format!(
        "export LIBTORCH={}",
        script.root.join("usr").display()
    ));
    CUDA.libraries(&script.root.join("usr/lib"), &[]);
    script
        .run(&["libtorch"])
        .ok()
        .has("via: the system's folder");
}

#[test]
fn homebrew_is_found() {
    let script = Script::targeting(MACOS);
    let root = CPU.dylibs(&script.root.join("opt/homebrew/opt/pytorch"));
    assert_eq!(
        script.run(&["libtorch"]).ok().values("root: "),
        [text(root)]
    );
}

#[test]
fn ordinary_spellings_work_and_torch_sys_gets_the_value_that_it_needs() {
    let (alone, with_tch) = (Script::new(), Script::new().with_tch("0.27.0"));
    for script in [&alone, &with_tch] {
        let root = text(CPU.zip(script.dir.join("home/libtorch")));
        let home = text(script.dir.join("home"));
        script.configure(format!("{root}//")).ok();
        let odd = [
            format!("\"{root}\""),
            format!(" {root} \r\n"),
            format!("{root}/lib"),
            "~/libtorch".into(),
            "../home/libtorch".into(),
            home,
        ];
        for value in odd {
            if script.package == alone.package {
                assert_eq!(
                    script.configure(&value).ok().rpaths(),
                    [format!("{root}/lib")],
                    "{value}"
                );
            } else {
                script
                    .configure(&value)
                    .fails()
                    .has("torch-sys-disagrees")
                    .has(format!("export LIBTORCH={root}\n"));
            }
        }
    }
    alone.configure("").ok().lacks("rustc-link");
    with_tch.configure("").fails().has("unset LIBTORCH");
}

#[test]
fn use_pytorch_set_to_0_follows_torch_sys_and_says_so() {
    for (script, expected) in [
        (Script::new(), "zip"),
        (Script::new().with_tch("0.27.0"), "venv"),
    ] {
        CPU.wheel(script.dir.join("venv"));
        let run = script
            .configure(CPU.zip(script.dir.join("zip")))
            .env("LIBTORCH_USE_PYTORCH", "0");
        let linked = run.envs(activated(&script.dir.join("venv"))).ok();
        assert!(linked.rpaths()[0].starts_with(&text(script.dir.join(expected))));
        assert_eq!(linked.contains("torch-sys takes as on"), expected == "venv");
    }
}

#[test]
fn a_per_target_variable_wins_unless_torch_sys_would_miss_it() {
    for (script, works) in [
        (Script::targeting(MACOS), true),
        (Script::targeting(MACOS).with_tch("0.27.0"), false),
    ] {
        let for_mac = CPU.dylibs(&script.dir.join("mac"));
        let outcome = script
            .configure(CPU.zip(script.dir.join("linux")))
            .env("LIBTORCH_aarch64_apple_darwin", &for_mac)
            .outcome();
        assert_eq!(outcome.code == Some(0), works);
        outcome.has(&for_mac);
    }
}

#[test]
fn a_wrong_libtorch_is_one_error_with_no_directive() {
    let script = Script::new();
    let failed = script.configure("/no/such/libtorch").fails();
    assert_eq!(
        (
            failed.stdout.as_str(),
            failed.stderr.matches("error[").count()
        ),
        ("", 1)
    );
    failed
        .has("LIBTORCH is \"/no/such/libtorch\", which does not exist")
        .has("expected /no/such/libtorch/lib/libtorch_cpu.so")
        .has("fix: set LIBTORCH");
    script
        .run(&["configure", "libtorch"])
        .fails()
        .has("no libtorch is selected")
        .has("what was looked at");
    let recovered = script
        .run(&["try_configure"])
        .env("LIBTORCH", &script.package)
        .ok();
    recovered
        .has("Err(\"libtorch-not-found\")")
        .has("rerun-if-env-changed=LIBTORCH\n")
        .has("rustc-check-cfg")
        .lacks("rustc-link")
        .lacks("rustc-cfg");
}

#[test]
fn debug_shows_the_trail_and_every_directive() {
    let script = Script::new();
    let shown = script
        .configure(CUDA.wheel(script.dir.join("venv")))
        .env("CUDA_LINK_DEBUG", "1")
        .ok();
    shown
        .has("cargo:warning=cuda-link: libtorch: chose libtorch 2.15.0")
        .has("libraries: libnccl.so.2 is")
        .has("directive: cargo:rustc-link-lib=dylib=c10");
}
