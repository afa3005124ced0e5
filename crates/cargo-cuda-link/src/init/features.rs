//! Decides whether a new dependency on cuda-link gets its default feature, `kernels`.
//!
//! Without that feature the library only links, and builds faster. In doubt the feature stays on.

use std::path::Path;

use anyhow::Result;
use cuda_link_core::base::files;
use cuda_link_core::package::contents::is_foreign_folder;
use cuda_link_core::package::script::Script;
use toml_edit::{InlineTable, Item, Value};
use walkdir::{DirEntry, WalkDir};

use super::document::Document;
use crate::project::Project;

/// The library's types and methods that exist only with the feature.
const KERNEL_API: [&str; 10] = [
    "Architecture",
    "Compiled",
    "Cudart",
    "FileOptions",
    "Kernels",
    "Output",
    "architectures",
    "cc_build",
    "view",
    "view_env",
];
const DEFAULT_FEATURES: &str = "default-features";
/// Cargo accepts this spelling too, before edition 2024.
const DEFAULT_FEATURES_OLD: &str = "default_features";

/// Returns the new entry for the dependency `key`, with the features that the package needs.
pub(super) fn apply(project: &Project, key: &str, entry: Value) -> Result<Value> {
    let script = project.build_script();
    let needs_kernels =
        script.is_some_and(|script| may_use_kernel_api(&script)) || has_kernel_source(&project.dir);
    let workspace = Document::open(&project.workspace_root.join("Cargo.toml"))?;
    let shared = workspace.get("workspace.dependencies", key);
    Ok(with_features(entry, needs_kernels, shared))
}

/// `shared` is the dependency's entry in `[workspace.dependencies]`.
fn with_features(entry: Value, needs_kernels: bool, shared: Option<&Item>) -> Value {
    let mut table = match entry {
        Value::InlineTable(table) => table,
        version if needs_kernels => return version,
        version => InlineTable::from_iter([("version", version)]),
    };
    // A copied entry has the features that were chosen for another use.
    for key in ["features", DEFAULT_FEATURES, DEFAULT_FEATURES_OLD] {
        table.remove(key);
    }
    if table.contains_key("workspace") {
        // Cargo lets a member turn the workspace's default features on, but not off.
        let is_off = |key| shared.and_then(|entry| entry.get(key)?.as_bool()) == Some(false);
        if needs_kernels && (is_off(DEFAULT_FEATURES) || is_off(DEFAULT_FEATURES_OLD)) {
            table.insert(DEFAULT_FEATURES, true.into());
        }
    } else if !needs_kernels {
        table.insert(DEFAULT_FEATURES, false.into());
    }
    table.fmt();
    table.into()
}

/// Returns true also if the script cannot be parsed, or may have code in other files.
fn may_use_kernel_api(path: &Path) -> bool {
    let (Some(script), Ok(code)) = (Script::read(path), files::read_text(path)) else {
        return true;
    };
    script.mentions(&KERNEL_API) || script.mentions(&["mod"]) || code.contains("include!")
}

/// Looks for a `.cu` or `.hip` file. Skips hidden folders, other packages, build output and
/// Python environments.
pub(super) fn has_kernel_source(package_dir: &Path) -> bool {
    let is_in_package = |entry: &DirEntry| {
        let path = entry.path();
        let is_other = || path.join("Cargo.toml").exists() || is_foreign_folder(path);
        !entry.file_type().is_dir() || !(files::name(path).starts_with('.') || is_other())
    };
    let walk = WalkDir::new(package_dir).min_depth(1).into_iter();
    walk.filter_entry(is_in_package).flatten().any(|entry| {
        let extension = entry.path().extension().unwrap_or_default();
        !entry.file_type().is_dir() && (extension == "cu" || extension == "hip")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(text: &str, needs_kernels: bool, shared: &str) -> String {
        let shared = Item::Value(shared.parse().unwrap());
        with_features(text.parse().unwrap(), needs_kernels, Some(&shared)).to_string()
    }

    #[test]
    fn a_copied_entry_gets_this_package_s_features() {
        let lean = "{ version = '1', default-features = false }";
        assert_eq!(entry("'1'", true, "{}"), "'1'");
        assert_eq!(entry("'1'", false, "{}"), lean);
        assert_eq!(entry(lean, true, "{}"), "{ version = '1' }");
        let full = "{ version = '1', default_features = false, features = ['kernels'] }";
        assert_eq!(entry(full, false, "{}"), lean);
    }

    #[test]
    fn an_inherited_entry_only_turns_default_features_on() {
        let inherited = "{ workspace = true }";
        let lean = "{ default-features = false }";
        assert_eq!(entry(inherited, false, "'1'"), inherited);
        assert_eq!(entry(inherited, true, "'1'"), inherited);
        assert_eq!(entry(inherited, false, lean), inherited);
        let full = "{ workspace = true, default-features = true }";
        assert_eq!(entry(inherited, true, lean), full);
    }
}
