//! The view of a toolkit in the installer's layout.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::fixtures::*;
use crate::support::*;

const DRIVER_HEADER: &str = "CUresult CUDAAPI cuInit(unsigned int flags);\n";

/// A made-up machine with stand-ins for pip's toolkit in an active venv.
pub struct Pip {
    pub script: Script,
    pub venv: PathBuf,
    pub root: PathBuf,
}

impl Pip {
    pub fn new() -> Pip {
        let script = Script::new();
        fs::create_dir(script.dir.join("home")).unwrap();
        let prefix = script.dir.join("an env");
        let root = toolkit_in(venv(&prefix).join("nvidia/cu13"), "13.2", "include", "lib");
        fs::remove_file(root.join("lib/libcudart.so")).unwrap();
        write(root.join("include/cuda.h"), DRIVER_HEADER);
        link(
            tool("env", "apt-get install coreutils"),
            script.bin.join("env"),
        );
        Pip {
            script,
            venv: prefix,
            root,
        }
    }

    pub fn exec(&self, words: &[&str]) -> Run {
        let variables = self
            .script
            .variables()
            .into_iter()
            .filter(|(name, _)| !["HOST", "TARGET"].contains(name));
        let run = Run::bare(CLI)
            .args(["cuda-link", "exec"])
            .args(words)
            .cwd(&self.script.package);
        run.envs(variables).env("VIRTUAL_ENV", &self.venv).limit(60)
    }

    pub fn view(&self) -> PathBuf {
        view_of(self.exec(&["env"]))
    }

    pub fn add_library(&self, dir: &str, file: &str) -> PathBuf {
        shared(
            self.root.parent().unwrap().join(dir).join(file),
            &function("version", 1),
            &[],
            &[],
        )
    }
}

fn view_of(run: Run) -> PathBuf {
    run.ok().values("CUDA_ROOT=")[0].into()
}

fn leads_to(path: impl AsRef<Path>, original: impl AsRef<Path>) -> bool {
    path.as_ref()
        .canonicalize()
        .is_ok_and(|real| real == original.as_ref().canonicalize().unwrap())
}

fn listing(dir: &Path) -> String {
    Run::new("find")
        .arg(dir)
        .args(["-printf", "%p %y %l %s %T@ %C@\n"])
        .ok()
        .stdout
}

#[test]
fn pip_s_wheels_get_the_installer_s_layout_and_stay_untouched() {
    let pip = Pip::new();
    let cudnn = pip.add_library("cudnn/lib", "libcudnn.so.9");
    let nccl_header = write(pip.root.with_file_name("nccl").join("include/nccl.h"), "");
    pip.add_library("nccl/lib", "libnccl.so.2");
    pip.add_library("cublas/lib", "libcublas.so.12");
    let before = listing(&pip.venv);

    let view = pip.view();
    assert!(view.starts_with(pip.script.dir.join("home/.local/share/cuda-link")));
    assert!(leads_to(view.join("real-nvcc"), pip.root.join("bin/nvcc")));
    for lib in [
        "lib",
        "lib64",
        &format!(
            "targets/{}-linux/lib",
            std::env::consts::ARCH.replace("aarch64", "sbsa")
        ),
    ] {
        assert!(
            leads_to(
                view.join(lib).join("libcudart.so"),
                pip.root.join("lib/libcudart.so.13")
            ),
            "{lib}"
        );
    }
    assert!(
        leads_to(view.join("lib64/libcudnn.so"), &cudnn)
            && leads_to(view.join("lib64/libcudnn.so.9"), &cudnn)
    );
    assert!(leads_to(view.join("include/nccl.h"), nccl_header));
    assert!(
        !view.join("lib64/libcublas.so").exists(),
        "that wheel is another CUDA's"
    );
    dynamic_section(&view.join("lib64/stubs/libcuda.so")).has("[libcuda.so.1]");
    assert_eq!(listing(&pip.venv), before);

    let made = listing(&view);
    assert_eq!((pip.view(), listing(&view)), (view, made));
}

