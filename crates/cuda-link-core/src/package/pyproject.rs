//! Finds the Python project that builds this package as an extension module, with maturin or
//! setuptools-rust, and reads its pyproject.toml or setup.py.

use std::path::{Path, PathBuf};

use toml::de::DeValue;

use super::toml_value::{self, get, items, string};
use crate::base::files;

const PROJECT_FILES: [&str; 4] = ["Cargo.toml", "pyproject.toml", "setup.py", "pixi.toml"];

/// What `maturin build` does about the external libraries that an extension needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audit {
    /// It copies them into the wheel.
    Copies,
    /// It fails.
    Refuses,
    /// It does not look at them. Neither does setuptools-rust.
    Ignores,
}

pub struct ExtensionProject {
    /// The path of pyproject.toml, or of setup.py if there is no pyproject.toml.
    pub path: PathBuf,
    pub audit: Audit,
    /// The platform tag that maturin is told to give the wheel.
    pub compatibility: Option<String>,
    /// How many folders below `site-packages` the extension may be installed. Empty if unknown.
    pub depths: Vec<usize>,
    /// The source folders in which an editable install may put the extension, each with its depth
    /// in the Python package.
    pub source_folders: Vec<(PathBuf, usize)>,
    /// `None` if `[project]` is missing, or declares its dependencies as dynamic.
    pub dependencies: Option<Vec<String>>,
}

/// Returns `dir`, and the folders above it in the same repository that have a project file.
pub fn project_folders(dir: &Path) -> Vec<&Path> {
    let mut folders = Vec::new();
    for folder in dir.ancestors() {
        if folder == dir || PROJECT_FILES.iter().any(|name| folder.join(name).is_file()) {
            folders.push(folder);
        }
        if folder.join(".git").exists() {
            break;
        }
    }
    folders
}

/// Returns the version specifier of a requirement: `>=2` for `torch >= 2; python_version > '3'`.
/// Returns `None` if the requirement is not for `package`.
pub fn specifier(requirement: &str, package: &str) -> Option<String> {
    let without_markers = requirement.split(';').next()?.to_ascii_lowercase();
    let compact = without_markers.replace([' ', '(', ')'], "");
    let mut rest = compact.strip_prefix(package)?;
    if let Some(extras) = rest.strip_prefix('[') {
        rest = extras.split_once(']')?.1;
    }
    let is_whole_name = rest.is_empty() || rest.starts_with(['=', '<', '>', '~', '!', '@']);
    is_whole_name.then(|| rest.to_owned())
}

/// Finds the project that builds the package in `package_dir`.
pub fn find(package_dir: &Path) -> Option<ExtensionProject> {
    let above = project_folders(package_dir);
    if let Some(project) = above.iter().find_map(|dir| read(dir, package_dir)) {
        return Some(project);
    }
    // A project in a sibling folder, such as `python`, names the package by a path.
    above
        .iter()
        .flat_map(|dir| files::matching(dir, "*/pyproject.toml"))
        .find_map(|file| read(files::parent(&file), package_dir))
}

/// The dotted names of the modules that are built from a package. A name that setup.py computes is
/// `None`.
type Modules = Vec<Option<String>>;

/// Returns `None` unless the project in `dir` builds the package in `package_dir`.
fn read(dir: &Path, package_dir: &Path) -> Option<ExtensionProject> {
    let (pyproject, setup) = (dir.join("pyproject.toml"), dir.join("setup.py"));
    let text = files::read_text(&pyproject).unwrap_or_default();
    let root = toml_value::parse(&text)?;
    let is_ours = |manifest: &str| files::same(files::parent(&dir.join(manifest)), package_dir);
    let (modules, audit) = match string(&root, &["build-system", "build-backend"]) {
        Some("maturin") => (maturin_modules(&root, &is_ours), maturin_audit(&root)),
        _ => (setuptools_modules(&root, &setup, &is_ours), Audit::Ignores),
    };
    if modules.is_empty() {
        return None;
    }
    // If one name is unknown, so are the depths.
    let names: Vec<String> = Option::from_iter(modules).unwrap_or_default();
    let depths = names.iter().map(|name| name.matches('.').count());
    let has_pyproject = pyproject.is_file();
    Some(ExtensionProject {
        path: if has_pyproject { pyproject } else { setup },
        audit,
        compatibility: maturin_setting(&root, "compatibility").map(String::from),
        depths: files::unique(depths.collect()),
        source_folders: source_folders(dir, &root, &names),
        dependencies: dependencies(&root),
    })
}

