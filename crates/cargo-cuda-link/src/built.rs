//! Reads what a build script left behind: its output to cargo, and `OUT_DIR/cuda-link/record.toml`.
//!
//! The library adds a `[[call]]` table to that record for each call that the script makes.
//! docs/design/architecture.md lists the keys.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cuda_link_core::base::{files, text};
use cuda_link_core::package::{Choices, Rpath, cargo_layout, parse_rpath};
use semver::Version;
use toml_edit::{DocumentMut, Item, Table, Value};

const RECORD_VERSION: i64 = 1;

/// One `[[call]]` of a record. Its methods take a key such as `error` or `libtorch.root`.
pub(crate) struct Call(Table);

impl Call {
    fn get(&self, key: &str) -> Option<&Item> {
        match key.split_once('.') {
            Some((table, key)) => self.0.get(table)?.get(key),
            None => self.0.get(key),
        }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.as_bool()
    }

    pub fn version(&self, key: &str) -> Option<Version> {
        text::version(self.text(key)?)
    }

    pub fn list(&self, key: &str) -> Vec<&str> {
        let items = self.get(key).and_then(Item::as_array).into_iter().flatten();
        items.filter_map(Value::as_str).collect()
    }

    /// Returns whether this was a call of `name`, such as `configure` or `compile`.
    pub fn is(&self, name: &str) -> bool {
        self.text("call") == Some(name)
    }

    pub fn uses_libtorch(&self) -> bool {
        self.text("libtorch.root").is_some()
    }

    /// Returns how the program was meant to find its libraries.
    pub fn rpath(&self) -> Option<Rpath> {
        match self.text("deployment.place")? {
            "bundle" => Some(Rpath::Origin),
            "system" => Some(Rpath::None),
            other => parse_rpath(other),
        }
    }

    fn script_choices(&self) -> Choices {
        let list = |key| self.list(key).into_iter();
        Choices {
            libtorch: self.flag("stated.libtorch"),
            gpu: self.flag("stated.gpu"),
            require_gpu: self.flag("stated.require-gpu"),
            keep: list("stated.keep").map(PathBuf::from).collect(),
            cuda_libs: list("stated.cuda-libs").map(String::from).collect(),
            rpath: self.rpath(),
            ..Choices::default()
        }
    }
}

/// The last run of a build script in one `OUT_DIR`.
pub(crate) struct ScriptRun {
    pub package: String,
    pub out_dir: PathBuf,
    pub started: SystemTime,
    /// What the script printed for cargo, or `None` if the script failed.
    pub output: Option<String>,
    pub calls: Vec<Call>,
}

impl ScriptRun {
    /// Returns `None` if no script has run in `out_dir`.
    pub fn read(package: &str, out_dir: &Path) -> Option<ScriptRun> {
        let started = cargo_layout::script_start(out_dir)?;
        // A file that is older than the run was left by an earlier run.
        let read_if_fresh = |path: PathBuf| {
            if files::modified(&path)? < started {
                return None;
            }
            files::read_text(&path).ok()
        };
        let record = read_if_fresh(out_dir.join("cuda-link/record.toml")).unwrap_or_default();
        Some(ScriptRun {
            package: package.to_owned(),
            out_dir: out_dir.to_owned(),
            started,
            output: cargo_layout::script_output(out_dir).and_then(read_if_fresh),
            calls: parse_record(&record).unwrap_or_default(),
        })
    }

    pub fn has_failed(&self) -> bool {
        self.output.is_none()
    }

    /// Returns the calls that did not fail.
    pub fn successes(&self) -> impl Iterator<Item = &Call> {
        self.calls
            .iter()
            .filter(|call| call.text("error").is_none())
    }

    /// Returns the choices in the script's code. Those in Cargo.toml may have changed since.
    pub fn script_choices(&self) -> Choices {
        self.successes()
            .filter(|call| call.is("configure"))
            .map(Call::script_choices)
            .reduce(|all, next| all.or(&next))
            .unwrap_or_default()
    }

    pub fn has_printed(&self, text: &str) -> bool {
        matches!(&self.output, Some(output) if output.contains(text))
    }

    /// Returns whether the script set up the link, with `configure()` or `Kernels::torch`.
    pub fn has_configured(&self) -> bool {
        self.successes()
            .any(|call| call.is("configure") || (call.is("compile") && call.uses_libtorch()))
    }

    /// Returns whether the script linked libraries by their full paths, which dependents inherit.
    pub fn has_pinned(&self) -> bool {
        self.successes()
            .any(|call| call.flag("deployment.pinned") == Some(true))
    }

    /// Returns whether, on macOS, the script overrode the full paths that its dependencies linked.
    pub fn has_undone_pins(&self) -> bool {
        self.successes()
            .any(|call| call.flag("deployment.undoes-pins") == Some(true))
    }

    /// Returns whether the script ran under `CUDA_LINK_SKIP` or `DOCS_RS`.
    pub fn was_skipped(&self) -> bool {
        let mut calls = self.calls.iter();
        calls.any(|call| call.flag("skipped") == Some(true))
    }
}

/// Returns `None` if the record is malformed or has an unknown version.
fn parse_record(text: &str) -> Option<Vec<Call>> {
    let record: DocumentMut = text.parse().ok()?;
    if record.get("version")?.as_integer()? != RECORD_VERSION {
        return None;
    }
    let calls = record.get("call")?.as_array_of_tables()?;
    Some(calls.iter().cloned().map(Call).collect())
}

/// Returns whether some call linked libtorch, and all such calls chose to omit the GPU backend.
pub(crate) fn all_omit_gpu_backend<'a>(runs: impl Iterator<Item = &'a ScriptRun>) -> bool {
    let choices: Vec<bool> = runs
        .flat_map(ScriptRun::successes)
        .filter(|call| call.uses_libtorch())
        .filter_map(|call| call.flag("choices.gpu"))
        .collect();
    !choices.is_empty() && !choices.contains(&true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_record_of_the_known_version_is_read() {
        let call = "[[call]]\ncall = 'configure'\nlibtorch.root = '/torch'";
        let calls = parse_record(&format!("version = 1\n{call}")).unwrap();
        assert!(calls[0].is("configure") && calls[0].uses_libtorch());
        assert!(parse_record(&format!("version = 2\n{call}")).is_none());
    }
}
