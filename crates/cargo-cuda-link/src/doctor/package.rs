//! Judges one package by what its build scripts did, and by the programs that were built.

use std::path::PathBuf;

use cuda_link_core::base::{Code, Finding, Result, files};
use cuda_link_core::discover::Source;
use cuda_link_core::discover::torch::layout::{self, Location};
use cuda_link_core::link::torch_sys;
use cuda_link_core::package::{Rpath, TorchSys};

use super::examination::Examination;
use super::member::{Member, Service};
use super::needs::Needs;
use super::program::{self, Origin};
use super::set_up::{self, Kernels};
use super::{build_script, dependencies, device_code, stale_kernels};
use crate::built::{Call, ScriptRun};

/// `is_alone` says that the workspace's other packages, which may link this one, are not examined.
pub(super) fn examine(
    member: &Member<'_>,
    exam: &mut Examination<'_>,
    programs: &[PathBuf],
    is_alone: bool,
) -> Result<Needs> {
    let package = &member.request.package;
    let tch = package
        .tch_version
        .as_ref()
        .filter(|_| package.torch_sys.may_be_linked());
    let tch = tch
        .map(|version| format!(", with tch {version}"))
        .unwrap_or_default();
    exam.fact(
        "package",
        format!(
            "{} for {}{tch}",
            member.name(),
            member.context.machine.target.triple
        ),
    );
    let mut needs = set_up::of_package(exam, &member.request, kernels(member))?;
    exam.report_all(dependencies::check(member.project));
    for run in member.runs() {
        if exam.is_first_check(&run.out_dir) {
            exam.report_all(stale_libtorch(member, run));
            exam.report_all(stale_kernels::check(run, member));
        }
    }
    fallbacks(member, exam);

    let faults_before = exam.fault_count();
    for path in programs {
        let origin = Origin {
            folders: folders_left_to_user(member),
            ..member.origin_of(path)
        };
        let outcome = program::examine(exam, path, &origin);
        exam.keep_fault(outcome)
            .into_iter()
            .for_each(|own| needs.add(own));
    }
    // A program shows its cubins only as data, so those are taken from the record.
    let is_unseen =
        |call: &&Call| programs.is_empty() || call.text("kernels.output") == Some("cubin");
    member
        .calls()
        .filter(is_unseen)
        .for_each(|call| device_code::add_recorded(&mut needs, call));

    if package.has_program || is_alone {
        exam.report_all(build_script::check(
            member,
            programs.is_empty() || exam.fault_count() > faults_before,
        ));
    }
    say_what_is_unbuilt(member, exam, programs);
    if member.runs_below.iter().any(|run| run.output.is_none()) {
        exam.unchecked(
            format!("the last build of a dependency of {} failed", member.name()),
            "build it to see why",
        );
    }
    if !member.is_locked && package.torch_sys == TorchSys::Absent {
        let what = format!(
            "Cargo.lock lacks dependencies of {}, so a tch below them would not be seen",
            member.name()
        );
        exam.unchecked(what, "run `cargo update --workspace`");
    }
    Ok(needs)
}

fn kernels(member: &Member<'_>) -> Kernels {
    let Some(run) = &member.run else {
        return Kernels::default();
    };
    let compiling = || {
        run.calls
            .iter()
            .filter(|call| call.is("compile") || call.is("cc-build"))
    };
    let has_failed = |call: &Call| run.output.is_none() && call.text("error").is_some();
    Kernels {
        compiles: compiling().any(|call| call.text("toolkit.nvcc").is_some() || has_failed(call)),
        uses_libtorch: compiling().any(|call| call.text("libtorch.root").is_some()),
    }
}

