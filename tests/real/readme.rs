//! The README's three paths, taken from its own text, in an empty home folder.

use std::path::Path;

use crate::support::installs::cache;
use crate::support::*;

/// Runs the section's shell commands. Any other block starts with a comment that names its file.
fn follow(heading: &str) -> Outcome {
    let readme = read(format!("{REPOSITORY}/README.md"));
    let section = readme
        .split_once(heading)
        .unwrap()
        .1
        .split("\n#")
        .next()
        .unwrap();
    let mut script = String::new();
    for block in section.split("```").skip(1).step_by(2) {
        let (language, code) = block.split_once('\n').unwrap();
        if language == "sh" {
            script += code;
        } else {
            let file = code.lines().next().unwrap().strip_prefix("// ").unwrap();
            script += &format!("cat >{file} <<'END'\n{code}END\n");
        }
    }
    let (home, real_home) = (dir_in(&cache()), variable("HOME").unwrap());
    let mut shell = Run::new("bash")
        .args(["-ec", &script])
        .cwd(&home)
        .limit(3600);
    // Rust and Python stay installed, with their package sources.
    for (name, usual) in [
        ("CARGO_HOME", ".cargo"),
        ("RUSTUP_HOME", ".rustup"),
        ("PIP_CONFIG_FILE", ".config/pip/pip.conf"),
    ] {
        shell = shell.env(
            name,
            variable(name).unwrap_or(format!("{real_home}/{usual}")),
        );
    }
    for name in ["XDG_DATA_HOME", "XDG_CACHE_HOME", "CUDA_LINK_CACHE"] {
        shell = shell.env(name, "");
    }
    let path = format!(
        "{}:{}",
        Path::new(CLI).parent().unwrap().display(),
        variable("PATH").unwrap()
    );
    let outcome = shell.env("HOME", &*home).env("PATH", path).ok();
    eprintln!("{heading} took {:.0?}", outcome.took);
    outcome
}

#[test]
#[ignore = "downloads torch again: `.ci/run --all` runs it"]
fn a_tch_project() {
    follow("### A tch project").has("sum 12, GPU backend loaded: true");
}

#[test]
fn your_own_kernels() {
    follow("### Your own kernels").has("the kernel says: cuda");
}

#[test]
#[ignore = "compiles all of candle: `.ci/run --all` runs it"]
fn someone_else_s_crate() {
    follow("### Someone else's crate").has("sum 12 on");
}
