//! Where Python would import a package from. Files settle this for a venv or conda; other interpreters are asked.

use std::path::{Path, PathBuf};

use crate::check::{Code, Finding, Result};
use crate::context::{Context, PROBE_TIMEOUT};
use crate::lean::Gather;
use crate::target::Os;
use crate::{files, process, text};

/// Prints where torch is, then `sys.path`, without the seconds that importing torch takes.
const WHERE_IS_TORCH: &str = "import importlib.util, sys
spec = importlib.util.find_spec('torch')
print('torch=' + (spec and spec.origin or ''))
for entry in sys.path: print('path=' + entry)";

/// The package folders of an environment at `prefix`.
pub(crate) fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let patterns = ["lib/python3*/site-packages", "Lib/site-packages"];
    let mut found = patterns.iter().flat_map(|pattern| files::matching(prefix, pattern)).gather();
    // conda links python3.1 to the real folder.
    found.retain(|site| !files::parent(site).is_symlink() || files::name(files::parent(site)) != "python3.1");
    let config = files::read_text(&prefix.join("pyvenv.cfg")).unwrap_or_default();
    let version =
        text::assigned(&config, "version").or(text::assigned(&config, "version_info")).and_then(text::version);
    if let Some(version) = version.filter(|_| found.len() > 1) {
        let folder = format!("python{}", text::release(&version));
        found.retain(|site| files::name(files::parent(site)).trim_end_matches('t') == folder);
    }
    found
}

/// The prefixes of the activated venv and conda environment, each with the variable that names it.
pub(crate) fn active_environments(context: &Context) -> Vec<(&'static str, PathBuf)> {
    ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(|name| Some((name, context.env.folder(name)?))).gather()
}

fn is_environment(dir: &&Path) -> bool {
    dir.join("pyvenv.cfg").is_file() || dir.join("conda-meta").is_dir()
}

/// The environment that a package's folder is in, as far down as `lib/python3.x/site-packages/torch`.
pub(crate) fn prefix_of(package: &Path) -> Option<&Path> {
    package.ancestors().take(5).find(is_environment)
}

pub(crate) fn prefix_of_interpreter(interpreter: &Path) -> Option<&Path> {
    interpreter.ancestors().take(3).find(is_environment)
}

/// `site`, then the folders that its `.pth` files add.
pub(crate) fn with_pth_folders(site: &Path) -> Vec<PathBuf> {
    let lists = files::matching(site, "*.pth").iter().filter_map(|list| files::read_text(list).ok()).gather();
    let lines = lists.iter().flat_map(|list| list.lines()).map(str::trim);
    let paths = lines.filter(|line| !line.is_empty() && !line.starts_with('#') && !line.starts_with("import "));
    std::iter::once(site.to_owned())
        .chain(paths.map(|line| files::tidy(&site.join(line))).filter(|dir| dir.is_dir()))
        .gather()
}

/// The interpreter that torch-sys runs.
pub(crate) fn interpreter(context: &Context) -> (&'static str, Option<PathBuf>) {
    let plain = context.env.target.os == Os::Windows || context.env.raw("VIRTUAL_ENV").is_some();
    let name = if plain { "python" } else { "python3" };
    (name, context.on_path(name).into_iter().next())
}

/// The start of `sys.path`, as far as files settle it.
fn search_path_from_files(context: &Context, interpreter: &Path) -> Option<Vec<PathBuf>> {
    let prefix = prefix_of_interpreter(interpreter)?;
    let sites = site_packages(prefix);
    let [site] = sites.as_slice() else { return None };
    // An editable install can redirect the import from code, and conda puts the user's own packages first.
    let redirected = !files::matching(site, "_*torch[-_][0-9e]*.p[ty]*").is_empty();
    let overridden = !prefix.join("pyvenv.cfg").is_file() && has_user_torch(context);
    if redirected || overridden || context.env.folder("PYTHONHOME").is_some() {
        return None;
    }
    Some([context.env.folders("PYTHONPATH"), with_pth_folders(site)].concat())
}

fn has_user_torch(context: &Context) -> bool {
    let bases = [
        context.env.folder("PYTHONUSERBASE"),
        context.env.home().map(|home| home.join(".local")),
        context.env.untracked("APPDATA").map(|data| Path::new(data).join("Python")),
    ];
    let patterns = ["lib/python3*/site-packages/torch", "Python3*/site-packages/torch"];
    bases.iter().flatten().any(|base| patterns.iter().any(|pattern| !files::matching(base, pattern).is_empty()))
}

/// The folder of the `torch` package, and the folders that other packages are imported from.
pub(super) fn find_torch(context: &Context) -> Result<(PathBuf, Vec<PathBuf>)> {
    let fault =
        |what: String| Finding::fault(Code::LibtorchNotFound, format!("LIBTORCH_USE_PYTORCH is set, but {what}"));
    let (name, interpreter) = interpreter(context);
    context.env.raw("CONDA_PREFIX");
    let interpreter = interpreter.ok_or_else(|| {
        fault(format!("there is no `{name}` on PATH"))
            .fix("activate the environment that has torch, or set LIBTORCH instead")
    })?;
    if let Some(search_path) = search_path_from_files(context, &interpreter) {
        if let Some(torch) =
            search_path.iter().map(|dir| dir.join("torch")).find(|dir| dir.join("__init__.py").is_file())
        {
            context.note(format!("libtorch: the files of {} lead to {}", interpreter.display(), torch.display()));
            return Ok((torch, search_path));
        }
        context.note(format!("libtorch: no torch package in {}", text::join_paths(&search_path)));
        // Installing torch puts its scripts here, which lets a build that fell back to the CPU notice.
        context.watch(files::parent(&interpreter));
    }
    context.note(format!("libtorch: asking {}, since its files do not settle where torch is", interpreter.display()));
    context.env.raw("PYTHONPATH");
    let mut command = context.command(&interpreter);
    // `-c` would put the current folder first on sys.path, and torch-sys runs in another one.
    command.args(["-c", WHERE_IS_TORCH]).env("PYTHONIOENCODING", "utf-8").current_dir(files::parent(&interpreter));
    let answer = process::run_ok(&mut command, context.timeout(PROBE_TIMEOUT)).map_err(|error| {
        fault(format!("{} gave no answer", interpreter.display()))
            .why(error.to_string())
            .fix("repair it, or set LIBTORCH instead")
    })?;
    let values =
        |key| answer.stdout.lines().filter_map(move |line| line.strip_prefix(key)).filter(|value| !value.is_empty());
    let search_path = values("path=").map(PathBuf::from).gather();
    match values("torch=").next() {
        Some(module) => Ok((files::parent(module.as_ref()).to_owned(), search_path)),
        None => Err(fault(format!("{} has no torch", interpreter.display()))
            .why(format!("it looks in {}", text::join_paths(&search_path)))
            .fix("activate the environment that has torch, or run `cargo cuda-link init --install`")),
    }
}
