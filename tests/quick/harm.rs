//! Nothing of the user's is shipped, lost or left running.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::init::stand_in_uv;
use crate::kernels::Bench;
use crate::support::fixtures::*;
use crate::support::project::CONFIGURE;
use crate::support::script::DRIVER;
use crate::support::*;

const TCH: &str = "[dependencies]\ntch = \"0.27\"";

fn licences(bundle: &Path) -> Vec<String> {
    let found = glob::glob(&format!("{}/licenses/**/*", bundle.display()))
        .unwrap()
        .flatten();
    found
        .filter(|path| path.is_file())
        .map(|path| text(path.strip_prefix(bundle.join("licenses")).unwrap()))
        .collect()
}

#[test]
fn a_bundle_takes_only_the_licences_of_a_library_s_own_package() {
    let dir = dir();
    let (home, out) = (dir.join("home"), dir.join("out"));
    let root = CUDA.zip(home.join("libtorch"));
    let private = [
        "drivers_license.jpg",
        "Licenses/x.key",
        "LICENSE",
        "libtorch/license.key",
        "libtorch/my_notice.txt",
    ];
    private
        .iter()
        .for_each(|name| drop(write(home.join(name), "private")));
    link(home.join("LICENSE"), root.join("COPYING"));
    let app = Project::new(&dir, "app", "").script(CONFIGURE).probing();
    let bundle = |torch: &Path| {
        app.cli(&["bundle", "--out"])
            .arg(&out)
            .env("LIBTORCH", torch)
            .ok()
    };
    // The system's own libgcc_s may bring one.
    let user_files = || {
        licences(&out)
            .into_iter()
            .filter(|name| !name.starts_with("libgcc"))
            .collect::<Vec<_>>()
    };

    bundle(&root).has("no licence file was found for");
    assert_eq!(user_files(), [""; 0]);
    write(root.join("LICENSE.txt"), "terms");
    bundle(&root).has("licenses (1 file)");
    assert_eq!(user_files(), ["libtorch/LICENSE.txt"]);

    let shared_prefix = CUDA.zip(dir.join("usr/local"));
    write(shared_prefix.join("LICENSE"), "another program's");
    bundle(&shared_prefix);
    assert_eq!(user_files(), [""; 0]);

    let torch = CUDA.wheel(dir.join("venv"));
    for (package, listed) in [
        ("a-1.0", "a/torch/lib/libc10.so"),
        ("torch-2.15.0", "torch/lib/libc10.so"),
    ] {
        let info = torch.with_file_name(format!("{package}.dist-info"));
        write(info.join("RECORD"), format!("{listed},,\n"));
        write(info.join("LICENSE"), "terms");
        link(home.join("Licenses"), info.join("licenses"));
    }
    bundle(&torch);
    assert_eq!(user_files(), ["torch-2.15.0/LICENSE"]);
}

#[test]
fn what_is_edited_during_an_install_stays() {
    let dir = dir();
    let app = Project::new(&dir, "app", TCH).main("fn main() {}");
    app.file(".cargo/config.toml", "");
    let path = stand_in_uv(&dir, &app.dir.join(".venv"));
    let edits = "[ $1 = venv ] && echo 'glob = \"0.3\"' >> Cargo.toml && echo '# mine' >> .cargo/config.toml";
    let uv = read(dir.join("bin/uv"));
    shell_script(
        dir.join("bin/uv"),
        &format!("{edits} && echo 'fn main() {{}}' > build.rs\n{uv}"),
    );
    app.cli(&["init", "--install"])
        .env("PATH", path)
        .ok()
        .has("Add this line to `main`");
    assert!(
        read(app.dir.join("Cargo.toml"))
            .contains("glob = \"0.3\"\n\n[build-dependencies]\ncuda-link")
    );
    let config = read(app.dir.join(".cargo/config.toml"));
    assert!(
        config.contains("# mine\n") && config.contains("include = "),
        "{config}"
    );
    assert_eq!(read(app.dir.join("build.rs")), "fn main() {}\n");
}

