//! What is missing or damaged: the package that should have had it, and the command that mends it.

use std::path::Path;

use cuda_link_core::base::{Code, Finding, Os, Severity, files, text};
use cuda_link_core::binary::{self, short_name};
use cuda_link_core::check;
use cuda_link_core::check::symbols::{self, Lack};
use cuda_link_core::discover::python;
use cuda_link_core::loader::{Closure, Missing, Provider, Route, System};

use super::examination::Examination;
use crate::owner::{Owner, Owners};
use crate::wheel_metadata::Metadata;

/// Any two C++ names start with `_ZN`, and much of CUDA with `cu`.
const LEAST_LIKENESS: usize = 5;

/// Reports the absent and damaged libraries, with the command that brings each back. `advice` is for one that no
/// package should have had.
pub(super) fn check_files(
    exam: &mut Examination<'_>,
    closure: &Closure,
    system: &System,
    severity: Severity,
    advice: &dyn Fn(&Missing) -> String,
) {
    for (path, error) in &closure.damaged {
        let fault = Finding::unreadable(path, error);
        let fix = exam
            .owners
            .of(path)
            .map_or(fault.fix.clone(), |owner| reinstall(&owner));
        exam.report(fault.fix(fix));
    }
    let mut fix = |missing: &Missing| {
        let user = &closure.loaded[missing.needed_by].binary.path;
        let from_package = if missing.name.contains("torch") {
            None
        } else {
            bring_back(&mut exam.owners, user, &missing.name)
        };
        from_package.unwrap_or_else(|| advice(missing))
    };
    let findings = check::closure::all_present(closure, system, severity, &mut fix);
    exam.report_all(findings);
}

/// For a library that the wheel of `user` needs.
fn bring_back(owners: &mut Owners<'_>, user: &Path, library: &str) -> Option<String> {
    let user = owners
        .of(user)
        .filter(|_| Provider::by_name(Os::Linux, library) == Provider::Install)?;
    let (Owner::Wheel(info), (name, version)) = (&user, user.identity()) else {
        return None;
    };
    if let Some(incomplete) = owners.wheel_that_lists(files::parent(info), library) {
        return Some(reinstall(&incomplete));
    }
    let requirement = text::shell_quote(&format!("{name}=={}", version?));
    Some(format!(
        "run `{} {requirement}`, which installs what that package requires",
        pip_install(info)
    ))
}

pub(super) fn reinstall(owner: &Owner) -> String {
    let (name, version) = owner.identity();
    let exact = text::shell_quote(&format!("{name}=={}", version.unwrap_or_default()));
    let command = match owner {
        Owner::Wheel(info) => format!("{} --force-reinstall --no-deps {exact}", pip_install(info)),
        Owner::Conda(record) => format!(
            "conda install --force-reinstall -p {} {exact}",
            conda_prefix(record)
        ),
        Owner::Debian(name) => format!("apt-get install --reinstall {name}"),
    };
    format!("run `{command}`")
}

fn conda_prefix(record: &Path) -> String {
    text::shell_quote(&files::parent(files::parent(record)).to_string_lossy())
}

pub(super) fn check_symbols(exam: &mut Examination<'_>, closure: &Closure, system: &System) {
    let is_elf = system.target.os == Os::Linux;
    let mut lacks = if is_elf {
        exam.keep_fault(symbols::versions(closure))
            .unwrap_or_default()
    } else {
        Vec::new()
    };
    // In ELF a name may be in any library, so with one of them absent nothing can be said.
    if is_elf && !system.visible {
        exam.unchecked(
            "symbols were not checked: the target's own libraries are not here",
            "pass --sysroot",
        );
    } else if !is_elf || (closure.missing.is_empty() && closure.damaged.is_empty()) {
        lacks.extend(
            exam.keep_fault(symbols::imports(closure, |_| true))
                .unwrap_or_default(),
        );
    }
    let mut told = Vec::new();
    for mut lack in lacks {
        let is_inferred = lack.provider.is_none();
        lack.provider = lack.provider.or_else(|| likeliest_provider(closure, &lack));
        if lack.provider.is_none() || !told.contains(&lack.provider) {
            told.push(lack.provider);
            let finding = explain(closure, system, &lack, is_inferred, &mut exam.owners);
            exam.report(finding);
        }
    }
}

