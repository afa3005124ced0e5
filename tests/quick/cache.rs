//! The shared cache of kernels, with a stand-in for nvcc.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::kernels::Bench;
use crate::staleness::bench;
use crate::support::*;

fn entries(cache: &Path, pattern: &str) -> Vec<PathBuf> {
    glob::glob(&format!("{}/cuda-link-v1/??/{pattern}", cache.display()))
        .unwrap()
        .flatten()
        .collect()
}

/// Another checkout of the package, with its own target folder, on the same machine.
fn checkout(bench: &Bench, name: &str, words: &[&str]) -> Run {
    let package = bench.script.dir.join(name);
    let _ = fs::remove_dir_all(&package);
    Run::new("cp")
        .arg("-r")
        .arg(&bench.script.package)
        .arg(&package)
        .ok();
    fs::create_dir_all(package.join("target/out")).unwrap();
    bench
        .cached(words)
        .cwd(&package)
        .env("CARGO_MANIFEST_DIR", &package)
        .env("OUT_DIR", package.join("target/out"))
}

#[test]
fn profiles_checkouts_and_earlier_texts_share_every_kind_of_output() {
    for kind in ["std=c++17", "ptx", "cubin", "fatbin"] {
        let bench = bench("#include <v.h>\nconst char *file = __FILE__;");
        let words = [kind, "include=include", "arch=9.0"];
        for value in [1, 2, 1] {
            bench.file("include/v.h", &format!("#define V {value}"));
            bench.cached(&words).ok();
        }
        assert_eq!(bench.commands().len(), 2, "{kind}");
        let release = [
            ("OPT_LEVEL", "3"),
            ("DEBUG", "false"),
            ("PROFILE", "release"),
            ("CARGO_PKG_NAME", "other"),
        ];
        checkout(&bench, "second", &words)
            .envs(release)
            .ok()
            .lacks(&bench.script.package);
        assert_eq!(bench.commands().len(), 0, "{kind}");
        for entry in entries(&bench.cache(), "*.result") {
            assert!(
                !String::from_utf8_lossy(&fs::read(entry).unwrap())
                    .contains(&text(&*bench.script.dir))
            );
        }
    }
}

#[test]
fn debug_info_is_not_shared_between_checkouts() {
    let bench = bench("#define V 1");
    bench.cached(&["debug_info"]).ok();
    bench.clean();
    bench.cached(&["debug_info"]).ok().has("0 of 1 to compile");
    checkout(&bench, "second", &["debug_info"])
        .ok()
        .has("1 of 1 to compile");
}

#[test]
fn warnings_are_replayed() {
    let bench = bench("#warning mind this\n#define V 1");
    bench.cached(&[]).ok().has("mind this");
    bench.file("k/b.cu", "int b;");
    bench
        .cached(&[])
        .ok()
        .has("1 of 2 to compile")
        .has("mind this");
    checkout(&bench, "second", &[])
        .ok()
        .has("0 of 2 to compile")
        .has("mind this");
}

#[test]
fn a_miss_says_why() {
    let bench = bench("#include \"v.h\"");
    bench.file("k/v.h", "#define V 1");
    bench
        .cached(&[])
        .ok()
        .has("k/a.cu missed: this text of it has not been compiled");
    bench.file("k/v.h", "#define V 2");
    bench.cached(&[]).ok().has("k/a.cu missed: k/v.h changed");
    bench
        .cached(&["define=1"])
        .ok()
        .has("k/a.cu missed: the arguments changed");
    write(bench.cuda.join("include/v.h"), "");
    bench
        .cached(&["define=1"])
        .ok()
        .has("k/a.cu missed: v.h came or went where headers are sought");
}

#[test]
fn two_builds_compile_an_object_once() {
    let bench = bench("#define V 1");
    (0..3).for_each(|index| drop(bench.file(&format!("k/{index}.cu"), &format!("int v{index};"))));
    write(bench.cuda.join("slow"), "");
    let runs = ["one", "two", "three"].map(|name| checkout(&bench, name, &[]));
    std::thread::scope(|scope| {
        runs.into_iter()
            .for_each(|run| drop(scope.spawn(|| run.ok())))
    });
    assert_eq!(bench.commands().len(), 4);
}

#[test]
fn a_damaged_cache_costs_a_compile() {
    let bench = bench("#define V 7");
    let damages: [fn(&Path); 5] = [
        |path| fs::remove_file(path).unwrap(),
        |path| drop(write(path, "")),
        |path| {
            drop(write(
                path,
                &fs::read(path).unwrap()[..fs::metadata(path).unwrap().len() as usize / 2],
            ))
        },
        |path| {
            let mut bytes = fs::read(path).unwrap();
            bytes
                .iter_mut()
                .rev()
                .step_by(7)
                .take(20)
                .for_each(|byte| *byte ^= 1);
            write(path, bytes);
        },
        |path| {
            fs::remove_file(path)
                .and_then(|()| fs::create_dir(path))
                .unwrap()
        },
    ];
    for pattern in ["*.result", "*.inputs", "../stats"] {
        for damage in damages {
            let _ = fs::remove_dir_all(bench.cache());
            bench.clean();
            bench.cached(&[]).ok();
            damage(&entries(&bench.cache(), pattern)[0]);
            bench.clean();
            bench.cached(&[]).ok().lacks("warning[io]");
            assert_eq!(bench.built_value(), 7, "{pattern}");
        }
    }
}

