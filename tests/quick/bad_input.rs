//! Damaged files, hostile paths and misbehaving tools: a clear error or a right result, and quickly.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::kernels::Bench;
use crate::support::fixtures::*;
use crate::support::script::DRIVER;
use crate::support::*;

/// Runs the script under a shell's `ulimit`, and ten seconds.
fn limited(script: &Script, limit: &str, words: &[&str]) -> Run {
    let command = format!("trap '' XFSZ; ulimit {limit}; exec \"$0\" \"$@\"");
    Run::bare("/bin/sh")
        .args(["-c", &command])
        .arg(&*DRIVER)
        .args(words)
        .envs(script.variables())
        .env("MALLOC_ARENA_MAX", "1")
        .limit(10)
}

const MEMORY: &str = "-v 300000";

#[test]
fn a_damaged_library_or_import_library_is_named() {
    for (target, file) in [
        (&*host(), "lib/libtorch_cuda.so"),
        (WINDOWS, "lib/torch_cuda.dll"),
        (WINDOWS, "lib/torch_cuda.lib"),
    ] {
        let script = Script::targeting(target);
        let torch = if target == WINDOWS {
            CUDA.windows_wheel(&script.dir.join("venv"), &[])
        } else {
            CUDA.wheel(script.dir.join("venv"))
        };
        let path = torch.join(file);
        let whole = fs::read(&path).unwrap();
        let check = |why: &str| {
            limited(&script, MEMORY, &["configure"])
                .env("LIBTORCH", &torch)
                .fails()
                .has("damaged-file")
                .has(&path)
                .has(why)
                .lacks("rustc-link")
        };
        for (contents, why) in [
            (&whole[..whole.len() - 9], "truncated"),
            (b"", "it is "),
            (b"not a library at all", "it is not"),
            (
                b"version https://git-lfs.github.com/spec/v1\n",
                "git lfs pull",
            ),
        ] {
            write(&path, contents);
            check(why);
        }
        fs::remove_file(&path).unwrap();
        link(&path, &path);
        check("symbolic links");
        fs::remove_file(&path).unwrap();
        Run::new("mkfifo").arg(&path).ok();
        check("not a regular file");
    }
}

#[test]
fn another_file_stands_in_for_a_version_file_that_cannot_be_understood() {
    let script = Script::new();
    let root = CUDA.zip(script.dir.join("libtorch"));
    let find = || limited(&script, MEMORY, &["libtorch"]).env("LIBTORCH", &root);
    let utf16: Vec<u8> = "\u{feff}2.14.1+cu126\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (contents, version) in [
        (&b" 2.14.1+cu126\r\n"[..], "2.14.1"),
        ("\u{feff} 2.14.1".as_bytes(), "2.14.1"),
        (&utf16, "2.15.0"),
        (b"2.1", "2.15.0"),
        (b"", "2.15.0"),
    ] {
        write(root.join("build-version"), contents);
        find().ok().has(format!("version: {version}\n"));
    }
    fs::remove_dir_all(root.join("include")).unwrap();
    find()
        .fails()
        .has("build-version")
        .has("it states no version");
    fs::File::create(root.join("build-version"))
        .unwrap()
        .set_len(50 << 30)
        .unwrap();
    find().fails().has("larger than the limit of 16 MiB");
}

#[test]
fn a_path_that_cannot_reach_the_linker_is_refused_by_name() {
    let script = Script::new();
    CUDA.zip(script.dir.join("libtorch"));
    for (name, why) in [
        (&b"a\ncargo::rustc-link-lib=evil"[..], "line break"),
        (b"a:b", "colon"),
        (b"$ORIGIN", "would replace"),
        (b"caf\xe9", "not UTF-8"),
    ] {
        let path = script.dir.join(std::ffi::OsStr::from_bytes(name));
        link("libtorch", &path);
        script
            .configure(&path)
            .fails()
            .has(why)
            .lacks("rustc-link-arg");
        let recovered = script
            .run(&["try_configure"])
            .env("LIBTORCH", &path)
            .env("CUDA_LINK_DEBUG", "1")
            .ok();
        assert_eq!(recovered.values("cargo:rustc-link"), [""; 0]);
    }
}

#[test]
fn a_folder_that_cannot_be_opened_says_why() {
    let script = Script::new();
    link(script.dir.join("loop"), script.dir.join("loop"));
    script
        .configure(script.dir.join("loop"))
        .fails()
        .has("cannot be opened as a folder");
    script
        .configure(write(script.dir.join("libtorch.zip"), ""))
        .fails()
        .has("cannot be opened as a folder");
}

#[test]
fn a_dependency_chain_without_end_is_refused() {
    let script = Script::targeting(WINDOWS);
    let torch = CUDA.windows_wheel(&script.dir.join("venv"), &["0.dll"]);
    for index in 0..2100 {
        write(
            torch.join(format!("lib/{index}.dll")),
            images::dll(&[&format!("{}.dll", index + 1)], &[]),
        );
    }
    limited(&script, MEMORY, &["configure"])
        .env("LIBTORCH", torch)
        .fails()
        .has("more than the limit of 2048 libraries");
}

#[test]
fn a_child_that_hangs_crashes_or_floods_is_stopped() {
    let script = Script::new();
    for (body, why) in [
        ("exec sleep 60", "did not finish in 2 s"),
        ("kill -SEGV $$", "SIGSEGV"),
        ("exec yes", "printed more than 32 MiB"),
    ] {
        shell_script(script.bin.join("python3"), body);
        limited(&script, MEMORY, &["configure"])
            .env("LIBTORCH_USE_PYTORCH", "1")
            .env("CUDA_LINK_TIMEOUT", "2")
            .fails()
            .has(why);
    }
    let bench = Bench::new("13.2");
    write(bench.cuda.join("flood"), "");
    bench
        .compile(&[])
        .limit(10)
        .fails()
        .has("nvcc failed on")
        .has("printed more than");
}

#[test]
fn a_full_disk_leaves_nothing_half_written() {
    let script = Script::new();
    let root = CUDA.zip(script.dir.join("libtorch"));
    // A limit on file size stands in for the full disk. It spares the error text, which is shorter than a block.
    let failed = limited(&script, "-f 1", &["configure", "pin"])
        .env("LIBTORCH", &root)
        .fails();
    failed.has("cannot write").lacks("rustc-link");
    let left = glob::glob(&format!("{}/**/*", script.out_dir().display()))
        .unwrap()
        .flatten();
    let record = script.out_dir().join("cuda-link/record.toml");
    assert_eq!(
        Vec::from_iter(left.filter(|path| Path::is_file(path))),
        [&*record]
    );
    assert!(read(record).ends_with("\nerror = \"io\"\n"));
    script
        .run(&["configure", "pin"])
        .env("LIBTORCH", &root)
        .ok();
}

#[test]
fn two_builds_at_once_both_succeed() {
    let script = Script::new();
    let root = CUDA.wheel(script.dir.join("venv"));
    let run = || {
        script
            .run(&["configure", "pin"])
            .env("LIBTORCH", &root)
            .ok()
            .stdout
    };
    let outputs: Vec<_> = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(run))
            .map(|thread| thread.join().unwrap())
            .into()
    });
    assert!(
        outputs
            .iter()
            .all(|output| *output == outputs[0] && output.contains("dylib=cuda_link_"))
    );
}