fn source_folders(dir: &Path, root: &DeValue<'_>, modules: &[String]) -> Vec<(PathBuf, usize)> {
    let sources = match maturin_setting(root, "python-source") {
        Some(source) => vec![source],
        None => vec![".", "python", "src"],
    };
    let mut folders = Vec::new();
    for (package, _) in modules.iter().filter_map(|module| module.rsplit_once('.')) {
        for source in &sources {
            let folder = files::tidy(&dir.join(source).join(package.replace('.', "/")));
            if folder.is_dir() {
                folders.push((folder, package.split('.').count()));
            }
        }
    }
    folders
}

fn dependencies(root: &DeValue<'_>) -> Option<Vec<String>> {
    let project = get(root, &["project"])?;
    let list = |key| {
        items(project, &[key])
            .into_iter()
            .filter_map(DeValue::as_str)
    };
    if list("dynamic").any(|key| key == "dependencies") {
        return None;
    }
    Some(list("dependencies").map(String::from).collect())
}

fn maturin_setting<'a>(root: &'a DeValue<'a>, key: &str) -> Option<&'a str> {
    string(root, &["tool", "maturin", key])
}

fn maturin_audit(root: &DeValue<'_>) -> Audit {
    let skip = get(root, &["tool", "maturin", "skip-auditwheel"]).and_then(DeValue::as_bool);
    if skip == Some(true) || maturin_setting(root, "compatibility") == Some("linux") {
        return Audit::Ignores;
    }
    match maturin_setting(root, "auditwheel") {
        None | Some("repair") => Audit::Copies,
        Some("check") => Audit::Refuses,
        Some(_) => Audit::Ignores,
    }
}

/// `is_ours` tells whether a manifest's path, relative to the project, is this package's.
fn maturin_modules(root: &DeValue<'_>, is_ours: &dyn Fn(&str) -> bool) -> Modules {
    let builds_package = match maturin_setting(root, "manifest-path") {
        Some(manifest) => is_ours(manifest),
        None => is_ours("Cargo.toml") || is_ours("rust/Cargo.toml"),
    };
    if !builds_package {
        return Vec::new();
    }
    let name = maturin_setting(root, "module-name").or(string(root, &["project", "name"]));
    let name = name.unwrap_or("module").replace('-', "_");
    let last = name.rsplit('.').next().unwrap_or_default();
    let mut modules = Vec::new();
    if name.contains('.') {
        modules.push(Some(match maturin_setting(root, "bindings") {
            // maturin wraps these in a Python package of the same name.
            Some("cffi" | "uniffi") => format!("{name}.{last}"),
            _ => name.clone(),
        }));
    }
    // It also wraps any module of a project that has no Python sources.
    modules.push(Some(format!("{last}.{last}")));
    modules
}

fn setuptools_modules(root: &DeValue<'_>, setup: &Path, is_ours: &dyn Fn(&str) -> bool) -> Modules {
    let mut modules = Vec::new();
    for module in items(root, &["tool", "setuptools-rust", "ext-modules"]) {
        if is_ours(string(module, &["path"]).unwrap_or("Cargo.toml")) {
            modules.push(string(module, &["target"]).map(String::from));
        }
    }
    let script = files::read_text(setup).unwrap_or_default();
    for call in script.split("RustExtension(").skip(1) {
        let arguments = call.split(')').next().unwrap_or_default();
        // Every second piece is a string literal.
        let pieces = Vec::from_iter(arguments.split(['"', '\'']));
        let mut literals = pieces.iter().skip(1).step_by(2);
        let manifest = literals.find(|literal| literal.ends_with("Cargo.toml"));
        if is_ours(manifest.unwrap_or(&"Cargo.toml")) {
            modules.push(match (pieces[0].trim(), pieces.get(1)) {
                ("" | "target=", Some(&name)) => Some(name.to_owned()),
                _ => None,
            });
        }
    }
    modules
}
