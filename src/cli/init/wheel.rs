//! Sets a Python extension up so that its wheel uses the torch of the environment that it is installed in.

use anyhow::Result;
use semver::Version;

use super::edit::Document;
use super::state::State;
use crate::base::files;
use crate::check::wheel::{TWO_COPIES, TorchRequirement};
use crate::package::pyproject::{self, Builder};

pub(super) fn set_up(state: &mut State<'_>, torch: &Version) -> Result<()> {
    let Some(project) = pyproject::find(&state.project.dir).filter(|_| state.package.has_cdylib) else { return Ok(()) };
    let State { manifest, outcome, package, .. } = state;
    if package.choices.rpath.is_none() {
        outcome.changes.push(manifest.insert("package.metadata.cuda-link", "rpath", "wheel".into())?);
    }
    let (file, requirement) = (project.path.display(), format!("torch=={torch}"));
    let to_require = format!("The wheel works only with {requirement}. List that among its requirements in {file}.");
    if !project.path.ends_with("pyproject.toml") {
        let is_named = files::read_text(&project.path).is_ok_and(|code| code.contains(&requirement));
        outcome.advice.extend((!is_named).then_some(to_require));
        return Ok(());
    }
    let document = state.pyproject.insert(Document::open(&project.path)?);
    if project.builder == (Builder::Maturin { copies_libraries: true }) {
        match document.get("tool.maturin", "auditwheel") {
            None => outcome.changes.push(document.insert("tool.maturin", "auditwheel", "skip".into())?),
            Some(_) => outcome.advice.push(format!(
                "Set `auditwheel = \"skip\"` in {file}, or the wheel gets a copy of libtorch.\n{TWO_COPIES}."
            )),
        }
    }
    match project.dependencies.as_deref().map(TorchRequirement::among) {
        Some(TorchRequirement::Absent) => {
            outcome.changes.push(document.push("project", "dependencies", &requirement)?)
        }
        Some(TorchRequirement::Exact(_)) => {}
        Some(TorchRequirement::Loose(_)) | None => outcome.advice.push(to_require),
    }
    Ok(())
}
