//! The cache and the scheduler on Windows.

use std::fs::{self, File};
use std::os::windows::fs::OpenOptionsExt;
use std::thread;
use std::time::Duration;

use crate::machine::Machine;
use crate::support::*;

#[test]
fn a_result_outlives_a_clean_and_not_an_edit() {
    let machine = Machine::new();
    // On another drive than the temporary files, where there is one.
    let elsewhere = dir_in(env!("CARGO_TARGET_TMPDIR").as_ref());
    write(
        machine.package.join("k.cu"),
        "#include \"größe.h\"\n// warning: très\n// warning: too\n",
    );
    let header = write(elsewhere.join("größe.h"), "one");
    let compile = || {
        machine
            .compile()
            .arg(format!("include={}", text(&*elsewhere).replace('\\', "/")))
            .ok()
    };
    compile()
        .has(format!("rerun-if-changed={}\n", header.display()))
        .has("warning: très");
    fs::remove_dir_all(&machine.out_dir).unwrap();
    // The file's name and its two warnings, with no blank line for a CRLF.
    assert_eq!(
        compile()
            .has("warning: très")
            .values("cargo:warning=")
            .len(),
        3
    );
    assert_eq!((machine.compiles(), &machine.ptx("k")[..3]), (1, "one"));

    // The same size and time.
    let time = fs::metadata(&header).unwrap().modified().unwrap();
    File::options()
        .write(true)
        .open(write(&header, "two"))
        .unwrap()
        .set_modified(time)
        .unwrap();
    compile();
    assert_eq!((machine.compiles(), &machine.ptx("k")[..3]), (1, "two"));
    write(machine.package.join("größe.h"), "own");
    compile();
    assert_eq!((machine.compiles(), &machine.ptx("k")[..3]), (1, "own"));
    machine
        .on(cli(&["cache"], &machine.dir))
        .ok()
        .has(machine.dir.join(r"cuda-link\kernels"));
}

#[test]
fn files_that_a_scanner_has_open_are_waited_for() {
    const SHARE_READ: u32 = 1;
    let machine = Machine::new();
    write(machine.package.join("k.cu"), "one");
    machine.compile().ok();
    write(machine.package.join("k.cu"), "two");
    let made = glob::glob(&format!("{}/**/*.*", machine.out_dir.display()))
        .unwrap()
        .flatten();
    let made = made.filter(|path| path.is_file());
    let open = Vec::from_iter(made.map(|path| {
        File::options()
            .read(true)
            .share_mode(SHARE_READ)
            .open(path)
            .unwrap()
    }));
    assert!(open.len() > 4);
    thread::scope(|scope| {
        let build = scope.spawn(|| machine.compile().ok());
        while read(machine.cuda.join("log")).lines().count() < 2 && !build.is_finished() {
            thread::sleep(Duration::from_millis(20));
        }
        thread::sleep(Duration::from_millis(700));
        drop(open);
    });
    assert_eq!(machine.ptx("k"), "two\n");
}

#[test]
fn all_that_the_compiler_started_ends_with_the_script() {
    let machine = Machine::new();
    write(machine.package.join("k.cu"), "// hang");
    let mut script = machine.compile().started();
    machine.await_orphan(true);
    script.kill().and_then(|()| script.wait()).unwrap();
    machine.await_orphan(false);
}

#[test]
fn memory_decides_how_many_compile_at_once() {
    let machine = Machine::new();
    for (memory, overlaps) in [("100M", false), ("100G", true)] {
        ["a.cu", "b.cu"].iter().for_each(|name| {
            drop(write(
                machine.package.join(name),
                format!("// slow {memory}"),
            ))
        });
        machine.compile().env("CUDA_LINK_MEMORY", memory).ok();
        assert_eq!(
            (machine.compiles(), machine.cuda.join("overlap").exists()),
            (2, overlaps)
        );
    }
}

#[test]
fn two_builds_at_once_compile_a_file_once() {
    let machine = Machine::new();
    write(machine.package.join("k.cu"), "// slow");
    let other = machine.dir.join(r"target\release\build\app-0\out");
    thread::scope(|scope| {
        scope.spawn(|| machine.compile().ok());
        scope.spawn(|| machine.compile().env("OUT_DIR", &other).ok());
    });
    assert_eq!(
        (machine.compiles(), read(other.join("kernels/k.ptx"))),
        (1, machine.ptx("k"))
    );
}
