//! Finds Python environments (venv, conda and pixi) and their package folders, from files alone.

use std::path::{Path, PathBuf};

use crate::base::{Code, Finding, Os, Result, files, text};
use crate::context::{Context, Variables};
use crate::package::pyproject;

/// A marker file that is in an environment until `cargo cuda-link init --install` has finished.
pub const INSTALLING: &str = "cuda-link.installing";

/// Returns the `site-packages` folders of the environment at `prefix`.
pub fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let mut found =
        files::matching_any(prefix, &["lib/python3*/site-packages", "Lib/site-packages"]);
    let python_name = |site: &Path| files::name(files::parent(site));
    // conda has a symlink from python3.1 to the real folder.
    found.retain(|site| !files::parent(site).is_symlink() || python_name(site) != "python3.1");
    // Among several Python versions, take the one that the venv states.
    let config = files::read_text(&prefix.join("pyvenv.cfg")).unwrap_or_default();
    let version = text::assigned(&config, "version").or(text::assigned(&config, "version_info"));
    if found.len() > 1
        && let Some(version) = version.and_then(text::version)
    {
        let wanted = format!("python{}", text::release(&version));
        found.retain(|site| python_name(site).trim_end_matches('t') == wanted);
    }
    found
}

/// Returns the prefixes of the active venv and conda environment, each after the variable that
/// names it.
pub fn active_environments(env: &Variables) -> Vec<(&'static str, PathBuf)> {
    ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(|name| Some((name, env.folder(name)?)))
        .collect()
}

/// Returns the `site-packages` folders of the active environments.
pub(crate) fn active_sites(env: &Variables) -> Vec<PathBuf> {
    let environments = active_environments(env).into_iter();
    Vec::from_iter(environments.flat_map(|(_, prefix)| site_packages(&prefix)))
}

fn is_environment(dir: &&Path) -> bool {
    dir.join("pyvenv.cfg").is_file() || dir.join("conda-meta").is_dir()
}

/// Returns the environment that a package's folder is in, at most as deep as
/// `lib/python3.x/site-packages/torch`.
pub fn prefix_of(package: &Path) -> Option<&Path> {
    package.ancestors().take(5).find(is_environment)
}

/// Fails if `package` is in an environment that `init --install` has not finished.
pub(super) fn require_finished(package: &Path) -> Result<()> {
    if let Some(prefix) = prefix_of(package)
        && prefix.join(INSTALLING).exists()
    {
        let what = format!("the install in {} was interrupted", prefix.display());
        return Err(Finding::fault(Code::DamagedFile, what)
            .fix("run `cargo cuda-link init --install` again, with the same options"));
    }
    Ok(())
}

/// Returns the `site-packages` or `dist-packages` folder above `path`.
pub fn site_of(path: &Path) -> Option<&Path> {
    path.ancestors()
        .find(|dir| dir.ends_with("site-packages") || dir.ends_with("dist-packages"))
}

/// Returns where the project at or above `dir` may have environments, active or not. Each comes
/// after the words for it.
pub fn project_environments(dir: &Path) -> Vec<(&'static str, PathBuf)> {
    let mut found = vec![("the package's .venv", dir.join(".venv"))];
    for project in pyproject::project_folders(dir) {
        if project != dir {
            found.push(("the workspace's .venv", project.join(".venv")));
        }
        let of_pixi = files::matching_any(project, &[".pixi/envs/default", ".pixi/envs/*"]);
        for prefix in files::unique(of_pixi) {
            found.push(("pixi's environment", prefix));
        }
    }
    found
}

pub fn prefix_of_interpreter(interpreter: &Path) -> Option<&Path> {
    interpreter.ancestors().take(3).find(is_environment)
}

/// Returns `site`, followed by the folders that its `.pth` files add to `sys.path`.
pub fn with_pth_folders(site: &Path) -> Vec<PathBuf> {
    let mut dirs = vec![site.to_owned()];
    for list in files::matching(site, "*.pth") {
        let list = files::read_text(&list).unwrap_or_default();
        for line in list.lines().map(str::trim) {
            if line.is_empty() || line.starts_with('#') || line.starts_with("import ") {
                continue;
            }
            let dir = files::tidy(&site.join(line));
            if dir.is_dir() {
                dirs.push(dir);
            }
        }
    }
    dirs
}

/// Returns the name of the interpreter that torch-sys runs.
pub fn interpreter_name(context: &Context) -> &'static str {
    if context.machine.target.os == Os::Windows || context.env.raw("VIRTUAL_ENV").is_some() {
        "python"
    } else {
        "python3"
    }
}

/// Finds the interpreter that torch-sys runs.
pub fn interpreter(context: &Context) -> Option<PathBuf> {
    let on_path = context.tools.on_path(interpreter_name(context));
    on_path.into_iter().next()
}
