//! The Python project that builds this package as an extension, as its pyproject.toml describes it.

use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use crate::base::files;

const PROJECT_FILES: [&str; 4] = ["Cargo.toml", "pyproject.toml", "setup.py", "pixi.toml"];

/// What `maturin build` does about the libraries that an extension needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audit {
    Copies,
    Refuses,
    /// Also for setuptools-rust, which never looks.
    Ignores,
}

pub struct ExtensionProject {
    /// Of pyproject.toml, or of setup.py where there is only that.
    pub path: PathBuf,
    pub audit: Audit,
    /// The platform tag that maturin is told to give the wheel.
    pub compatibility: Option<String>,
    /// How many folders below `site-packages` the extension may be installed. Empty if that is not known.
    pub depths: Vec<usize>,
    /// Where an editable install may leave it among the Python sources, and how deep that is in the package.
    pub source_folders: Vec<(PathBuf, usize)>,
    /// Nothing if they are not listed in `[project]`.
    pub dependencies: Option<Vec<String>>,
}

/// `dir` and those above it in the same repository that have a project's file.
pub fn project_folders(dir: &Path) -> Vec<&Path> {
    let mut folders = Vec::new();
    for folder in dir.ancestors() {
        folders.extend(
            (folder == dir || PROJECT_FILES.iter().any(|name| folder.join(name).is_file()))
                .then_some(folder),
        );
        if folder.join(".git").exists() {
            break;
        }
    }
    folders
}

/// What a requirement such as `torch >= 2; python_version > '3'` asks of `package`'s version, if it is about that.
pub fn specifier(requirement: &str, package: &str) -> Option<String> {
    let compact = requirement
        .split(';')
        .next()?
        .replace([' ', '(', ')'], "")
        .to_ascii_lowercase();
    let rest = compact.strip_prefix(package)?;
    let rest = rest
        .strip_prefix('[')
        .map_or(Some(rest), |extras| Some(extras.split_once(']')?.1))?;
    (rest.is_empty() || rest.starts_with(['=', '<', '>', '~', '!', '@'])).then(|| rest.to_owned())
}

pub fn find(package_dir: &Path) -> Option<ExtensionProject> {
    let above = project_folders(package_dir);
    // A project in a folder of its own, such as `python`, names the package by a path.
    let beside = above
        .iter()
        .flat_map(|dir| files::matching(dir, "*/pyproject.toml"));
    let beside = beside.map(|file| files::parent(&file).to_owned());
    above
        .iter()
        .map(PathBuf::from)
        .chain(beside)
        .find_map(|dir| read(&dir, package_dir))
}

fn get<'a>(table: &'a DeValue<'a>, keys: &[&str]) -> Option<&'a DeValue<'a>> {
    keys.iter()
        .try_fold(table, |table, key| Some(table.get(*key)?.get_ref()))
}

fn items<'a>(list: Option<&'a DeValue<'a>>) -> impl Iterator<Item = &'a DeValue<'a>> {
    list.and_then(DeValue::as_array)
        .into_iter()
        .flatten()
        .map(|item| item.get_ref())
}

fn string<'a>(table: &'a DeValue<'a>, keys: &[&str]) -> Option<&'a str> {
    get(table, keys)?.as_str()
}

/// The dotted names of the modules that are built from a package. A name that code computes is not known.
type Modules = Vec<Option<String>>;

