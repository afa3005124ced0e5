//! The Python project that builds this package as an extension, as its pyproject.toml describes it.

use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use crate::base::files;

const PROJECT_FILES: [&str; 3] = ["Cargo.toml", "pyproject.toml", "pixi.toml"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Builder {
    /// It says whether `maturin build` copies the libraries that an extension needs into its wheel.
    Maturin {
        copies_libraries: bool,
    },
    SetuptoolsRust,
}

pub(crate) struct ExtensionProject {
    /// Of pyproject.toml, or of setup.py where there is only that.
    pub path: PathBuf,
    pub builder: Builder,
    /// How many folders below `site-packages` the extension may be installed. Empty if that is not known.
    pub depths: Vec<usize>,
    /// Nothing if they are not listed in `[project]`.
    pub dependencies: Option<Vec<String>>,
}

/// `dir` and those above it in the same repository that have a project's file.
pub(crate) fn project_folders(dir: &Path) -> Vec<&Path> {
    let mut folders = Vec::new();
    for folder in dir.ancestors() {
        folders
            .extend((folder == dir || PROJECT_FILES.iter().any(|name| folder.join(name).is_file())).then_some(folder));
        if folder.join(".git").exists() {
            break;
        }
    }
    folders
}

/// What a requirement such as `torch >= 2; python_version > '3'` asks of `package`'s version, if it is about that.
pub(crate) fn specifier(requirement: &str, package: &str) -> Option<String> {
    let compact = requirement.split(';').next()?.replace([' ', '(', ')'], "").to_ascii_lowercase();
    let rest = compact.strip_prefix(package)?;
    let rest = rest.strip_prefix('[').map_or(Some(rest), |extras| Some(extras.split_once(']')?.1))?;
    (rest.is_empty() || rest.starts_with(['=', '<', '>', '~', '!', '@'])).then(|| rest.to_owned())
}

pub(crate) fn find(package_dir: &Path) -> Option<ExtensionProject> {
    project_folders(package_dir).into_iter().find_map(|dir| read(dir, package_dir))
}

fn get<'a>(table: &'a DeValue<'a>, keys: &[&str]) -> Option<&'a DeValue<'a>> {
    keys.iter().try_fold(table, |table, key| Some(table.get(*key)?.get_ref()))
}

fn items<'a>(list: Option<&'a DeValue<'a>>) -> impl Iterator<Item = &'a DeValue<'a>> {
    list.and_then(DeValue::as_array).into_iter().flatten().map(|item| item.get_ref())
}

fn read(dir: &Path, package_dir: &Path) -> Option<ExtensionProject> {
    let (pyproject, setup) = (dir.join("pyproject.toml"), dir.join("setup.py"));
    let text = files::read_text(&pyproject).unwrap_or_default();
    let root = DeValue::Table(DeTable::parse(&text).ok()?.into_inner());
    let string = |table, keys: &[&str]| get(table, keys).and_then(DeValue::as_str);
    let is_ours = |manifest: &str| files::same(files::parent(&dir.join(manifest)), package_dir);
    let dots = |module: &str| module.matches('.').count();

    let (builder, depths) = if string(&root, &["build-system", "build-backend"]) == Some("maturin") {
        let setting = |key| string(&root, &["tool", "maturin", key]);
        setting("manifest-path")
            .map_or(["Cargo.toml", "rust/Cargo.toml"].into_iter().any(is_ours), is_ours)
            .then_some(())?;
        let is_skipped = get(&root, &["tool", "maturin", "skip-auditwheel"]).and_then(DeValue::as_bool) == Some(true);
        let repairs = setting("auditwheel").is_none_or(|mode| mode == "repair") && !is_skipped;
        // maturin wraps a module with no package of its own in one.
        let depths = files::unique(vec![setting("module-name").map_or(0, dots).max(1), 1]);
        (Builder::Maturin { copies_libraries: repairs && setting("compatibility") != Some("linux") }, depths)
    } else {
        let listed = items(get(&root, &["tool", "setuptools-rust", "ext-modules"]));
        let own = listed.filter(|module| is_ours(string(module, &["path"]).unwrap_or("Cargo.toml")));
        let mut depths = Vec::from_iter(own.map(|module| string(module, &["target"]).map(dots)));
        for call in files::read_text(&setup).unwrap_or_default().split("RustExtension(").skip(1) {
            let literal = call.trim_start().trim_start_matches("target=").strip_prefix(['"', '\'']);
            depths.push(literal.and_then(|rest| rest.split(['"', '\'']).next()).map(dots));
        }
        depths.first()?;
        (Builder::SetuptoolsRust, files::unique(depths.into_iter().collect::<Option<_>>().unwrap_or_default()))
    };
    let is_dynamic = items(get(&root, &["project", "dynamic"])).any(|key| key.as_str() == Some("dependencies"));
    let listed = items(get(&root, &["project", "dependencies"])).filter_map(DeValue::as_str).map(String::from);
    let dependencies = (get(&root, &["project"]).is_some() && !is_dynamic).then(|| listed.collect());
    Some(ExtensionProject { path: if pyproject.is_file() { pyproject } else { setup }, builder, depths, dependencies })
}