/// Of the libraries that the user names, the one that has a name most like the missing one.
fn likeliest_provider(closure: &Closure, lack: &Lack) -> Option<usize> {
    let wanted = lack.names.first()?.as_bytes();
    let named = closure.loaded[lack.user]
        .binary
        .needed
        .iter()
        .filter_map(|name| closure.position(name));
    let likeness = |index: usize| {
        let (library, mut best) = (&closure.loaded[index], 0);
        let mut compare = |name: &[u8]| {
            best = best.max(name.iter().zip(wanted).take_while(|(a, b)| a == b).count())
        };
        binary::visit_exports(&library.binary, &mut compare).ok()?;
        // `ncclCommGrow` is libnccl's, however little else that has.
        let is_namesake = wanted
            .to_ascii_lowercase()
            .starts_with(short_name(&library.name).as_bytes());
        let is_namesake = is_namesake && library.provider != Provider::Os;
        (best >= LEAST_LIKENESS || is_namesake).then_some((best, index))
    };
    named.filter_map(likeness).max().map(|(_, index)| index)
}

fn explain(
    closure: &Closure,
    system: &System,
    lack: &Lack,
    is_inferred: bool,
    owners: &mut Owners<'_>,
) -> Finding {
    let mut finding = lack.finding(closure, Severity::Fault);
    let provider = lack
        .provider
        .filter(|_| finding.code == Code::MissingSymbol)
        .map(|index| &closure.loaded[index]);
    let Some(provider) = provider else {
        return finding;
    };
    if is_inferred {
        finding.why += ", to judge by the names that its libraries do have";
    }
    let owner = owners.of(&provider.binary.path);
    if let Some((name, version)) = owner.as_ref().map(Owner::identity) {
        let version = version
            .map(|version| format!(" {version}"))
            .unwrap_or_default();
        finding.why += &format!("\nthat file came with the package {name}{version}");
    }
    let user = owners.of(&closure.loaded[lack.user].binary.path);
    let is_libtorch = ["torch", "c10"]
        .iter()
        .any(|start| short_name(&provider.name).starts_with(start));
    let fix = match (&owner, &user) {
        (Some(Owner::Wheel(own)), Some(user @ Owner::Wheel(info)))
            if files::parent(own) == files::parent(info) =>
        {
            reinstall_wheel(own, info, user)
        }
        _ if lack.user == 0
            && is_libtorch
            && provider.route != Route::Variable
            && user.is_none() =>
        {
            "run `cargo clean -p torch-sys`, and build it again against this libtorch".to_owned()
        }
        _ if provider.route == Route::Variable => {
            format!(
                "take {} off {}",
                provider.folder().display(),
                system.target.library_path_variable()
            )
        }
        (Some(owner), _) => format!("run `{}`, or {}", upgrade(owner), finding.fix),
        (None, _) => return finding,
    };
    finding.fix(fix)
}

fn pip_install(info: &Path) -> String {
    let site = files::parent(info);
    let Some(prefix) = python::prefix_of(site) else {
        return "pip install".to_owned();
    };
    let python = prefix.join(if prefix.join("Scripts").is_dir() {
        "Scripts/python"
    } else {
        "bin/python"
    });
    let python = text::shell_quote(&python.to_string_lossy());
    if site.join("pip").is_dir() {
        format!("{python} -m pip install")
    } else {
        format!("uv pip install -p {python}")
    }
}

/// The version that the user's package asks for, where it names one. Else pip works it out from the user's package.
fn reinstall_wheel(provider: &Path, user_info: &Path, user: &Owner) -> String {
    // NVIDIA's wheels for each CUDA have the same files, and names that differ only in `-cu13`.
    let family = |name: &str| {
        name.trim_end_matches(char::is_numeric)
            .trim_end_matches("-cu")
            .replace('_', "-")
    };
    let wanted = family(&Owner::Wheel(provider.to_owned()).identity().0);
    let metadata = Metadata::installed(user_info);
    let listed = metadata
        .requirements()
        .filter_map(|own| own.split(';').next());
    let mut listed = listed.map(|requirement| requirement.replace([' ', '(', ')'], ""));
    let requirement = listed.find(|own| {
        own.split(['=', '<', '>', '~', '[']).next().map(family) == Some(wanted.clone())
    });
    let (name, version) = user.identity();
    let (flags, requirement) = match requirement {
        Some(requirement) => ("--force-reinstall --no-deps", requirement),
        None => (
            "--force-reinstall",
            format!("{name}=={}", version.unwrap_or_default()),
        ),
    };
    format!(
        "run `{} {flags} {}`",
        pip_install(provider),
        text::shell_quote(&requirement)
    )
}

fn upgrade(owner: &Owner) -> String {
    let name = text::shell_quote(&owner.identity().0);
    match owner {
        Owner::Wheel(info) => format!("{} --upgrade {name}", pip_install(info)),
        Owner::Conda(record) => format!("conda update -p {} {name}", conda_prefix(record)),
        Owner::Debian(_) => format!("apt-get install --only-upgrade {name}"),
    }
}
