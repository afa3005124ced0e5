//! Finds earlier builds in cargo's folders: the programs, and the last run of each build script.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Os, Target, files, text};
use cuda_link_core::context::Machine;
use cuda_link_core::package::cargo_layout;
use glob::Pattern;

use crate::built::ScriptRun;
use crate::project::{Project, Selector};

/// A workspace's builds for one target: in the selected profile, or in any if none is selected.
pub(super) struct Builds {
    target: Target,
    /// Each profile's folder of programs, such as `target/debug`.
    program_dirs: Vec<PathBuf>,
    /// Each profile's folder of intermediate files. They differ under `build.build-dir`.
    build_dirs: Vec<PathBuf>,
    /// The value of `--target-dir`.
    target_dir: Option<PathBuf>,
    /// By package name.
    scripts: HashMap<String, ScriptBuilds>,
}

#[derive(Default)]
struct ScriptBuilds {
    out_dirs: Vec<PathBuf>,
    /// Read on first use, since most packages are never asked about.
    last_run: OnceCell<Option<ScriptRun>>,
}

impl Builds {
    /// If `binary` is in one profile's folder, only that profile is considered.
    pub fn new(
        project: &Project,
        selector: &Selector,
        machine: &Machine,
        binary: Option<&Path>,
    ) -> Builds {
        let mut program_dirs = profile_dirs(&project.target_dir, selector, machine);
        let mut build_dirs = profile_dirs(&project.build_dir, selector, machine);
        if let Some(dir) = binary.and_then(|binary| dir_containing(&program_dirs, binary)) {
            let profile = dir.strip_prefix(&project.target_dir);
            build_dirs = Vec::from_iter(profile.map(|profile| project.build_dir.join(profile)));
            program_dirs = vec![dir.clone()];
        }
        let mut scripts: HashMap<String, ScriptBuilds> = HashMap::new();
        for dir in &build_dirs {
            for (package, out_dir) in cargo_layout::out_dirs(dir) {
                scripts.entry(package).or_default().out_dirs.push(out_dir);
            }
        }
        Builds {
            target: machine.target.clone(),
            program_dirs,
            build_dirs,
            target_dir: selector.target_dir.clone(),
            scripts,
        }
    }

    /// Returns whether `binary` is in the folder of one of these builds.
    pub fn contains(&self, binary: &Path) -> bool {
        dir_containing(&self.program_dirs, binary).is_some()
    }

    /// Returns the flags, each after a space, that point `cargo clean -p` at the build with `file`.
    pub fn flags_for(&self, file: &Path) -> String {
        let file = files::real(file);
        let dirs = self.program_dirs.iter().chain(&self.build_dirs);
        let mut flags = String::new();
        // Of several folders around the file, the greatest path is the innermost.
        if let Some(dir) = dirs.filter(|dir| file.starts_with(files::real(dir))).max() {
            flags += &cargo_layout::flags_for(dir, &self.target.triple);
        }
        if let Some(dir) = &self.target_dir {
            flags += " --target-dir ";
            flags += &text::shell_quote(&dir.to_string_lossy());
        }
        flags
    }

    /// Returns the newest run of a package's build script. Ignores lint builds, which link nothing.
    pub fn last_run(&self, package: &str) -> Option<&ScriptRun> {
        let script = self.scripts.get(package)?;
        let newest = || {
            let dirs = script.out_dirs.iter();
            dirs.filter_map(|dir| ScriptRun::read(package, dir))
                .filter(|run| !run.was_skipped())
                .max_by_key(|run| run.started)
        };
        script.last_run.get_or_init(newest).as_ref()
    }

    /// Returns the newest build of each of the package's programs and examples, and of its cdylib.
    pub fn programs(&self, project: &Project) -> Vec<PathBuf> {
        let platform = &self.target;
        let mut programs = Vec::new();
        for target in &project.package.targets {
            let file = if target.is_bin() {
                platform.program(&target.name)
            } else if target.is_example() {
                format!("examples/{}", platform.program(&target.name))
            } else if target.is_cdylib() && platform.os != Os::Other {
                platform.shared_library(&target.name)
            } else {
                continue;
            };
            let paths = self.program_dirs.iter().map(|dir| dir.join(&file));
            let built = paths.filter(|path| path.is_file());
            programs.extend(built.max_by_key(|path| files::modified(path)));
        }
        programs
    }
}

/// Returns the folders under `root` for the selected target and profile.
fn profile_dirs(root: &Path, selector: &Selector, machine: &Machine) -> Vec<PathBuf> {
    let profile = match selector.profile() {
        None => "*".to_owned(),
        Some("dev" | "test") => "debug".to_owned(),
        Some("bench") => "release".to_owned(),
        Some(name) => Pattern::escape(name),
    };
    let triple = Pattern::escape(&machine.target.triple);
    let mut dirs = files::matching(root, &format!("{triple}/{profile}"));
    if machine.host.triple == machine.target.triple {
        dirs.extend(files::matching(root, &profile));
    }
    dirs
}

fn dir_containing<'a>(program_dirs: &'a [PathBuf], binary: &Path) -> Option<&'a PathBuf> {
    let binary = files::real(binary);
    let profile = cargo_layout::profile_dir(&binary)?;
    program_dirs.iter().find(|dir| files::same(dir, profile))
}
