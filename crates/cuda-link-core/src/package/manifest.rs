//! Reads the package's Cargo.toml directly, without cargo and without the workspace's manifest.

use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::choices::Choices;
use super::keys;
use super::toml_value::{self, strings};
use crate::base::{Finding, files};

#[derive(Default)]
pub struct Manifest {
    pub choices: Choices,
    /// A fault for each key of `[package.metadata.cuda-link]` that is not understood.
    pub faults: Vec<Finding>,
    pub build_script: PathBuf,
    /// `package.include`. A list that is inherited from the workspace is read as `["*"]`.
    pub include: Option<Vec<String>>,
    pub exclude: Vec<String>,
    pub declares_library: bool,
    pub declares_program: bool,
    pub mentions_cdylib: bool,
}

impl Manifest {
    /// A manifest that cannot be read or parsed counts as empty.
    pub fn read(package_dir: &Path) -> Manifest {
        let path = package_dir.join("Cargo.toml");
        let text = files::read_text(&path).unwrap_or_default();
        let document = toml_value::parse(&text).unwrap_or(DeValue::Table(DeTable::new()));
        let field = |key| toml_value::get(&document, &["package", key]);
        let (choices, faults) = field("metadata")
            .map(|table| keys::read(table, &text, &path))
            .unwrap_or_default();
        let build_script = field("build").and_then(DeValue::as_str);
        Manifest {
            choices,
            faults,
            build_script: package_dir.join(build_script.unwrap_or("build.rs")),
            include: field("include").map(|list| strings(list).unwrap_or(vec!["*".to_owned()])),
            exclude: field("exclude").and_then(strings).unwrap_or_default(),
            declares_library: document.get("lib").is_some(),
            declares_program: document.get("bin").is_some(),
            mentions_cdylib: text.contains("cdylib"),
        }
    }
}
