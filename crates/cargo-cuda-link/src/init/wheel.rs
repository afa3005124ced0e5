//! Sets up a Python extension so that its wheel uses the torch that is installed beside it.

use anyhow::Result;
use cuda_link_core::base::{Code, Finding, files, text};
use cuda_link_core::check::wheel::{TWO_COPIES, TorchRequirement};
use cuda_link_core::discover::Libtorch;
use cuda_link_core::package::Rpath;
use cuda_link_core::package::pyproject::{self, Audit, ExtensionProject};
use semver::Version;

use super::document::Document;
use super::state::State;
use crate::wheel_metadata::Metadata;

const CHECK_MODULE: &str = "_check_torch";
const CHECK_CODE: &str = include_str!("check_torch.py");
/// From this release on, maturin can give a wheel its manylinux tag and copy no library.
const FIRST_MATURIN_THAT_WARNS: Version = Version::new(1, 13, 1);

/// Sets `rpath = "wheel"`, keeps maturin from copying libtorch, and requires this version of torch.
/// Does nothing unless the package is a Python extension.
pub(super) fn set_up(state: &mut State<'_>, torch: &Version) -> Result<()> {
    let rpath = state.package.choices.rpath;
    if !state.package.has_cdylib || rpath.is_some_and(|rpath| rpath != Rpath::Wheel) {
        return Ok(());
    }
    // `pyproject::find` skips a malformed file, which would silently leave the wheel unprepared.
    for dir in pyproject::project_folders(&state.project.dir) {
        Document::open(&dir.join("pyproject.toml"))?;
    }
    let Some(project) = pyproject::find(&state.project.dir) else {
        return Ok(());
    };
    if rpath.is_none() {
        let table = "package.metadata.cuda-link";
        let change = state.manifest.insert(table, "rpath", "wheel".into())?;
        state.report_change(change);
    }

    let requirement = format!("torch=={torch}");
    let advice = format!(
        "The wheel works only with {requirement}. List that among its requirements in {}.",
        project.path.display()
    );
    // A setup.py is code, so it is only searched and never edited.
    if !project.path.ends_with("pyproject.toml") {
        if !files::read_text(&project.path).is_ok_and(|code| code.contains(&requirement)) {
            state.advise(advice);
        }
        return Ok(());
    }
    let mut document = Document::open(&project.path)?;
    restrain_audit(state, &project, &mut document)?;
    match project.dependencies.as_deref().map(TorchRequirement::among) {
        Some(TorchRequirement::Absent) => {
            state.report_change(document.prepend("project", "dependencies", &requirement)?);
        }
        Some(TorchRequirement::Exact(_)) => {}
        Some(TorchRequirement::Loose(_)) | None => state.advise(advice),
    }
    if let Some(name) = document
        .get("project", "name")
        .and_then(|name| name.as_str())
    {
        add_version_check(state, &project, name)?;
    }
    state.pyproject = Some(document);
    Ok(())
}

/// Has the Python package check torch's version first. With another torch, the extension would fail
/// on an undefined C++ symbol, or worse.
fn add_version_check(
    state: &mut State<'_>,
    project: &ExtensionProject,
    distribution: &str,
) -> Result<()> {
    let Some((folder, depth)) = project.source_folders.first() else {
        return Ok(());
    };
    let package = folder.ancestors().nth(depth - 1).unwrap_or(folder);
    let (init, module) = (
        package.join("__init__.py"),
        package.join(format!("{CHECK_MODULE}.py")),
    );
    if !init.is_file() || module.exists() {
        return Ok(());
    }
    let code = std::fs::read_to_string(&init)?;
    let import = format!("from . import {CHECK_MODULE}");
    state.write_later(
        module,
        format!("{CHECK_CODE}\n\n_check({distribution:?})\n"),
    );
    // A docstring, a licence or an import from `__future__` has to stay first.
    if code.is_empty() || code.starts_with("from .") {
        let line_end = if code.contains("\r\n") { "\r\n" } else { "\n" };
        state.write_later(init, format!("{import}{line_end}{code}"));
    } else {
        state.advise(format!(
            "Add this line to {}, above the extension's import:\n    {import}",
            init.display()
        ));
    }
    Ok(())
}

/// Keeps maturin's audit from copying libtorch into the wheel.
fn restrain_audit(
    state: &mut State<'_>,
    project: &ExtensionProject,
    document: &mut Document,
) -> Result<()> {
    if project.audit == Audit::Ignores {
        return Ok(());
    }
    let conflicting_key = if document.get("tool.maturin", "auditwheel").is_some() {
        "auditwheel"
    } else if project.compatibility.is_some() {
        // Without its audit, maturin would either apply this platform tag unchecked or fail.
        "compatibility"
    } else {
        let requirements = document.strings("build-system", "requires");
        let mut specifiers = requirements
            .iter()
            .filter_map(|line| pyproject::specifier(line, "maturin"));
        let can_warn =
            specifiers.any(|specifier| lower_bound(&specifier) >= Some(FIRST_MATURIN_THAT_WARNS));
        let mode = if can_warn { "warn" } else { "skip" };
        state.report_change(document.insert("tool.maturin", "auditwheel", mode.into())?);
        if can_warn {
            state.advise("maturin will list libtorch among the libraries that it has not copied. That is right: do not let it repair the wheel.");
        }
        return Ok(());
    };
    let what = format!(
        "`{conflicting_key}` in {} makes maturin want a copy of libtorch in the wheel",
        project.path.display()
    );
    let fix = "remove that line, and run this again";
    let fault = Finding::fault(Code::VendoredLibtorch, what).why(TWO_COPIES);
    state.outcome.faults.push(fault.fix(fix));
    Ok(())
}

/// Advises the user if `requires-python` admits an older Python than torch does. uv resolves a
/// project for every Python that it admits, and would fail.
pub(super) fn check_python(state: &mut State<'_>, libtorch: &Libtorch) -> Result<()> {
    let project = pyproject::find(&state.project.dir);
    let Some(project) = project.filter(|project| project.path.ends_with("pyproject.toml")) else {
        return Ok(());
    };
    let document = Document::open(&project.path)?;
    if let Some(specifier) = document.get("project", "requires-python")
        && let Some(admitted) = specifier.as_str().and_then(lower_bound)
        && let Some(needed) = oldest_python_of(libtorch)
        && admitted < needed
    {
        state.advise(format!(
            "{} admits Python {}, which this torch does not. Set `requires-python = \">={}\"`.",
            project.path.display(),
            text::release(&admitted),
            text::release(&needed)
        ));
    }
    Ok(())
}

fn oldest_python_of(libtorch: &Libtorch) -> Option<Version> {
    let root = files::real(&libtorch.root);
    files::matching(files::parent(&root), "torch-*.dist-info")
        .iter()
        .find_map(|dir| lower_bound(Metadata::installed(dir).field("Requires-Python")?))
}

/// Returns the lower bound of a specifier such as `>=3.10, <4`.
fn lower_bound(specifier: &str) -> Option<Version> {
    let mut clauses = specifier.split(',');
    clauses.find_map(|clause| text::version(clause.trim().strip_prefix(">=")?.trim()))
}