#[test]
fn split_wheels_are_joined_without_a_later_cuda_s() {
    let pip = Pip::new();
    let split = pip.root.parent().unwrap();
    cuda_header(&split.join("cuda_runtime/include"), "12.9");
    let cudart = pip.add_library("cuda_runtime/lib", "libcudart.so.12");
    let cublas = pip.add_library("cublas/lib", "libcublas.so.12");
    let view = view_of(pip.exec(&["--no-nvcc", "env"]).env("CUDA_HOME", split));
    assert!(text(&view).contains("cuda-12.9-") && !view.join("bin").exists());
    assert!(
        leads_to(view.join("lib64/libcudart.so"), cudart)
            && leads_to(view.join("lib64/libcublas.so"), cublas)
    );
}

#[test]
fn only_cuda_s_files_are_taken_from_conda_and_from_usr() {
    let pip = Pip::new();
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let conda = toolkit_in(pip.script.dir.join("conda"), "12.9", "include", "lib");
    write(conda.join("conda-meta/history"), "");
    let usr = toolkit_in(pip.script.root.join("usr"), "12.9", "include", &multiarch);
    for (root, lib) in [(conda, "lib"), (usr, &*multiarch)] {
        for name in [
            "libcurl.so.4",
            "libstdc++.so.6",
            "libcuda.so.1",
            "libcublas.so.12",
            "libcudnn.so.9",
        ] {
            write(root.join(lib).join(name), "");
        }
        shell_script(root.join("bin/python"), "");
        let view = view_of(pip.exec(&["env"]).env("CUDA_HOME", &root));
        let names = Run::new("ls")
            .args([view.join("bin/"), view.join("lib64/")])
            .ok();
        names
            .has("libcublas.so\n")
            .has("libcudnn.so\n")
            .lacks("python")
            .lacks("curl")
            .lacks("stdc")
            .lacks("libcuda.");
    }
}

#[test]
fn an_installer_s_toolkit_is_used_as_it_is_unless_a_part_is_elsewhere() {
    let pip = Pip::new();
    let root = toolkit(pip.script.dir.join("cuda"), "13.2");
    write(root.join("include/cuda.h"), DRIVER_HEADER);
    let script = || pip.script.run(&["view"]).env("CUDA_HOME", &root);
    let view = || PathBuf::from(script().ok().values("view: ")[0]);
    assert!(view().join("lib64/stubs/libcuda.so").is_file() && view() != root);
    let stub = write(root.join("lib64/stubs/libcuda.so"), "");
    assert_eq!(view(), root);
    let wrapped = view_of(pip.exec(&["env"]).env("CUDA_HOME", &root));
    assert_eq!(
        fs::read_link(wrapped.join("real-nvcc")).unwrap(),
        root.join("bin/nvcc")
    );
    shared(pip.script.root.join("usr/lib/libnccl.so.2"), "", &[], &[]);
    assert_eq!(view(), root);
    let elsewhere = pip.script.root.join("usr/local/cudnn");
    shared(elsewhere.join("lib/libcudnn.so.9"), "", &[], &[]);
    let view = || {
        view_of(
            pip.exec(&["env"])
                .env("CUDA_HOME", &root)
                .env("CUDNN_PATH", &elsewhere),
        )
    };
    assert!(
        view().join("lib64/libcudnn.so").is_file()
            && leads_to(view().join("lib64/stubs/libcuda.so"), stub)
    );
}