fn read(dir: &Path, package_dir: &Path) -> Option<ExtensionProject> {
    let (pyproject, setup) = (dir.join("pyproject.toml"), dir.join("setup.py"));
    let text = files::read_text(&pyproject).unwrap_or_default();
    let root = DeValue::Table(DeTable::parse(&text).ok()?.into_inner());
    let is_ours = |manifest: &str| files::same(files::parent(&dir.join(manifest)), package_dir);
    let is_maturin = string(&root, &["build-system", "build-backend"]) == Some("maturin");
    let modules = if is_maturin {
        of_maturin(&root, &is_ours)
    } else {
        of_setuptools(&root, &setup, &is_ours)
    };
    if modules.is_empty() {
        return None;
    }
    let known = modules
        .into_iter()
        .collect::<Option<Vec<_>>>()
        .unwrap_or_default();
    let sources = string(&root, &["tool", "maturin", "python-source"])
        .map_or(vec![".", "python", "src"], |own| vec![own]);
    let mut source_folders = Vec::new();
    for package in known
        .iter()
        .filter_map(|module| Some(module.rsplit_once('.')?.0))
    {
        let folders = sources
            .iter()
            .map(|source| files::tidy(&dir.join(source).join(package.replace('.', "/"))));
        source_folders.extend(
            folders
                .filter(|own| own.is_dir())
                .map(|own| (own, package.split('.').count())),
        );
    }
    let is_dynamic =
        items(get(&root, &["project", "dynamic"])).any(|key| key.as_str() == Some("dependencies"));
    let listed = items(get(&root, &["project", "dependencies"]))
        .filter_map(DeValue::as_str)
        .map(String::from);
    Some(ExtensionProject {
        path: if pyproject.is_file() {
            pyproject
        } else {
            setup
        },
        audit: if is_maturin {
            audit(&root)
        } else {
            Audit::Ignores
        },
        compatibility: string(&root, &["tool", "maturin", "compatibility"]).map(String::from),
        depths: files::unique(
            known
                .iter()
                .map(|module| module.matches('.').count())
                .collect(),
        ),
        source_folders,
        dependencies: (get(&root, &["project"]).is_some() && !is_dynamic).then(|| listed.collect()),
    })
}

fn audit(root: &DeValue<'_>) -> Audit {
    let is_skipped =
        get(root, &["tool", "maturin", "skip-auditwheel"]).and_then(DeValue::as_bool) == Some(true);
    match string(root, &["tool", "maturin", "auditwheel"]) {
        _ if is_skipped || string(root, &["tool", "maturin", "compatibility"]) == Some("linux") => {
            Audit::Ignores
        }
        None | Some("repair") => Audit::Copies,
        Some("check") => Audit::Refuses,
        Some(_) => Audit::Ignores,
    }
}

fn of_maturin(root: &DeValue<'_>, is_ours: &dyn Fn(&str) -> bool) -> Modules {
    let setting = |key| string(root, &["tool", "maturin", key]);
    if !setting("manifest-path")
        .map_or(is_ours("Cargo.toml") || is_ours("rust/Cargo.toml"), is_ours)
    {
        return Vec::new();
    }
    let name = setting("module-name")
        .or(string(root, &["project", "name"]))
        .unwrap_or("module")
        .replace('-', "_");
    // A module with no Python package of its own is wrapped in one, and so is any that is not PyO3's.
    let last = name.rsplit('.').next().unwrap_or_default();
    let mut modules = vec![format!("{last}.{last}")];
    if name.contains('.') {
        let is_wrapped = matches!(setting("bindings"), Some("cffi" | "uniffi"));
        modules.insert(
            0,
            if is_wrapped {
                format!("{name}.{last}")
            } else {
                name.clone()
            },
        );
    }
    modules.into_iter().map(Some).collect()
}

fn of_setuptools(root: &DeValue<'_>, setup: &Path, is_ours: &dyn Fn(&str) -> bool) -> Modules {
    let mut modules = Vec::new();
    for module in items(get(root, &["tool", "setuptools-rust", "ext-modules"])) {
        if is_ours(string(module, &["path"]).unwrap_or("Cargo.toml")) {
            modules.push(string(module, &["target"]).map(String::from));
        }
    }
    for call in files::read_text(setup)
        .unwrap_or_default()
        .split("RustExtension(")
        .skip(1)
    {
        // Every other piece is a string literal.
        let pieces = Vec::from_iter(
            call.split(')')
                .next()
                .unwrap_or_default()
                .split(['"', '\'']),
        );
        let manifest = pieces
            .iter()
            .skip(1)
            .step_by(2)
            .find(|literal| literal.ends_with("Cargo.toml"));
        if is_ours(manifest.unwrap_or(&"Cargo.toml")) {
            let starts_with_name = ["", "target="].contains(&pieces[0].trim());
            modules.push(
                pieces
                    .get(1)
                    .filter(|_| starts_with_name)
                    .map(|name| (*name).to_owned()),
            );
        }
    }
    modules
}