#[test]
fn init_adds_no_second_table_and_moves_no_comment() {
    let dir = dir();
    let root = CUDA.zip(dir.join("libtorch"));
    let ours = "cuda-link = { git = \"file:///u\", default-features = false }\n";
    for (before, added) in [
        ("[build_dependencies]\ncc = \"1\"\n", ours.to_owned()),
        (
            "# serde = \"1\"\n",
            format!("\n[build-dependencies]\n{ours}"),
        ),
        (
            "# serde = \"1\"",
            format!("\n\n[build-dependencies]\n{ours}"),
        ),
        (
            "# serde = \"1\"\n[package.metadata.other]\n",
            format!("\n[build-dependencies]\n{ours}"),
        ),
        (
            "# serde = \"1\"\n[build-dependencies.cc]\nversion = \"1\"\n",
            format!("\n[build-dependencies]\n{ours}"),
        ),
    ] {
        let app = Project::new(&dir, "app", TCH).main("fn main() {}");
        let manifest = read(app.dir.join("Cargo.toml")).replace("2024", "2021") + before;
        app.file("Cargo.toml", &manifest)
            .cli(&["init", "--git", "file:///u"])
            .env("LIBTORCH", &root)
            .ok();
        assert_eq!(read(app.dir.join("Cargo.toml")), manifest + &added);
    }
}

#[test]
fn init_keeps_a_file_s_identity_or_refuses() {
    let dir = dir();
    let root = CUDA.zip(dir.join("libtorch"));
    let app = Project::new(&dir, "app", TCH).main("fn main() {}");
    let (manifest, config, real) = (
        app.dir.join("Cargo.toml"),
        app.dir.join(".cargo/config.toml"),
        dir.join("real"),
    );
    let (init, before) = (
        || app.cli(&["init"]).env("LIBTORCH", &root),
        read(&manifest),
    );
    let set_mode = |mode| fs::set_permissions(&real, fs::Permissions::from_mode(mode)).unwrap();

    link(&real, &config);
    init().fails().has("config.toml is a link to nothing");
    write(&real, "");
    set_mode(0o444);
    init().fails().has("the file is read-only");
    assert_eq!((read(&manifest), read(&real)), (before, String::new()));

    set_mode(0o660);
    // The owner and any hard link belong to the inode.
    let identity = || {
        fs::metadata(&real)
            .map(|file| (file.ino(), file.mode()))
            .unwrap()
    };
    let before = identity();
    init().ok();
    assert!(config.is_symlink() && identity() == before && read(&real).contains("include"));
}

#[test]
fn kernels_for_torch_get_the_checks_of_configure() {
    let bench = Bench::on(Script::new().with_tch("0.27.0"), "13.2");
    let compile = |torch: Torch| {
        let root = torch.wheel(bench.script.dir.join("venv"));
        shared(
            root.join("lib/libc10_cuda.so"),
            &function("_ZN3c104cuda6streamEv", 0),
            &[],
            &[],
        );
        bench.compile(&["torch", "arch=9.0"]).env("LIBTORCH", root)
    };
    compile(CUDA).ok().lacks("warning");
    bench.commands();
    let changed = compile(Torch {
        version: "2.10.0+cu130",
        old_abi: true,
        ..CUDA
    })
    .fails();
    changed
        .has("[torch-sys-stale]")
        .has("[tch-version]")
        .has("[cxx-abi]");
    assert_eq!(
        bench.commands(),
        [""; 0],
        "the checks come before the compile"
    );
}

const WAITS: &str = "GRANDCHILD; true";

/// A tool whose `body` starts a grandchild that notes its id and hangs.
fn hanging_tool(script: &Script, name: &str, body: &str) -> impl Fn() -> Option<bool> + use<> {
    let id = script.dir.join("id");
    let _ = fs::remove_file(script.bin.join(name));
    let grandchild = format!("/bin/sh -c 'echo $$ >> {}; exec sleep 60'", id.display());
    shell_script(
        script.bin.join(name),
        &body.replace("GRANDCHILD", &grandchild),
    );
    // Whether the first grandchild runs. One that nobody has waited for stays as a zombie.
    move || {
        let id = fs::read_to_string(&id).ok()?.lines().next()?.to_owned();
        Some(
            fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z ")),
        )
    }
}