#[test]
fn a_view_follows_its_toolkit_and_moves_only_for_another_compiler() {
    let pip = Pip::new();
    let view = pip.view();
    let cublas = pip.add_library("cu13/lib", "libcublas.so.13");
    pip.add_library("../cutensor/lib", "libcutensor.so.2");
    write(
        pip.root.join("include/cuda.h"),
        format!("{DRIVER_HEADER}CUresult CUDAAPI\ncuLater(void);\n"),
    );
    assert_eq!(
        view_of(
            pip.exec(&["env"])
                .env("VIRTUAL_ENV", "")
                .env("CUDA_LINK_TOOLKIT", &pip.venv)
        ),
        view
    );
    assert!(view.join("lib64/libcutensor.so").is_file());
    assert!(
        leads_to(view.join("lib64/libcublas.so"), &cublas)
            && !view.join("absent/libcublas.so").exists()
    );
    Run::new("readelf")
        .args(["--dyn-syms"])
        .arg(view.join("lib64/stubs/libcuda.so"))
        .ok()
        .has("cuLater")
        .has("cuProfilerStart");

    fs::remove_file(cublas).unwrap();
    assert!(!pip.view().join("lib64/libcublas.so").is_symlink());
    nvcc(&pip.root, "13.3");
    assert_ne!(pip.view(), view);
}

#[test]
fn a_damaged_view_is_mended_without_following_its_links() {
    let pip = Pip::new();
    let view = pip.view();
    let (lib, before) = (
        view.join("lib64").canonicalize().unwrap(),
        listing(&pip.venv),
    );
    fs::remove_dir_all(&lib).unwrap();
    link(pip.root.join("lib"), &lib);
    fs::remove_file(view.join("bin/nvcc")).unwrap();
    write(view.join("bin/nvcc/stray"), "");
    let copied_in = write(view.join("include/cudnn.h"), "the user's");
    pip.view();
    assert!(copied_in.is_file() && view.join("bin/nvcc.replaced-1/stray").is_file());
    assert!(view.join("bin/nvcc").is_file() && view.join("lib64/libcudart.so").is_file());
    assert_eq!(listing(&pip.venv), before);
}

#[test]
fn commands_that_make_it_at_once_all_see_it_whole() {
    let pip = Pip::new();
    (0..300).for_each(|index| drop(write(pip.root.join(format!("include/h{index}.h")), "")));
    let check = "cd \"$CUDA_HOME\" && cat toolkit-root bin/nvcc include/h299.h lib64/libcudart.so lib64/stubs/libcuda.so";
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| pip.exec(&["/bin/sh", "-c", check]).ok());
        }
    });
}

#[test]
fn without_a_home_it_is_among_the_temporary_files() {
    let pip = Pip::new();
    write(pip.script.dir.join("home/.local"), "a file");
    let view = pip.view();
    assert!(
        text(&view).starts_with(&text(pip.script.dir.join("cuda-link-views-")))
            && view.join("bin/nvcc").is_file()
    );
}

#[test]
fn a_build_script_gets_the_same_view_and_variables() {
    let pip = Pip::new();
    let script = |action| pip.script.run(&[action]).env("VIRTUAL_ENV", &pip.venv);
    let view = PathBuf::from(script("view").ok().lacks("warning").values("view: ")[0]);
    assert_eq!(format!("{}-wrapped", view.display()), text(pip.view()));
    script("view")
        .ok()
        .has(format!("rerun-if-changed={}/toolkit-root", view.display()));
    script("view_env")
        .ok()
        .has("no GPU was found")
        .has(format!("\nNVCC={}/bin/nvcc\n", view.display()));

    // Under exec, the tools that the script starts keep the wrappers.
    let printed = pip.exec(&["--print=ci"]).ok().stdout;
    let of_exec = printed.lines().map(|line| line.split_once('=').unwrap());
    let variables = script("view_env").envs(of_exec).ok();
    let is_for_tools = |line: &&str| !line.starts_with("CUDAFORGE") && !line.contains("CUDA_LINK_");
    for line in printed.lines().filter(is_for_tools) {
        assert!(
            variables.stdout.lines().any(|given| given == line),
            "{line}"
        );
    }
    assert_eq!(
        script("view")
            .env("CUDA_LINK_SKIP", "1")
            .ok()
            .values("view: "),
        [""]
    );
}