#[test]
fn an_entry_under_another_s_name_is_refused() {
    let bench = bench("#define V VALUE");
    assert_eq!(
        (bench.value(&["define=1"]), bench.value(&["define=2"])),
        (1, 2)
    );
    let [one, other] = entries(&bench.cache(), "*.result").try_into().unwrap();
    let bytes = fs::read(&one).unwrap();
    fs::copy(&other, one).unwrap();
    write(other, bytes);
    assert_eq!(
        (bench.value(&["define=1"]), bench.value(&["define=2"])),
        (1, 2)
    );
}

#[test]
fn a_cache_that_takes_no_writes_fails_no_build() {
    let bench = bench("#define V 7");
    // Like a full disk, for root too: no entry's folder can be made.
    (0..256).for_each(|shard| {
        drop(write(
            bench.cache().join(format!("cuda-link-v1/{shard:02x}")),
            "",
        ))
    });
    assert_eq!((bench.value(&[]), bench.commands().len()), (7, 2));
    let file = write(bench.script.dir.join("file"), "");
    bench
        .compile(&[])
        .env("CUDA_LINK_CACHE", &file)
        .ok()
        .has("is not used");
    bench.compile(&[]).env("HOME", &file).ok().lacks("cache");
}

#[test]
fn the_default_is_private_and_needs_a_home() {
    let bench = bench("#define V 1");
    let home = bench.script.dir.join("home");
    bench.compile(&[]).ok().lacks("cache");
    assert!(!home.exists());
    fs::create_dir(&home).unwrap();
    for off in ["off", "0", "False"] {
        bench
            .compile(&[&format!("define={off}")])
            .env("CUDA_LINK_CACHE", off)
            .ok();
    }
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
    bench.compile(&[]).ok().lacks("cache");
    let cache = home.join(".cache/cuda-link/kernels");
    assert_eq!(entries(&cache, "*.result").len(), 1);
    assert_eq!(
        fs::metadata(cache.join("cuda-link-v1"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );
    bench
        .compile(&["define=1"])
        .env("XDG_CACHE_HOME", home.join("xdg"))
        .env("CUDA_LINK_CACHE", "on")
        .ok();
    assert_eq!(
        entries(&home.join("xdg/cuda-link/kernels"), "*.result").len(),
        1
    );
    for (name, value) in [
        ("CUDA_LINK_CACHE", "cache"),
        ("CUDA_LINK_CACHE_SIZE", "5"),
        ("CUDA_LINK_CACHE_SIZE", "-1G"),
    ] {
        bench
            .compile(&[])
            .env(name, value)
            .fails()
            .has(name)
            .has(format!("{value:?}"));
    }
}

#[test]
fn the_least_recently_used_go_first() {
    let bench = bench("#define V VALUE\nchar data[100000] = {1};");
    let compiled = |value: u32| {
        bench.clean();
        bench
            .cached(&[&format!("define={value}")])
            .env("CUDA_LINK_CACHE_SIZE", "0.6 MB")
            .ok();
        bench.commands().len()
    };
    compiled(0);
    for value in 1..9 {
        assert_eq!((compiled(value), compiled(0)), (1, 0));
        let size: u64 = entries(&bench.cache(), "*")
            .iter()
            .map(|path| fs::metadata(path).unwrap().len())
            .sum();
        assert!(size <= 600_000, "{size}");
    }
    assert_eq!((compiled(8), compiled(1)), (0, 1));
}

#[test]
fn the_command_shows_and_clears_it() {
    let bench = bench("#define V 7");
    let notes = write(bench.cache().join("notes.txt"), "mine");
    let command = |words: &[&str]| {
        cli(words, &bench.script.dir)
            .env("CUDA_LINK_CACHE", bench.cache())
            .ok()
    };
    bench.value(&[]);
    command(&["cache"])
        .has(bench.cache())
        .has("hits    1\nmisses  1");
    command(&["cache", "--clear"]);
    assert_eq!(
        (entries(&bench.cache(), "*").len(), read(notes).as_str()),
        (0, "mine")
    );
    bench.cached(&[]).ok().has("0 of 1 to compile");
    assert_eq!(bench.built_value(), 7);
    cli(&["cache"], &bench.script.dir).ok().has("off");
}

#[test]
fn one_name_serves_one_call() {
    let bench = bench("#define V 1");
    bench
        .script
        .run(&["compile+compile_other", "file=k/a.cu"])
        .fails()
        .has("\"kernels\"")
        .has("main.rs:");
}

#[test]
fn embedded_files_move_with_the_target_folder() {
    let bench = bench("#define V 1");
    bench.compile(&["ptx"]).ok();
    let generated = glob::glob(&format!("{}/**/*.rs", bench.script.out_dir().display()))
        .unwrap()
        .flatten()
        .next();
    let code = read(generated.unwrap());
    assert!(
        code.contains("env!(\"OUT_DIR\")") && !code.contains(&text(&*bench.script.dir)),
        "{code}"
    );
}

#[test]
fn a_pattern_follows_a_circle_of_links_once() {
    let bench = bench("#define V 1");
    link("..", bench.script.package.join("k/sub/up"));
    assert_eq!(bench.compiled(&[]), 1);
}

#[test]
fn a_long_out_dir_and_a_wrong_archiver_are_handled() {
    let bench = bench("#define V 1");
    bench
        .compile(&[])
        .env("AR", "no-such-ar")
        .fails()
        .has("AR")
        .has("no-such-ar")
        .lacks("free space");
    (0..60).for_each(|index| {
        drop(bench.file(&format!("k/{index}/kernel.cu"), &format!("int v{index};")))
    });
    let out = (0..13).fold(bench.script.out_dir(), |dir, _| dir.join("d".repeat(200)));
    fs::create_dir_all(&out).unwrap();
    let archiver = shell_script(
        bench.script.bin.join("short-ar"),
        "all=$*; [ ${#all} -lt 30000 ] && exec ar \"$@\"",
    );
    bench
        .compile(&[])
        .env("OUT_DIR", &out)
        .env("AR", archiver)
        .ok();
    Run::new("nm")
        .arg(out.join("cuda-link/kernels/kernels/libkernels.a"))
        .ok()
        .has(" v59\n")
        .has(" v0\n");
}

#[test]
fn a_launcher_may_stand_before_a_bare_nvcc_and_may_fail() {
    let bench = bench("#define V 7");
    shell_script(
        bench.script.bin.join("ccache"),
        "echo 'ccache: error: no storage' >&2; exit 1",
    );
    bench
        .compile(&[])
        .env("NVCC", "ccache nvcc")
        .ok()
        .has("ccache failed, so kernels are compiled without it");
    assert_eq!(bench.built_value(), 7);
}

#[test]
fn a_compiler_is_read_only_once() {
    const SIZE: u64 = 8 << 20;
    let bench = bench("#define V 1");
    write(bench.cuda.join("nvvm/bin/cicc"), vec![0; SIZE as usize]);
    // The shell counts what its children have read.
    let is_read = |cache: &str| {
        let run = Run::bare("/bin/sh")
            .args(["-c", "\"$@\" && cat /proc/$$/io", "sh"])
            .arg(&*script::DRIVER);
        let run = run
            .args(["compile", "file=k/a.cu"])
            .cwd(&bench.script.package)
            .envs(bench.script.variables());
        let outcome = run
            .env("CUDA_LINK_CACHE", cache)
            .env("CXX", "small-c++")
            .ok();
        outcome.values("rchar: ")[0].parse::<u64>().unwrap() > SIZE
    };
    shell_script(
        bench.script.bin.join("small-c++"),
        "case \"$*\" in *-v*) echo 12 ;; *) exec cc \"$@\" ;; esac",
    );
    std::thread::sleep(std::time::Duration::from_millis(2100));
    for cache in ["off", &text(bench.cache())] {
        assert_eq!((is_read(cache), is_read(cache)), (true, false), "{cache}");
    }
}

#[test]
fn each_set_of_headers_that_a_source_has_read_is_remembered() {
    let bench = bench("#include \"v.h\"");
    for (name, value) in [("one", 1), ("two", 2), ("three", 3)] {
        bench.file(&format!("k/{name}.h"), &format!("#define V {value}"));
    }
    let compiles = ["one", "two", "three", "one", "two"].map(|name| {
        bench.file("k/v.h", &format!("#include \"{name}.h\""));
        bench.cached(&[]).ok();
        bench.commands().len()
    });
    assert_eq!(
        (compiles, entries(&bench.cache(), "*.lock").len()),
        ([1, 1, 1, 0, 0], 0)
    );
}

#[test]
fn a_result_that_is_too_large_drives_no_other_out() {
    let bench = bench("#define V 1\nchar data[VALUE] = {1};");
    let compiles = [10, 700_000, 10, 700_000].map(|size| {
        bench.clean();
        bench
            .cached(&[&format!("define={size}")])
            .env("CUDA_LINK_CACHE_SIZE", "0.6 MB")
            .ok();
        bench.commands().len()
    });
    assert_eq!(compiles, [1, 1, 0, 1]);
}

#[test]
fn a_compiler_cache_is_handed_a_key_that_follows_the_headers() {
    let bench = bench("#include \"v.h\"");
    shell_script(bench.script.bin.join("ccache"), "exec \"$@\"");
    let [first, second, third] = [1, 2, 1].map(|value| {
        bench.file("k/v.h", &format!("#define V {value}"));
        bench.compile(&[]).env("NVCC", "ccache nvcc").ok();
        bench
            .commands()
            .pop()
            .unwrap()
            .split(' ')
            .find(|word| word.starts_with("-Xlinker="))
            .unwrap()
            .to_owned()
    });
    assert!(first != second && first == third);
}
