//! Lists the files and folders of a package, by the rules that cargo applies when a build script
//! prints no `rerun-if` line.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::cargo_layout::is_profile_dir;
use super::manifest::Manifest;
use crate::base::{files, process};
use crate::context::Context;

#[derive(Default)]
pub struct Contents {
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
}

/// Whether `dir` holds build output, a cache, or a Python or conda environment. Such a folder may
/// lie inside a package, but is not part of it.
pub fn is_foreign_folder(dir: &Path) -> bool {
    let marks = [
        "CACHEDIR.TAG",
        "cuda-link-v1/CACHEDIR.TAG",
        "pyvenv.cfg",
        "conda-meta",
    ];
    marks.iter().any(|mark| dir.join(mark).exists()) || is_profile_dir(dir)
}

pub fn list(context: &Context, manifest: &Manifest) -> Contents {
    let package = &context.machine.package_dir;
    let out_dir = context.machine.out_dir().unwrap_or(Path::new(""));
    let is_outside = |dir: &Path| {
        dir.ends_with(".git")
            || dir.join("Cargo.toml").exists()
            || is_foreign_folder(dir)
            || out_dir.starts_with(dir)
    };
    let rules = Rules::new(context, manifest);
    let mut contents = Contents::default();
    let mut walk = WalkDir::new(package)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        let (path, is_dir) = (entry.path(), entry.file_type().is_dir());
        let relative = path.strip_prefix(package).unwrap_or(path);
        let is_excluded = (is_dir && is_outside(path)) || !rules.includes(relative, is_dir);
        if is_excluded && entry.depth() > 0 {
            if is_dir {
                walk.skip_current_dir();
            }
        } else if is_dir {
            contents.folders.push(entry.into_path());
        } else {
            contents.files.push(entry.into_path());
        }
    }
    contents
}

/// Cargo's rules for which files belong to a package.
enum Rules {
    /// Only what `package.include` names.
    Include(Patterns),
    /// All but what `package.exclude` names and git ignores.
    Tracked {
        exclude: Patterns,
        ignored: HashSet<PathBuf>,
    },
    /// All but what `package.exclude` names and hidden files, in a package that git does not track.
    Untracked { exclude: Patterns },
}

impl Rules {
    fn new(context: &Context, manifest: &Manifest) -> Rules {
        if let Some(include) = &manifest.include {
            return Rules::Include(Patterns::new(include));
        }
        let exclude = Patterns::new(&manifest.exclude);
        let mut above = context.machine.package_dir.ancestors();
        let has_repository = above.any(|dir| dir.join(".git").exists());
        if !has_repository || git_files(context, &["Cargo.toml"]) == Some(Vec::new()) {
            return Rules::Untracked { exclude };
        }
        // If git fails, nothing counts as ignored, which only causes extra reruns.
        let args = ["--others", "--ignored", "--exclude-standard", "--directory"];
        let listed = git_files(context, &args).unwrap_or_default();
        let mut ignored = HashSet::from_iter(listed.iter().cloned());
        // Git also lists a folder that is not ignored if all of its files are. Such a folder is
        // recognised by its files being listed too.
        for dir in listed.iter().flat_map(|path| path.ancestors().skip(1)) {
            ignored.remove(dir);
        }
        Rules::Tracked { exclude, ignored }
    }

    fn includes(&self, path: &Path, is_dir: bool) -> bool {
        match self {
            Rules::Include(include) => is_dir || include.matches(path) != Some(false),
            Rules::Tracked { exclude, ignored } => {
                exclude.matches(path) != Some(true) && !ignored.contains(path)
            }
            Rules::Untracked { exclude } => {
                exclude.matches(path) != Some(true) && !files::name(path).starts_with('.')
            }
        }
    }
}

/// Runs `git ls-files` in the package's folder. Returns `None` if that fails.
fn git_files(context: &Context, args: &[&str]) -> Option<Vec<PathBuf>> {
    let mut git = context.tools.command("git");
    git.args(["ls-files", "-z"]).args(args);
    git.current_dir(&context.machine.package_dir);
    let output = process::run_ok(&mut git, context.tools.probe_timeout()).ok()?;
    let paths = output.stdout.split_terminator('\0');
    Some(paths.map(PathBuf::from).collect())
}

/// Patterns as in `.gitignore`. `None` if one uses `!`, `\` or `{}`, which `glob` does not support.
struct Patterns(Option<Vec<glob::Pattern>>);

impl Patterns {
    fn new(patterns: &[String]) -> Patterns {
        let parse = |pattern: &String| {
            if pattern.contains(['!', '\\', '{']) {
                return None;
            }
            let pattern = pattern.trim_end_matches('/');
            // Without a slash, a pattern matches at any depth.
            let prefix = if pattern.contains('/') { "" } else { "**/" };
            glob::Pattern::new(&format!("{prefix}{}", pattern.trim_start_matches('/'))).ok()
        };
        Patterns(patterns.iter().map(parse).collect())
    }

    /// Whether a pattern matches `path` or a folder above it. Returns `None` if that is not known.
    fn matches(&self, path: &Path) -> Option<bool> {
        let options = glob::MatchOptions {
            require_literal_separator: true,
            ..glob::MatchOptions::new()
        };
        let matches = |pattern: &glob::Pattern| {
            path.ancestors()
                .any(|step| pattern.matches_path_with(step, options))
        };
        Some(self.0.as_ref()?.iter().any(matches))
    }
}
