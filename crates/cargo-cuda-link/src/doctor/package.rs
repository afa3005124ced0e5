//! Examines one package: its set-up, what its build scripts recorded, and its built programs.

use std::path::PathBuf;

use cuda_link_core::base::{Code, Finding, Result, files};
use cuda_link_core::package::{Rpath, TorchSys};

use super::examination::Examination;
use super::member::{LinkSetUp, Member};
use super::requirements::Requirements;
use super::set_up::{self, Kernels};
use super::{build_script, dependencies, program, stale_kernels, stale_libtorch};

/// `is_alone` means that no other package, which might link this one, is being examined.
pub(super) fn examine(
    exam: &mut Examination<'_>,
    member: &Member<'_>,
    programs: &[PathBuf],
    is_alone: bool,
) -> Result<Requirements> {
    exam.fact("package", summary(member));
    let mut requirements = set_up::check_package(exam, &member.request, kernels(member))?;
    exam.report_all(dependencies::check(member.project));
    for run in member.runs() {
        if exam.is_first_check(&run.out_dir) {
            exam.report_all(stale_libtorch::check(run, member));
            exam.report_all(stale_kernels::check(run, member));
        }
    }
    report_caught_errors(exam, member);

    let faults_before = exam.fault_count();
    for path in programs {
        let mut build_info = member.build_info(path);
        build_info.shipped_dirs = shipped_dirs(member);
        match program::examine(exam, path, &build_info) {
            Ok(of_program) => requirements.merge(of_program),
            Err(fault) => exam.report(fault),
        }
    }
    for call in member.calls() {
        // An embedded cubin cannot be told from other data, so only the record shows it.
        if programs.is_empty() || call.text("kernels.output") == Some("cubin") {
            requirements.add_recorded_kernels(call);
        }
    }

    if member.request.package.has_program || is_alone {
        let may_be_broken = programs.is_empty() || exam.fault_count() > faults_before;
        exam.report_all(build_script::check(member, may_be_broken));
    }
    report_unchecked(exam, member, programs);
    Ok(requirements)
}

fn summary(member: &Member<'_>) -> String {
    let package = &member.request.package;
    let triple = &member.context.machine.target.triple;
    let mut text = format!("{} for {triple}", member.name());
    if let Some(version) = &package.tch_version
        && package.torch_sys.may_be_linked()
    {
        text += &format!(", with tch {version}");
    }
    text
}

/// Returns what the last run of the package's build script shows of its kernels.
fn kernels(member: &Member<'_>) -> Kernels {
    let mut kernels = Kernels::default();
    let Some(run) = member.run else {
        return kernels;
    };
    for call in &run.calls {
        if call.is("compile") || call.is("cc-build") {
            let stopped_script = run.has_failed() && call.text("error").is_some();
            kernels.needs_nvcc |= call.text("toolkit.nvcc").is_some() || stopped_script;
            kernels.uses_libtorch |= call.uses_libtorch();
        }
    }
    kernels
}

/// Returns the folders of the libraries that a program was linked with but has no rpath to,
/// because it was built to be shipped.
fn shipped_dirs(member: &Member<'_>) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    for call in member.calls() {
        if let Some(Rpath::Origin | Rpath::None | Rpath::Wheel) = call.rpath() {
            for library in call.list("libraries") {
                dirs.push(files::parent(library.as_ref()).to_owned());
            }
        }
    }
    files::unique(dirs)
}

/// Reports the calls that failed in a script that then went on, as `try_compile` allows.
fn report_caught_errors(exam: &mut Examination<'_>, member: &Member<'_>) {
    let successful_runs = member.runs().filter(|run| !run.has_failed());
    for call in successful_runs.flat_map(|run| &run.calls) {
        let lost = match call.text("call") {
            Some("compile") => "its kernels",
            Some("configure") => "its libraries",
            _ => continue,
        };
        if let Some(code) = call.text("error") {
            let what = format!(
                "a build script of {} went on without {lost}, after the error {code}",
                member.name()
            );
            let finding = Finding::new(exam.warning_or_fault(), Code::BuildScript, what);
            exam.report(finding.fix("build with CUDA_LINK_DEBUG=1 to see what it sought"));
        }
    }
}

/// Reports what could not be checked for lack of a build or of an up-to-date Cargo.lock.
fn report_unchecked(exam: &mut Examination<'_>, member: &Member<'_>, programs: &[PathBuf]) {
    let name = member.name();
    if let Some(what) = describe_missing_build(exam, member, programs) {
        exam.unchecked(what, "build it, and run doctor again");
    }
    if member.dependency_runs.iter().any(|run| run.has_failed()) {
        let what = format!("the last build of a dependency of {name} failed");
        exam.unchecked(what, "build it to see why");
    }
    if !member.is_locked() && member.request.package.torch_sys == TorchSys::Absent {
        let what = format!(
            "Cargo.lock lacks dependencies of {name}, so a tch below them would not be seen"
        );
        exam.unchecked(what, "run `cargo update --workspace`");
    }
}

/// Returns `None` if the package is built, or its build failed with a fault that is in the report.
fn describe_missing_build(
    exam: &Examination<'_>,
    member: &Member<'_>,
    programs: &[PathBuf],
) -> Option<String> {
    let name = member.name();
    let has_script = member.project.build_script().is_some();
    match member.run {
        Some(run) if run.has_failed() => {
            let mut what = format!("the last build of {name} failed");
            if let Some(code) = run.calls.last().and_then(|call| call.text("error")) {
                if exam.has_reported(|finding| finding.is_fault() && finding.code.name() == code) {
                    return None;
                }
                what += &format!(" with the error {code}");
            }
            Some(what + ", so what it would make was not checked")
        }
        None if has_script || member.link_set_up == LinkSetUp::Unknown => Some(format!(
            "{name} has not been built as it now is, so its link and its kernels were not checked"
        )),
        _ if programs.is_empty() && member.request.package.has_program => Some(format!(
            "no program of {name} has been built, so none was checked"
        )),
        _ => None,
    }
}