/// Where the libraries are for a program that was built to be shipped without its way to them.
fn folders_left_to_user(member: &Member<'_>) -> Vec<PathBuf> {
    let is_shipped = |call: &&Call| {
        matches!(
            call.rpath(),
            Some(Rpath::Origin | Rpath::None | Rpath::Wheel)
        )
    };
    let libraries = member
        .calls()
        .filter(is_shipped)
        .flat_map(|call| call.list("libraries"));
    files::unique(
        libraries
            .map(|path| files::parent(path.as_ref()).to_owned())
            .collect(),
    )
}

/// What the script would find at its next run, or else what cargo would not rerun it for.
fn stale_libtorch(member: &Member<'_>, run: &ScriptRun) -> Option<Finding> {
    let package = &member.request.package;
    let selected = member
        .request
        .libtorch(member.context)
        .ok()
        .flatten()
        .filter(|_| package.links_torch_sys());
    let stale = selected
        .and_then(|libtorch| torch_sys::check(member.context, package, &libtorch, &run.out_dir));
    let replaced = run
        .calls
        .iter()
        .find_map(|call| replaced_libtorch(member, run, call));
    replaced.or(stale.map(|fault| fault.fix(member.clean_command(&run.out_dir))))
}

/// Another libtorch at the same path, which cargo may not see: unpacking keeps the files' old times.
fn replaced_libtorch(member: &Member<'_>, run: &ScriptRun, call: &Call) -> Option<Finding> {
    let location = Location::new(call.text("libtorch.root")?.as_ref(), Source::Variable);
    let now = layout::read(
        &member.context.machine.target,
        &member.context.journal,
        location,
    )
    .ok()?;
    let (backend, version) = (
        call.text("libtorch.backend")?,
        call.version("libtorch.version"),
    );
    let is_same = backend == now.backend.to_string() && version == now.version;
    let version = version
        .map(|version| format!(" {version}"))
        .unwrap_or_default();
    (!is_same && call.flag("libtorch.static") != Some(true)).then(|| {
        Finding::fault(
            Code::TorchSysStale,
            format!("{} was built against another libtorch", member.name()),
        )
        .why(format!(
            "that was the {backend} build{version}, and now there is {}",
            now.summary()
        ))
        .fix(member.clean_command(&run.out_dir))
    })
}

/// Calls whose error the script has caught, and gone on without.
fn fallbacks(member: &Member<'_>, exam: &mut Examination<'_>) {
    for call in member
        .runs()
        .filter(|run| run.output.is_some())
        .flat_map(|run| &run.calls)
    {
        if let Some(code) = call
            .text("error")
            .filter(|_| call.is("compile") || call.is("configure"))
        {
            let lost = if call.is("compile") {
                "its kernels"
            } else {
                "its libraries"
            };
            let what = format!(
                "a build script of {} went on without {lost}, after the error {code}",
                member.name()
            );
            let finding = Finding::new(exam.in_doubt(), Code::BuildScript, what);
            exam.report(finding.fix("build with CUDA_LINK_DEBUG=1 to see what it sought"));
        }
    }
}

fn say_what_is_unbuilt(member: &Member<'_>, exam: &mut Examination<'_>, programs: &[PathBuf]) {
    let (name, has_script) = (member.name(), member.project.build_script().is_some());
    let what = match &member.run {
        Some(run) if run.output.is_none() => {
            let code = run.calls.last().and_then(|call| call.text("error"));
            if exam
                .so_far
                .findings
                .iter()
                .any(|finding| finding.is_fault() && Some(finding.code.name()) == code)
            {
                return;
            }
            let code = code
                .map(|code| format!(" with the error {code}"))
                .unwrap_or_default();
            format!("the last build of {name} failed{code}, so what it would make was not checked")
        }
        None if has_script || member.service == Service::Unknown => {
            format!(
                "{name} has not been built as it now is, so its link and its kernels were not checked"
            )
        }
        _ if programs.is_empty() && member.request.package.has_program => {
            format!("no program of {name} has been built, so none was checked")
        }
        _ => return,
    };
    exam.unchecked(what, "build it, and run doctor again");
}
