//! Headers that no plain `#include` names, and when a result that read one is trusted.

use crate::staleness::bench;
use crate::support::*;

#[test]
fn a_name_in_a_macro_or_a_define_is_foreseen() {
    for (text, word) in [
        ("#define NAME \"v.h\"\n#include NAME", "std=17"),
        ("#include VALUE", "define=<v.h>"),
    ] {
        let bench = bench(text);
        for (name, value) in [("second/v.h", 1), ("first/v.h", 2)] {
            bench.file(name, &format!("#define V {value}"));
            bench
                .cached(&[word, "include=first", "include=second"])
                .ok()
                .has("1 of 1 to compile")
                .lacks("is not kept");
            assert_eq!(bench.built_value(), value, "{text}");
        }
    }
}

#[test]
fn a_new_header_that_was_not_foreseen_is_trusted_only_the_second_time() {
    let bench = bench("#define TEXT(x) #x\n#define NAME(x) TEXT(x.h)\n#include NAME(v)");
    bench.file("k/v.h", "#define V 1");
    bench
        .cached(&[])
        .ok()
        .has("v.h is new, and no #include names it plainly");
    bench
        .cached(&[])
        .ok()
        .has("1 of 1 to compile")
        .lacks("is not kept");
    bench.cached(&[]).ok().has("0 of 1 to compile");
}

#[test]
fn a_header_that_was_foreseen_under_another_name_is_trusted() {
    let bench = bench("#include <v.h>");
    write(bench.script.dir.join("1/v.h"), "#define V 1");
    link("1", bench.script.dir.join("current"));
    bench
        .cached(&[&format!(
            "flag=-isystem{}/current",
            bench.script.dir.display()
        )])
        .ok()
        .lacks("is not kept");
}

#[test]
fn a_header_that_is_sought_by_its_full_path_may_come_later() {
    let dir = dir();
    let header = dir.join("v.h");
    let bench = bench(&format!(
        "#if __has_include({header:?})\n#include {header:?}\n#else\n#define V 1\n#endif"
    ));
    assert_eq!(bench.value(&[]), 1);
    write(header, "#define V 2");
    assert_eq!(bench.value(&[]), 2);
}

#[test]
fn a_reported_file_that_is_not_there_is_forgiven_only_as_a_label() {
    for (reported, is_kept) in [("a.cu.in", true), ("gone.h", false)] {
        let bench = bench("#line 1 \"a.cu.in\"\n#define V 1");
        // nvcc, unlike the gcc behind its stand-in, lists the names in `#line`.
        let report =
            format!("for word; do case $word in *.d) echo 'a.o: {reported}' >>$word ;; esac; done");
        write(bench.cuda.join("meanwhile"), report);
        assert_eq!(
            !bench.cached(&[]).ok().contains("cannot be read"),
            is_kept,
            "{reported}"
        );
    }
}

#[test]
fn doctor_sees_a_header_that_hides_another_until_the_next_build() {
    let bench = bench("");
    let app = Project::new(&bench.script.dir, "app", "")
        .script("cuda_link::Kernels::new().file(\"a.cu\").include(\"include\").arch(\"9.0\").compile(\"k\");")
        .main("fn main() {}");
    app.file("a.cu", "#include \"v.h\"").file("include/v.h", "");
    let variables = [
        ("CUDA_HOME", text(&bench.cuda)),
        ("CXX", "cc".into()),
        ("CXXSTDLIB", String::new()),
    ];
    let doctor = || app.cli(&["doctor"]).envs(variables.clone()).outcome();
    app.build().envs(variables.clone()).ok();
    doctor().lacks("stale-kernel");
    app.file("v.h", "");
    doctor().has("[stale-kernel]").has(app.dir.join("v.h"));
    app.build().envs(variables.clone()).ok();
    doctor().lacks("stale-kernel");
}