#[track_caller]
fn assert_soon(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(20));
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_time_out_ends_the_whole_tree_also_of_a_tool_that_cc_runs() {
    for body in [WAITS, "(GRANDCHILD &); sleep 60"] {
        let script = Script::new();
        let is_running = hanging_tool(&script, "python3", body);
        script
            .run(&["configure"])
            .env("LIBTORCH_USE_PYTORCH", "1")
            .env("CUDA_LINK_TIMEOUT", "2")
            .fails();
        assert_soon(|| is_running() == Some(false));
    }

    let bench = Bench::new("13.2");
    let is_running = hanging_tool(&bench.script, "c++", WAITS);
    bench
        .compile(&[])
        .env("CUDA_LINK_TIMEOUT", "2")
        .fails()
        .has("did not finish in 2 s");
    assert_soon(|| is_running() == Some(false));
}

#[test]
fn ctrl_c_reaches_a_tool_s_children() {
    let script = Script::new();
    let is_running = hanging_tool(&script, "python3", WAITS);
    // A shell that starts the tests in the background makes them ignore SIGINT, which children would inherit.
    let mut command = Command::new(tool("env", "apt-get install coreutils"));
    command
        .arg("--default-signal=INT")
        .arg(&*DRIVER)
        .arg("configure")
        .env_clear()
        .envs(script.variables());
    let mut build = command
        .env("LIBTORCH_USE_PYTORCH", "1")
        .process_group(0)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    assert_soon(|| is_running() == Some(true));
    Run::new("sh")
        .args(["-c", &format!("kill -INT -{}", build.id())])
        .ok();
    assert!(!build.wait().unwrap().success());
    assert_soon(|| is_running() == Some(false));
}

#[test]
fn a_file_on_path_that_cannot_be_run_hides_no_program() {
    let script = Script::new();
    let cuda = toolkit(script.dir.join("cuda"), "13.2");
    let early = write(script.dir.join("early/nvcc"), "notes");
    let path = format!(
        "{}:{}",
        early.parent().unwrap().display(),
        script.path(&cuda.join("bin"))
    );
    script
        .run(&["toolkit"])
        .env("PATH", path)
        .env("NVCC", "nvcc")
        .ok()
        .has(cuda.join("bin/nvcc"));
}

#[test]
fn a_wrapper_on_path_is_found_inside_an_environment_that_has_no_toolkit() {
    let script = Script::new();
    let (cuda, prefix) = (
        toolkit(script.dir.join("cuda"), "13.2"),
        script.dir.join("venv"),
    );
    venv(&prefix);
    shell_script(
        prefix.join("tools/nvcc"),
        &format!("exec {}/bin/nvcc \"$@\"", cuda.display()),
    );
    script
        .run(&["toolkit"])
        .env("VIRTUAL_ENV", &prefix)
        .env("PATH", script.path(&prefix.join("tools")))
        .ok()
        .has(cuda);
}

#[test]
fn a_bundle_has_the_toolkit_s_licence() {
    let dir = dir();
    let cuda = toolkit_in(
        dir.join("cuda"),
        "13.2",
        "targets/x86_64-linux/include",
        "targets/x86_64-linux/lib",
    );
    link("targets/x86_64-linux/include", cuda.join("include"));
    link("targets/x86_64-linux/lib", cuda.join("lib64"));
    write(cuda.join("EULA.txt"), "terms");
    let script = "cuda_link::Config::new().cuda_lib(\"cudart\").configure();";
    let app = Project::new(&dir, "app", "")
        .script(script)
        .main("fn main() {}");
    app.cli(&["bundle", "--out", "../out"])
        .env("CUDA_HOME", cuda)
        .ok();
    assert_eq!(read(dir.join("out/licenses/cuda/EULA.txt")), "terms");
}

#[test]
fn compilers_end_with_a_script_that_is_killed() {
    for signal in ["-TERM", "-KILL"] {
        let bench = Bench::new("13.2");
        let is_running = hanging_tool(&bench.script, "stuck", WAITS);
        write(bench.cuda.join("hang"), "stuck");
        let mut script = bench.compile(&[]).started();
        assert_soon(|| is_running() == Some(true));
        Run::new("sh")
            .args(["-c", &format!("kill {signal} {}", script.id())])
            .ok();
        script.wait().unwrap();
        assert_soon(|| is_running() == Some(false));
    }
}

