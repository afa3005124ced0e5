//! Small cargo projects, built as a user would build them.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use super::{Outcome, REPOSITORY, Run, read, text, tool, write};

pub const CONFIGURE: &str = "cuda_link::configure();";

/// Declares a function that every libtorch has, and prints the files that the process has mapped.
pub const PROBE: &str = r#"
unsafe extern "C" {
    #[link_name = "_ZN2at15get_num_threadsEv"]
    safe fn get_num_threads() -> i32;
}
pub fn report() -> String {
    format!("threads {}\n{}", get_num_threads(), std::fs::read_to_string("/proc/self/maps").unwrap())
}
"#;

pub fn quick_target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects")
}

/// Cargo with one shared target folder, so that cuda-link and torch-sys are built once.
pub fn cargo(target_dir: &Path) -> Run {
    Run::new(env!("CARGO"))
        .envs(cargo_variables(target_dir))
        .cwd(&std::env::temp_dir())
}

pub fn cargo_variables(target_dir: &Path) -> [(&'static str, String); 3] {
    [
        ("CARGO_TARGET_DIR", text(target_dir)),
        ("CARGO_PROFILE_DEV_DEBUG", "0".into()),
        ("CARGO_INCREMENTAL", "0".into()),
    ]
}

pub struct Project {
    pub dir: PathBuf,
    /// Unique, since all projects share a target folder.
    pub name: String,
    pub target_dir: PathBuf,
}

impl Project {
    /// `manifest` is what follows `[package]`.
    pub fn new(parent: &Path, name: &str, manifest: &str) -> Project {
        let unique = format!(
            "{name}_{}",
            parent.file_name().unwrap().to_string_lossy().to_lowercase()
        );
        let project = Project {
            dir: parent.join(name),
            name: unique,
            target_dir: quick_target(),
        };
        project.file(
            "Cargo.toml",
            &format!(
                "[package]\nname = \"{}\"\nversion = \"0.1.0\"\nedition = \"2024\"\n{manifest}\n",
                project.name
            ),
        );
        // The same versions as the test crates, so that nothing is built twice.
        project.file(
            "Cargo.lock",
            &read(Path::new(REPOSITORY).join("test-crates/Cargo.lock")),
        );
        project
    }

    pub fn in_target(self, target_dir: PathBuf) -> Project {
        Project { target_dir, ..self }
    }

    pub fn file(&self, name: &str, contents: &str) -> &Project {
        write(self.dir.join(name), contents);
        self
    }

    pub fn add_to_manifest(&self, lines: &str) -> &Project {
        self.file(
            "Cargo.toml",
            &format!("{}\n{lines}\n", read(self.dir.join("Cargo.toml"))),
        )
    }

    /// Adds the build dependency, and a build script with this body.
    pub fn script(self, body: &str) -> Project {
        self.add_to_manifest(&format!(
            "[build-dependencies.cuda-link]\npath = {REPOSITORY:?}"
        ));
        self.file("build.rs", &format!("fn main() {{\n    {body}\n}}\n"));
        self
    }

    pub fn main(self, code: &str) -> Project {
        self.file("src/main.rs", code);
        self
    }

    /// A program that prints what it has loaded.
    pub fn probing(self) -> Project {
        self.main(&format!(
            "{PROBE}\nfn main() {{ println!(\"{{}}\", report()); }}"
        ))
    }

    pub fn library(self, code: &str) -> Project {
        self.file("src/lib.rs", code);
        self
    }

    /// The line that makes another project depend on this one, as `name`.
    pub fn dependency(&self, name: &str) -> String {
        format!(
            "{name} = {{ package = \"{}\", path = {:?} }}",
            self.name, self.dir
        )
    }

    /// A program with no build script that prints this library's `report()`.
    pub fn dependent(&self) -> Project {
        let manifest = format!("[dependencies]\n{}", self.dependency("library"));
        let program = Project::new(self.dir.parent().unwrap(), "dependent", &manifest)
            .in_target(self.target_dir.clone());
        program.main("fn main() { println!(\"{}\", library::report()); }")
    }

    pub fn cargo(&self, arguments: &[&str]) -> Run {
        cargo(&self.target_dir).cwd(&self.dir).args(arguments)
    }

    pub fn build(&self) -> Run {
        self.cargo(&["build"])
    }

    /// Builds with this linker for the program alone, which rebuilds no dependency.
    pub fn link_with(&self, linker: &str) -> Run {
        self.cargo(&["rustc", "--bin", &self.name, "--"])
            .args(linker_flag(linker))
    }

    pub fn cli(&self, arguments: &[&str]) -> Run {
        super::cli(arguments, &self.dir).envs(cargo_variables(&self.target_dir))
    }

    pub fn git(&self, arguments: &[&str]) -> Outcome {
        let git = Run::new(tool("git", "apt-get install git")).args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test",
        ]);
        git.args(arguments).cwd(&self.dir).ok()
    }

    /// A clone beside it, of all that git does not ignore.
    pub fn committed_and_cloned(&self, name: &str) -> Project {
        let dir = self.dir.with_file_name(name);
        for words in [
            &["init", "-q"][..],
            &["add", "."],
            &["commit", "-qm", "All"],
            &["clone", "-q", ".", &text(&dir)],
        ] {
            self.git(words);
        }
        Project {
            dir,
            name: self.name.clone(),
            target_dir: self.target_dir.clone(),
        }
    }

    pub fn program(&self) -> PathBuf {
        self.target_dir
            .join("debug")
            .join(format!("{}{EXE_SUFFIX}", self.name))
    }
}

/// lld is rustc's own default on x86-64, and needs no flag.
pub fn linker_flag(linker: &str) -> Option<String> {
    (linker != "lld").then(|| {
        super::tool(
            &format!("ld.{linker}"),
            if linker == "mold" {
                "apt-get install mold"
            } else {
                "apt-get install binutils"
            },
        );
        format!("-Clink-arg=-fuse-ld={linker}")
    })
}

/// Copies the stand-ins for tch and torch-sys into `dir`, and returns the line that depends on tch.
pub fn stand_in_tch(dir: &Path) -> String {
    let source = Path::new(REPOSITORY).join("tests/stand-ins");
    Run::new("cp")
        .arg("-r")
        .args([source.join("tch"), source.join("torch-sys")])
        .arg(dir)
        .ok();
    format!(
        "tch = {{ version = \"0.27\", path = {:?} }}",
        dir.join("tch")
    )
}
