//! Sets a Python extension up so that its wheel uses the torch of the environment that it is installed in.

use anyhow::Result;
use cuda_link_core::base::{Code, Finding, files, text};
use cuda_link_core::check::wheel::{TWO_COPIES, TorchRequirement};
use cuda_link_core::discover::Libtorch;
use cuda_link_core::package::Rpath;
use cuda_link_core::package::pyproject::{self, Audit, ExtensionProject};
use semver::Version;

use super::edit::Document;
use super::state::{Outcome, State};
use crate::wheel_metadata::Metadata;

pub(super) fn set_up(state: &mut State<'_>, torch: &Version) -> Result<()> {
    if !state.package.has_cdylib
        || state
            .package
            .choices
            .rpath
            .is_some_and(|rpath| rpath != Rpath::Wheel)
    {
        return Ok(());
    }
    // A build passes over a file that it cannot read. Here that would leave the wheel unprepared.
    for dir in pyproject::project_folders(&state.project.dir) {
        Document::open(&dir.join("pyproject.toml"))?;
    }
    let Some(project) = pyproject::find(&state.project.dir) else {
        return Ok(());
    };
    let State {
        manifest,
        outcome,
        package,
        ..
    } = state;
    if package.choices.rpath.is_none() {
        outcome.changes.push(manifest.insert(
            "package.metadata.cuda-link",
            "rpath",
            "wheel".into(),
        )?);
    }
    let (file, requirement) = (project.path.display(), format!("torch=={torch}"));
    let to_require = format!(
        "The wheel works only with {requirement}. List that among its requirements in {file}."
    );
    if !project.path.ends_with("pyproject.toml") {
        let is_named =
            files::read_text(&project.path).is_ok_and(|code| code.contains(&requirement));
        outcome.advice.extend((!is_named).then_some(to_require));
        return Ok(());
    }
    let document = state.pyproject.insert(Document::open(&project.path)?);
    skip_audit(&project, document, outcome)?;
    match project.dependencies.as_deref().map(TorchRequirement::among) {
        Some(TorchRequirement::Absent) => {
            outcome
                .changes
                .push(document.push("project", "dependencies", &requirement)?)
        }
        Some(TorchRequirement::Exact(_)) => {}
        Some(TorchRequirement::Loose(_)) | None => outcome.advice.push(to_require),
    }
    Ok(())
}

/// uv resolves a project for every Python that it admits, and fails if torch lacks one.
pub(super) fn check_python(state: &mut State<'_>, libtorch: &Libtorch) -> Result<()> {
    let Some(project) =
        pyproject::find(&state.project.dir).filter(|own| own.path.ends_with("pyproject.toml"))
    else {
        return Ok(());
    };
    let document = Document::open(&project.path)?;
    let admitted = document
        .get("project", "requires-python")
        .and_then(|own| oldest_python(own.as_str()?));
    let records = files::matching(
        files::parent(&files::real(&libtorch.root)),
        "torch-*.dist-info",
    );
    let needed = records
        .iter()
        .find_map(|record| oldest_python(Metadata::installed(record).field("Requires-Python")?));
    if let Some((admitted, needed)) = admitted
        .zip(needed)
        .filter(|(admitted, needed)| admitted < needed)
    {
        let (file, admitted, needed) = (
            project.path.display(),
            text::release(&admitted),
            text::release(&needed),
        );
        state.outcome.advice.push(format!(
            "{file} admits Python {admitted}, which this torch does not. Set `requires-python = \">={needed}\"`."
        ));
    }
    Ok(())
}

fn oldest_python(specifier: &str) -> Option<Version> {
    specifier
        .split(',')
        .find_map(|clause| text::version(clause.trim().strip_prefix(">=")?.trim()))
}

fn skip_audit(
    project: &ExtensionProject,
    document: &mut Document,
    outcome: &mut Outcome,
) -> Result<()> {
    if project.audit == Audit::Ignores {
        return Ok(());
    }
    let own_mode = document
        .get("tool.maturin", "auditwheel")
        .map(|_| "auditwheel");
    // Without its audit maturin would give the wheel that tag unchecked, or refuse to.
    let Some(key) = own_mode.or(project.compatibility.as_ref().map(|_| "compatibility")) else {
        outcome
            .changes
            .push(document.insert("tool.maturin", "auditwheel", "skip".into())?);
        return Ok(());
    };
    let what = format!(
        "`{key}` in {} makes maturin want a copy of libtorch in the wheel",
        project.path.display()
    );
    let fix = "remove that line, and run this again. `auditwheel repair --exclude` then gives the wheel its manylinux tag";
    outcome.faults.push(
        Finding::fault(Code::VendoredLibtorch, what)
            .why(TWO_COPIES)
            .fix(fix),
    );
    Ok(())
}
