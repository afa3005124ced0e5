//! The package's Cargo.toml, for the keys that a workspace cannot supply.

use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::choices::Choices;
use super::keys;
use crate::base::{Finding, files};

#[derive(Default)]
pub struct Manifest {
    pub choices: Choices,
    /// The keys of `[package.metadata.cuda-link]` that are not understood.
    pub faults: Vec<Finding>,
    pub build_script: PathBuf,
    /// `package.include`. One that comes from the workspace stands for every file.
    pub include: Option<Vec<String>>,
    pub exclude: Vec<String>,
    pub declares_library: bool,
    pub declares_program: bool,
    pub mentions_cdylib: bool,
}

impl Manifest {
    /// A manifest that cannot be read states nothing.
    pub fn read(package_dir: &Path) -> Manifest {
        let path = package_dir.join("Cargo.toml");
        let text = files::read_text(&path).unwrap_or_default();
        let document = DeTable::parse(&text)
            .map(|parsed| parsed.into_inner())
            .unwrap_or_default();
        let field = |key: &str| Some(document.get("package")?.get_ref().get(key)?.get_ref());
        let (choices, faults) = field("metadata")
            .map(|table| keys::read(table, &text, &path))
            .unwrap_or_default();
        Manifest {
            choices,
            faults,
            build_script: package_dir.join(
                field("build")
                    .and_then(DeValue::as_str)
                    .unwrap_or("build.rs"),
            ),
            include: field("include")
                .map(|list| strings(list).unwrap_or_else(|| vec!["*".to_owned()])),
            exclude: field("exclude").and_then(strings).unwrap_or_default(),
            declares_library: document.contains_key("lib"),
            declares_program: document.contains_key("bin"),
            mentions_cdylib: text.contains("cdylib"),
        }
    }
}

fn strings(list: &DeValue<'_>) -> Option<Vec<String>> {
    list.as_array()?
        .iter()
        .map(|item| item.get_ref().as_str().map(String::from))
        .collect()
}