#[test]
fn our_own_builds_use_the_toolkit_behind_a_view() {
    let pip = Pip::new();
    let view = pip.view();
    for (name, value) in [("CUDA_HOME", view.clone()), ("NVCC", view.join("bin/nvcc"))] {
        assert_eq!(
            pip.script
                .run(&["toolkit"])
                .env(name, value)
                .ok()
                .values("root: "),
            [text(&pip.root)]
        );
    }
    let linked = pip
        .script
        .run(&["configure", "cuda_lib=cudart"])
        .env("CUDA_HOME", &view)
        .ok();
    assert_eq!(
        linked.rpaths(),
        [text(pip.root.join("lib")), text(view.join("lib64"))]
    );

    fs::remove_dir_all(&view).unwrap();
    pip.script
        .run(&["toolkit"])
        .env("CUDA_HOME", &view)
        .fails()
        .has("exec --print");
}

#[test]
fn a_linker_names_the_package_of_a_library_that_is_not_installed() {
    let pip = Pip::new();
    write(
        pip.venv
            .join(SITE)
            .join("cuda_toolkit-13.2.1.dist-info/METADATA"),
        "",
    );
    write(
        pip.script.package.join("main.c"),
        "int cuInit(int); int main() { return cuInit(0); }",
    );
    let link = |library| pip.exec(&["cc", "main.c", "-lcudart", "-lcuda", library]);
    link("-lm").ok();
    Run::bare(pip.script.package.join("a.out"))
        .env("LD_LIBRARY_PATH", pip.view().join("lib64"))
        .fails()
        .has("libcuda.so.1: cannot open");
    link("-lcublasLt")
        .fails()
        .has(format!(
            "uv pip install --python '{}' 'cuda-toolkit[cublas]==13.2.1'",
            pip.venv.display()
        ))
        .has("libcublas-dev cuda-version=13.2");
    shell_script(pip.venv.join("bin/pip"), "");
    pip.add_library("cudnn/lib", "libcudnn.so.9");
    write(
        pip.venv
            .join(SITE)
            .join("nvidia_cudnn_cu12-9.1.dist-info/METADATA"),
        "",
    );
    link("-lcudnn")
        .fails()
        .has("/bin/pip install 'nvidia-cudnn-cu13'")
        .has("conda-forge cudnn");
    let configure = pip
        .script
        .run(&["configure", "cuda_lib=cufft"])
        .env("VIRTUAL_ENV", &pip.venv);
    configure
        .fails()
        .has("cuda-toolkit[cufft]==13.2.1")
        .has("libcufft-dev");
}

#[test]
fn the_old_view_of_a_toolkit_that_is_gone_is_removed() {
    let pip = Pip::new();
    let view_of_other = |name: &str, is_old: bool| {
        let root = toolkit(pip.script.dir.join(name), "13.2");
        let view = view_of(pip.exec(&["env"]).env("CUDA_LINK_TOOLKIT", &root));
        if is_old {
            Run::new("touch")
                .args(["-d", "2020-01-01", &format!("{}.lock", view.display())])
                .ok();
        }
        (root, view)
    };
    let (kept, young, old) = (
        view_of_other("kept", true),
        view_of_other("young", false),
        view_of_other("old", true),
    );
    fs::remove_dir_all(young.0).unwrap();
    fs::remove_dir_all(old.0).unwrap();
    let upgraded = view_of_other("upgraded", true);
    fs::remove_dir_all(&upgraded.0).unwrap();
    toolkit(upgraded.0.clone(), "13.3");
    view_of(pip.exec(&["env"]).env("CUDA_LINK_TOOLKIT", &upgraded.0));
    assert_eq!(
        [kept.1, young.1, old.1, upgraded.1].map(|view| view.exists()),
        [true, true, false, false]
    );
}
