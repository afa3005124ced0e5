//! Crates from the registry, copied so that a build script of ours can take the place of their own.

use std::path::{Path, PathBuf};

use super::{Project, REPOSITORY, Run, read, variable};

/// Where cargo keeps the crate's files. Its dependencies are not fetched.
pub fn source(name: &str, version: &str) -> PathBuf {
    Run::new(env!("CARGO"))
        .args(["info", &format!("{name}@{version}")])
        .cwd(&std::env::temp_dir())
        .ok();
    let home = variable("CARGO_HOME").unwrap_or_else(|| variable("HOME").unwrap() + "/.cargo");
    glob::glob(&format!("{home}/registry/src/*/{name}-{version}"))
        .unwrap()
        .flatten()
        .next()
        .unwrap()
}

pub fn our_script(name: &str) -> String {
    read(format!("{REPOSITORY}/test-crates/ports/src/bin/{name}.rs"))
}

/// A package with the crate's files but for its manifest, which has `tables`, and with this build script.
pub fn copy(source: &Path, parent: &Path, name: &str, tables: &str, script: &str) -> Project {
    Run::new("cp")
        .arg("-r")
        .arg(source)
        .arg(parent.join(name))
        .ok();
    let project = Project::new(
        parent,
        name,
        &format!("autoexamples = false\nautotests = false\n{tables}"),
    );
    project
        .file(
            "Cargo.toml",
            &read(project.dir.join("Cargo.toml")).replacen("2024", "2021", 1),
        )
        .file("build.rs", script);
    project
}
