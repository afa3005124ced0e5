//! Finds out where this command was built from, so that a project can get the library there too.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use cuda_link_core::base::files;
use toml_edit::InlineTable;

use super::document::Document;

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// This package's folder in the repository. The library is at the repository's root.
const PLACE_IN_REPOSITORY: &str = "crates/cargo-cuda-link";

pub(super) enum Origin {
    /// Holds the keys of a dependency entry: `git`, and any of `branch`, `tag` and `rev`.
    Git(InlineTable),
    Registry,
    /// Holds the root of a checkout of the repository.
    Checkout(PathBuf),
}

/// Fails, and asks for `--path` or `--git`, if the origin is unknown or has no library.
pub(super) fn find() -> Result<Origin> {
    match installed_from_git() {
        Some(keys) => Ok(Origin::Git(keys)),
        None => from_package_dir(Path::new(env!("CARGO_MANIFEST_DIR"))),
    }
}

/// Judges by the folder that this package was compiled in.
fn from_package_dir(dir: &Path) -> Result<Origin> {
    let is_under = |folder| dir.ancestors().any(|ancestor| ancestor.ends_with(folder));
    if is_under("git/checkouts") {
        bail!("cargo has no record of this command's repository: pass --git URL");
    }
    if is_under("registry/src") {
        return Ok(Origin::Registry);
    }
    let fix = "say where cuda-link is with --path DIR or --git URL";
    ensure!(
        dir.ends_with(PLACE_IN_REPOSITORY),
        "this command was built from {}, which does not have the library: {fix}",
        dir.display()
    );
    let checkout = files::parent(files::parent(dir));
    ensure!(
        checkout.join("Cargo.toml").is_file(),
        "this command was built from {}, which is gone: {fix}",
        checkout.display()
    );
    Ok(Origin::Checkout(checkout.to_owned()))
}

/// Looks this command up in `.crates.toml`, where `cargo install` lists what it has installed.
fn installed_from_git() -> Option<InlineTable> {
    let program = std::env::current_exe().ok()?;
    let list = Document::open(&program.parent()?.with_file_name(".crates.toml")).ok()?;
    let mut installed = list.get("", "v1")?.as_table_like()?.iter();
    installed.find_map(|(id, _)| parse_git_id(id))
}

/// Parses `NAME VERSION (git+URL?branch=main#COMMIT)`. Returns `None` for any other package.
fn parse_git_id(id: &str) -> Option<InlineTable> {
    let prefix = format!("{} {VERSION} (git+", env!("CARGO_PKG_NAME"));
    let (source, _commit) = id.strip_prefix(&prefix)?.rsplit_once('#')?;
    let (url, query) = source.split_once('?').unwrap_or((source, ""));
    let mut keys = InlineTable::from_iter([("git", url)]);
    keys.extend(form_urlencoded::parse(query.as_bytes()).into_owned());
    Some(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_install_gives_its_source_or_asks_for_one() {
        let root = tempfile::tempdir().unwrap();
        let origin = |dir: &str| from_package_dir(&root.path().join(dir));
        let error = |dir| origin(dir).err().unwrap().to_string();

        assert!(error(PLACE_IN_REPOSITORY).contains("which is gone"));
        std::fs::write(root.path().join("Cargo.toml"), "").unwrap();
        let checkout = origin(PLACE_IN_REPOSITORY);
        assert!(matches!(checkout, Ok(Origin::Checkout(dir)) if dir == root.path()));

        let registry = origin("registry/src/index.crates.io-1949cf8c/cargo-cuda-link-0.1.0");
        assert!(matches!(registry, Ok(Origin::Registry)));
        assert!(error("git/checkouts/a-1/2/crates/cargo-cuda-link").contains("pass --git URL"));
        // An unpacked package is not part of whatever lies two folders above it.
        assert!(error("vendor/cargo-cuda-link-0.1.0").contains("--path DIR or --git URL"));
    }

    #[test]
    fn only_this_package_s_git_source_counts() {
        let parse =
            |name: &str, source: &str| parse_git_id(&format!("{name} {VERSION} ({source})"));
        let keys = parse("cargo-cuda-link", "git+file:///a?tag=v%2F1#0123").unwrap();
        assert_eq!(keys.to_string(), r#"{ git = "file:///a", tag = "v/1" }"#);
        assert!(parse("other", "git+file:///a#0123").is_none());
        assert!(parse("cargo-cuda-link", "path+file:///a").is_none());
    }
}
