//! Finds the `torch` package that Python would import, for `LIBTORCH_USE_PYTORCH`.
//!
//! For a venv or a conda environment the files usually tell. Otherwise the interpreter is asked.

use std::path::{Path, PathBuf};

use crate::base::{Code, Finding, Result, files, text};
use crate::context::{Context, Tools, Variables};
use crate::discover::python;

/// Prints where torch is, and then `sys.path`. Importing torch would take seconds.
const WHERE_IS_TORCH: &str = "import importlib.util, sys
spec = importlib.util.find_spec('torch')
print('torch=' + (spec and spec.origin or ''))
for entry in sys.path: print('path=' + entry)";

pub(super) struct TorchPackage {
    pub dir: PathBuf,
    /// The folders that Python imports packages from.
    pub search_path: Vec<PathBuf>,
}

pub(super) fn find(context: &Context) -> Result<TorchPackage> {
    let (env, journal) = (&context.env, &context.journal);
    env.track("CONDA_PREFIX");
    let Some(interpreter) = python::interpreter(context) else {
        let name = python::interpreter_name(context);
        return Err(not_found(format!("there is no `{name}` on PATH"))
            .fix("activate the environment that has torch, or set LIBTORCH instead"));
    };
    let python = interpreter.display();
    if let Some(search_path) = search_path_from_files(env, &interpreter) {
        let mut packages = search_path.iter().map(|dir| dir.join("torch"));
        if let Some(dir) = packages.find(|dir| dir.join("__init__.py").is_file()) {
            let note = format!("libtorch: the files of {python} lead to {}", dir.display());
            journal.note(note);
            return Ok(TorchPackage { dir, search_path });
        }
        let searched = text::join_paths(&search_path);
        journal.note(format!("libtorch: no torch package in {searched}"));
        // Installing torch adds its scripts to this folder, which reruns a script that fell back.
        journal.watch(files::parent(&interpreter));
    }
    let note = format!("libtorch: asking {python}, since its files do not settle where torch is");
    journal.note(note);
    env.track("PYTHONPATH");
    ask(&context.tools, &interpreter)
}

/// Returns the start of `sys.path`, or `None` if the environment's files do not determine it.
fn search_path_from_files(env: &Variables, interpreter: &Path) -> Option<Vec<PathBuf>> {
    let prefix = python::prefix_of_interpreter(interpreter)?;
    let sites = python::site_packages(prefix);
    let [site] = sites.as_slice() else {
        return None;
    };
    // An editable install can redirect the import with code.
    let is_redirected = files::has_match(site, "_*torch[-_][0-9e]*.p[ty]*");
    // Outside a venv, the user's packages come first.
    let is_overridden = !prefix.join("pyvenv.cfg").is_file() && has_user_torch(env);
    if is_redirected || is_overridden || env.folder("PYTHONHOME").is_some() {
        return None;
    }
    Some([env.folders("PYTHONPATH"), python::with_pth_folders(site)].concat())
}

/// Whether `pip install --user` has installed a torch.
fn has_user_torch(env: &Variables) -> bool {
    let app_data = env.untracked("APPDATA").map(Path::new);
    let bases = [
        env.folder("PYTHONUSERBASE"),
        env.home().map(|home| home.join(".local")),
        app_data.map(|data| data.join("Python")),
    ];
    bases.iter().flatten().any(|base| {
        files::has_match(base, "lib/python3*/site-packages/torch")
            || files::has_match(base, "Python3*/site-packages/torch")
    })
}

fn ask(tools: &Tools, interpreter: &Path) -> Result<TorchPackage> {
    let name = interpreter.display();
    let mut command = tools.command(interpreter);
    // `-c` puts the current folder first on sys.path, and torch-sys does not run in this package.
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
        let lines = answer.stdout.lines();
        let values = lines.filter_map(move |line| line.strip_prefix(key));
        values.filter(|value| !value.is_empty())
    };
    let search_path: Vec<_> = values("path=").map(PathBuf::from).collect();
    let Some(module) = values("torch=").next() else {
        let fix =
            "activate the environment that has torch, or run `cargo cuda-link init --install`";
        return Err(not_found(format!("{name} has no torch"))
            .why(format!("it looks in {}", text::join_paths(&search_path)))
            .fix(fix));
    };
    let dir = files::parent(module.as_ref()).to_owned();
    Ok(TorchPackage { dir, search_path })
}

fn not_found(reason: String) -> Finding {
    let what = format!("LIBTORCH_USE_PYTORCH is set, but {reason}");
    Finding::fault(Code::LibtorchNotFound, what)
}
