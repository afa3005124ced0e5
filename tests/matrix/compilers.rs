//! Other host compilers, compiler caches, and hipcc.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::fixtures::activated;
use crate::support::installs::*;
use crate::support::sccache::{Redis, Sccache};
use crate::support::*;
use crate::{debian, kernel_example};

fn build(project: &Project) -> Run {
    project
        .build()
        .envs(activated(&WHEEL.venv))
        .env("TORCH_CUDA_ARCH_LIST", "9.0")
}

#[test]
fn clang_with_an_argument_and_a_gcc_without_pie_are_host_compilers() {
    let dir = dir();
    let app = kernel_example(real_project(&dir, "app", ""));
    let without_pie = shell_script(dir.join("bin/g++"), "exec g++ -fno-pie \"$@\"");
    for cxx in [
        format!("{} -m64", debian("clang++", "clang").display()),
        text(without_pie),
    ] {
        build(&app).env("CXX", cxx).ok();
        start(&app.program()).has("compiled for sm_90");
    }
}

/// Builds twice with our own objects removed in between, so that only the compiler cache can save the work.
fn build_twice(script: &Script, variables: &[(&str, String)]) {
    write(
        script.package.join("k.cu"),
        "#include \"k.cuh\"\n__global__ void k() {}",
    );
    write(script.package.join("k.cuh"), "");
    for _ in 0..2 {
        let _ = fs::remove_dir_all(script.out_dir().join("cuda-link"));
        let run = script
            .run(&["compile", "file=k.cu", "arch=9.0"])
            .envs(activated(&WHEEL.venv))
            .envs(variables.to_vec());
        run.ok().has(format!(
            "rerun-if-changed={}",
            script.package.join("k.cuh").display()
        ));
    }
}

#[test]
fn ccache_serves_the_second_build() {
    let script = Script::new();
    let ccache = debian("ccache", "ccache");
    let variables = [
        ("CXX", "ccache g++".to_owned()),
        ("CCACHE_DIR", text(script.dir.join("ccache"))),
        (
            "CCACHE_SLOPPINESS",
            "include_file_mtime,include_file_ctime".into(),
        ),
    ];
    build_twice(&script, &variables);
    Run::new(ccache)
        .arg("--print-stats")
        .envs(variables)
        .ok()
        .has("direct_cache_hit\t1");
}

/// The real toolkit, with a cicc and a ptxas that note each run in `log`.
fn logging_toolkit(dir: &Path, log: &Path) -> PathBuf {
    let (real, copy) = (WHEEL.site.join("nvidia/cu13"), dir.join("cuda"));
    copy_install(&real, &copy);
    for part in ["nvvm/bin/cicc", "bin/ptxas"] {
        shell_script(
            copy.join(part),
            &format!(
                "echo {part} \"$@\" >>{log:?}\nexec {:?} \"$@\"",
                real.join(part)
            ),
        );
    }
    copy
}

#[test]
fn sccache_serves_another_checkout_on_another_machine_and_may_be_down() {
    let dir = dir_in(&cache());
    let (redis, log) = (Redis::start(&dir), dir.join("log"));
    let port = redis.port;
    // Each call is a new checkout, home and toolkit. It gives the runs of cicc and ptxas, and the results.
    let build = |host_value: u32, kinds: &[&str]| {
        let (script, install) = (Script::new(), dir_in(&cache()));
        let toolkit = logging_toolkit(&install, &log);
        let sccache = Sccache::new(&script.dir.join("home"), port);
        write(
            script.dir.join("outside/v.h"),
            "static const char *file = __FILE__;\n#ifndef __CUDA_ARCH__\n#include <host.h>\n#endif",
        );
        write(
            script.dir.join("outside/host.h"),
            format!("int v{host_value};"),
        );
        write(
            script.package.join("k/a.cu"),
            "#include <v.h>\n__global__ void k(int *p) { *p = 1; }\nconst char *f(int own) { return own ? __FILE__ : file; }",
        );
        write(&log, "");
        let mut results = Vec::new();
        for (index, kind) in kinds.iter().enumerate() {
            let words = [
                "compile",
                "file=k/a.cu",
                "include=../outside",
                "arch=9.0",
                kind,
                &format!("name=n{index}"),
            ];
            let outcome = script
                .run(&words)
                .env("CUDA_HOME", &toolkit)
                .envs(sccache.variables.clone())
                .ok();
            let object = glob::glob(&format!(
                "{}/**/n{index}*/a-*.o",
                script.out_dir().display()
            ))
            .unwrap()
            .flatten()
            .next();
            let bytes = fs::read(object.unwrap()).unwrap();
            assert!(
                !String::from_utf8_lossy(&bytes).contains(&text(&*script.dir)),
                "{kind}"
            );
            results.push((bytes, outcome.contains("sccache failed")));
        }
        (
            read(&log)
                .lines()
                .filter(|line| !line.contains("--version"))
                .count(),
            results,
        )
    };
    let kinds = ["std=c++17", "ptx", "cubin", "fatbin"];
    let [(cold, first), (warm, second)] = [(); 2].map(|()| build(1, &kinds));
    assert!(cold > 0 && first.iter().all(|(_, failed)| !failed));
    assert!(warm == 0 && first == second, "{}", read(&log));
    let (_, edited) = build(2, &kinds[..1]);
    assert!(
        edited[0].0.windows(3).any(|name| name == b"v2\0"),
        "an edit that only the host's pass sees"
    );
    drop(redis);
    assert!(build(1, &kinds[..1]).0 > 0);
}

#[test]
fn the_same_builder_compiles_with_hipcc() {
    let dir = dir();
    debian("hipcc", "hipcc libamdhip64-dev rocm-device-libs");
    let main = "unsafe extern \"C\" { safe fn launch() -> i32; }\nfn main() { println!(\"{} gave {}\", env!(\"CUDA_LINK_ARCHS\"), launch()); }";
    let app = real_project(&dir, "app", "")
        .script("cuda_link::Kernels::new().file(\"k.cu\").hip(true).compile(\"k\");")
        .main(main);
    app.file("k.cu", "#include \"k.h\"\n__global__ void k() {}\nextern \"C\" int launch() { int n; if (hipGetDeviceCount(&n)) return VALUE; k<<<1, 1>>>(); return VALUE; }");
    for value in ["1", "2"] {
        app.file("k.h", &format!("#define VALUE {value}"))
            .build()
            .env("PYTORCH_ROCM_ARCH", "gfx90a;gfx1030")
            .ok()
            .lacks("warning")
            .lacks("CUDA");
        start(&app.program()).has(format!("gfx1030 gfx90a gave {value}"));
    }
    Run::new("strings")
        .arg(app.program())
        .ok()
        .has("amdgcn-amd-amdhsa--gfx90a");
    app.build()
        .env("PYTORCH_ROCM_ARCH", "sm_90")
        .fails()
        .has("\"sm_90\" in PYTORCH_ROCM_ARCH");
}
