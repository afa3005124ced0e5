//! Where Python would import a package from. Files settle this for a venv or conda; other interpreters are asked.

use std::path::{Path, PathBuf};

use crate::base::{Code, Finding, Os, Result, files, text};
use crate::context::{Context, Tools, Variables};
use crate::package::pyproject;

/// Prints where torch is, then `sys.path`, without the seconds that importing torch takes.
const WHERE_IS_TORCH: &str = "import importlib.util, sys
spec = importlib.util.find_spec('torch')
print('torch=' + (spec and spec.origin or ''))
for entry in sys.path: print('path=' + entry)";

/// This file is in an environment for as long as `init --install` has not finished with it.
pub const INSTALLING: &str = "cuda-link.installing";

/// The package folders of an environment at `prefix`.
pub fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let patterns = ["lib/python3*/site-packages", "Lib/site-packages"];
    let mut found: Vec<_> = patterns
        .iter()
        .flat_map(|pattern| files::matching(prefix, pattern))
        .collect();
    // conda links python3.1 to the real folder.
    found.retain(|site| {
        !files::parent(site).is_symlink() || files::name(files::parent(site)) != "python3.1"
    });
    let config = files::read_text(&prefix.join("pyvenv.cfg")).unwrap_or_default();
    let version = text::assigned(&config, "version")
        .or(text::assigned(&config, "version_info"))
        .and_then(text::version);
    if let Some(version) = version.filter(|_| found.len() > 1) {
        let folder = format!("python{}", text::release(&version));
        found.retain(|site| files::name(files::parent(site)).trim_end_matches('t') == folder);
    }
    found
}

/// The prefixes of the activated venv and conda environment, each with the variable that names it.
pub fn active_environments(env: &Variables) -> Vec<(&'static str, PathBuf)> {
    ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(|name| Some((name, env.folder(name)?)))
        .collect()
}

fn is_environment(dir: &&Path) -> bool {
    dir.join("pyvenv.cfg").is_file() || dir.join("conda-meta").is_dir()
}

/// The environment that a package's folder is in, as far down as `lib/python3.x/site-packages/torch`.
pub fn prefix_of(package: &Path) -> Option<&Path> {
    package.ancestors().take(5).find(is_environment)
}

/// Refuses a package whose environment `init --install` left half made.
pub(super) fn require_finished(package: &Path) -> Result<()> {
    let Some(prefix) = prefix_of(package).filter(|prefix| prefix.join(INSTALLING).exists()) else {
        return Ok(());
    };
    Err(Finding::fault(
        Code::DamagedFile,
        format!("the install in {} was interrupted", prefix.display()),
    )
    .fix("run `cargo cuda-link init --install` again, with the same options"))
}

/// The folder of packages that `path` is installed in.
pub fn site_of(path: &Path) -> Option<&Path> {
    path.ancestors()
        .find(|dir| dir.ends_with("site-packages") || dir.ends_with("dist-packages"))
}

/// The environments that belong to the project at `dir` or above it, active or not, each with the words for it.
pub fn project_environments(dir: &Path) -> Vec<(&'static str, PathBuf)> {
    let mut found = vec![("the package's .venv", dir.join(".venv"))];
    for project in pyproject::project_folders(dir) {
        found.extend((project != dir).then(|| ("the workspace's .venv", project.join(".venv"))));
        let of_pixi = [
            files::matching(project, ".pixi/envs/default"),
            files::matching(project, ".pixi/envs/*"),
        ]
        .concat();
        found.extend(
            files::unique(of_pixi)
                .into_iter()
                .map(|prefix| ("pixi's environment", prefix)),
        );
    }
    found
}

pub fn prefix_of_interpreter(interpreter: &Path) -> Option<&Path> {
    interpreter.ancestors().take(3).find(is_environment)
}

/// `site`, then the folders that its `.pth` files add.
pub fn with_pth_folders(site: &Path) -> Vec<PathBuf> {
    let lists: Vec<_> = files::matching(site, "*.pth")
        .iter()
        .filter_map(|list| files::read_text(list).ok())
        .collect();
    let lines = lists.iter().flat_map(|list| list.lines()).map(str::trim);
    let paths = lines
        .filter(|line| !line.is_empty() && !line.starts_with('#') && !line.starts_with("import "));
    let added = paths
        .map(|line| files::tidy(&site.join(line)))
        .filter(|dir| dir.is_dir());
    std::iter::once(site.to_owned()).chain(added).collect()
}