#[test]
fn a_suspended_build_holds_another_up_only_for_seconds() {
    let bench = Bench::new("13.2");
    let is_running = hanging_tool(&bench.script, "stuck", WAITS);
    write(bench.cuda.join("hang"), "stuck");
    let mut suspended = bench.cached(&[]).started();
    assert_soon(|| is_running() == Some(true));
    Run::new("sh")
        .args(["-c", &format!("kill -STOP {}", suspended.id())])
        .ok();
    fs::remove_file(bench.cuda.join("hang")).unwrap();
    let other = bench
        .cached(&[])
        .env("OUT_DIR", bench.script.dir.join("other"))
        .limit(20)
        .outcome();
    suspended.kill().and_then(|()| suspended.wait()).unwrap();
    other.has("waiting for another build").has("compiled in");
}

#[test]
fn the_time_out_for_probes_spares_a_compile() {
    let bench = Bench::new("13.2");
    write(bench.cuda.join("slow"), "4");
    bench.compile(&[]).env("CUDA_LINK_TIMEOUT", "3").ok();
}

#[test]
fn a_result_is_not_kept_without_the_host_compiler_s_answer() {
    let bench = Bench::new("13.2");
    let answering = |action: &str| {
        let _ = fs::remove_file(bench.script.bin.join("c++"));
        shell_script(
            bench.script.bin.join("c++"),
            &format!("case $* in *'-E -v'*) {action};; esac\nexec cc \"$@\""),
        );
        bench.cached(&[]).env("CUDA_LINK_TIMEOUT", "2")
    };
    answering("exec sleep 30").fails().has("[no-answer]");
    assert!(bench.commands().is_empty());
    answering("exit 1").ok().has("is not kept");
}

#[test]
fn the_cache_removes_only_what_it_wrote() {
    let bench = Bench::new("13.2");
    let names = ["v1/01/train.csv", "v1/ledger", "cuda-link-v1/01/notes.txt"];
    let files = names.map(|name| write(bench.cache().join(name), "the user's"));
    bench.cached(&[]).ok();
    bench
        .cached(&["define=2"])
        .env("CUDA_LINK_CACHE_SIZE", "10KB")
        .ok();
    cli(&["cache", "--clear"], &bench.script.dir)
        .env("CUDA_LINK_CACHE", bench.cache())
        .ok();
    assert!(files.iter().all(|file| read(file) == "the user's"));
}

#[test]
fn a_bundle_keeps_a_file_that_has_been_changed_also_in_one_without_checksums() {
    let dir = dir();
    let app = Project::new(&dir, "app", "")
        .main("fn main() {}")
        .in_target(dir.join("target"));
    let bundle = |words: &[&str]| app.cli(&["bundle", "--out", "dist"]).args(words);
    for has_checksums in [true, false] {
        for value in ["one", "two"] {
            app.file("state.db", value);
            bundle(&["--include", "state.db"]).ok();
            assert_eq!(read(app.dir.join("dist/state.db")), value);
            if !has_checksums {
                fs::remove_file(app.dir.join("dist/.cuda-link-checksums")).unwrap();
            }
        }
        std::thread::sleep(Duration::from_millis(20));
        app.file("dist/state.db", "new");
        for words in [&["--include", "state.db"][..], &[]] {
            bundle(words)
                .fails()
                .has("state.db changed after bundle wrote it");
            assert_eq!(read(app.dir.join("dist/state.db")), "new");
        }
        // An older file in its place.
        let older = fs::File::create(app.dir.join("older.db")).unwrap();
        older.set_modified(std::time::UNIX_EPOCH).unwrap();
        std::thread::sleep(Duration::from_secs(2));
        fs::rename(app.dir.join("older.db"), app.dir.join("dist/state.db")).unwrap();
        bundle(&["--include", "state.db"])
            .fails()
            .has("state.db changed after bundle wrote it")
            .lacks("Copied");
        fs::remove_file(app.dir.join("dist/state.db")).unwrap();
    }
}

#[test]
fn two_threads_make_a_library_and_ptx_of_one_name() {
    let app = crate::freshness::KernelApp::new("");
    let compile = |output| {
        format!(
            "s.spawn(|| cuda_link::Kernels::new().file(\"a.cu\").output(cuda_link::Output::{output}).compile(\"k\"));"
        )
    };
    let script = format!(
        "fn main() {{ std::thread::scope(|s| {{ {} {} {} }}); }}",
        compile("Library"),
        compile("Fatbin"),
        compile("Library")
    );
    app.project.file("build.rs", &script);
    app.source("a.cu", "#define V 5");
    write(app.bench.cuda.join("slow"), "1");
    assert_eq!((app.value(), app.bench.commands().len()), (5, 2));
}