/// The interpreter that torch-sys runs.
pub fn interpreter(context: &Context) -> (&'static str, Option<PathBuf>) {
    let plain =
        context.machine.target.os == Os::Windows || context.env.raw("VIRTUAL_ENV").is_some();
    let name = if plain { "python" } else { "python3" };
    (name, context.tools.on_path(name).into_iter().next())
}

/// The start of `sys.path`, as far as files settle it.
fn search_path_from_files(env: &Variables, interpreter: &Path) -> Option<Vec<PathBuf>> {
    let prefix = prefix_of_interpreter(interpreter)?;
    let sites = site_packages(prefix);
    let [site] = sites.as_slice() else {
        return None;
    };
    // An editable install can redirect the import from code, and conda puts the user's own packages first.
    let redirected = !files::matching(site, "_*torch[-_][0-9e]*.p[ty]*").is_empty();
    let overridden = !prefix.join("pyvenv.cfg").is_file() && has_user_torch(env);
    if redirected || overridden || env.folder("PYTHONHOME").is_some() {
        return None;
    }
    Some([env.folders("PYTHONPATH"), with_pth_folders(site)].concat())
}

fn has_user_torch(env: &Variables) -> bool {
    let bases = [
        env.folder("PYTHONUSERBASE"),
        env.home().map(|home| home.join(".local")),
        env.untracked("APPDATA")
            .map(|data| Path::new(data).join("Python")),
    ];
    let patterns = [
        "lib/python3*/site-packages/torch",
        "Python3*/site-packages/torch",
    ];
    bases.iter().flatten().any(|base| {
        patterns
            .iter()
            .any(|pattern| !files::matching(base, pattern).is_empty())
    })
}

pub(super) struct TorchPackage {
    pub dir: PathBuf,
    /// The folders that other packages are imported from.
    pub search_path: Vec<PathBuf>,
}

fn not_found(what: String) -> Finding {
    Finding::fault(
        Code::LibtorchNotFound,
        format!("LIBTORCH_USE_PYTORCH is set, but {what}"),
    )
}

pub(super) fn find_torch(context: &Context) -> Result<TorchPackage> {
    let Context {
        env,
        tools,
        journal,
        ..
    } = context;
    let (name, interpreter) = interpreter(context);
    env.raw("CONDA_PREFIX");
    let fix = "activate the environment that has torch, or set LIBTORCH instead";
    let interpreter =
        interpreter.ok_or_else(|| not_found(format!("there is no `{name}` on PATH")).fix(fix))?;
    if let Some(search_path) = search_path_from_files(env, &interpreter) {
        let mut packages = search_path.iter().map(|dir| dir.join("torch"));
        if let Some(dir) = packages.find(|dir| dir.join("__init__.py").is_file()) {
            journal.note(format!(
                "libtorch: the files of {} lead to {}",
                interpreter.display(),
                dir.display()
            ));
            return Ok(TorchPackage { dir, search_path });
        }
        journal.note(format!(
            "libtorch: no torch package in {}",
            text::join_paths(&search_path)
        ));
        // Installing torch puts its scripts here, which lets a build that fell back to the CPU notice.
        journal.watch(files::parent(&interpreter));
    }
    journal.note(format!(
        "libtorch: asking {}, since its files do not settle where torch is",
        interpreter.display()
    ));
    env.raw("PYTHONPATH");
    ask(tools, &interpreter)
}

fn ask(tools: &Tools, interpreter: &Path) -> Result<TorchPackage> {
    let (mut command, name) = (tools.command(interpreter), interpreter.display());
    // `-c` would put the current folder first on sys.path, and torch-sys runs in another one.
    command
        .args(["-c", WHERE_IS_TORCH])
        .env("PYTHONIOENCODING", "utf-8")
        .current_dir(files::parent(interpreter));
    let answer = tools.probe(&mut command).map_err(|error| {
        not_found(format!("{name} gave no answer"))
            .why(error.to_string())
            .fix("repair it, or set LIBTORCH instead")
    })?;
    let values = |key| {
        answer
            .stdout
            .lines()
            .filter_map(move |line| line.strip_prefix(key))
            .filter(|own| !own.is_empty())
    };
    let search_path: Vec<_> = values("path=").map(PathBuf::from).collect();
    match values("torch=").next() {
        Some(module) => Ok(TorchPackage {
            dir: files::parent(module.as_ref()).to_owned(),
            search_path,
        }),
        None => Err(not_found(format!("{name} has no torch"))
            .why(format!("it looks in {}", text::join_paths(&search_path)))
            .fix(
                "activate the environment that has torch, or run `cargo cuda-link init --install`",
            )),
    }
}
