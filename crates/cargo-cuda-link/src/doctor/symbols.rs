//! Reports missing symbols and symbol versions, with the library and the package that lack them.

use std::collections::HashSet;

use cuda_link_core::base::{Code, Finding, Os, Severity, files};
use cuda_link_core::binary::{self, short_name};
use cuda_link_core::check::symbols::{self, Lack};
use cuda_link_core::loader::{Closure, Loaded, Provider, Route, System};

use super::examination::Examination;
use super::{copies, repair};
use crate::owner::{Owner, Owners};

/// A shorter common prefix means nothing: C++ names start with `_ZN`, and much of CUDA with `cu`.
const MIN_COMMON_PREFIX: usize = 5;

pub(super) fn check(exam: &mut Examination<'_>, closure: &Closure, system: &System) {
    let is_elf = system.target.os == Os::Linux;
    let mut lacks = Vec::new();
    if is_elf {
        let versions = exam.ok_or_report(symbols::versions(closure));
        lacks.extend(versions.unwrap_or_default());
    }
    // An ELF symbol may come from any library, so the check needs all of them.
    if is_elf && !system.visible {
        let what = "symbols were not checked: the target's own libraries are not here";
        exam.unchecked(what, "pass --sysroot");
    } else if !is_elf || (closure.missing.is_empty() && closure.damaged.is_empty()) {
        let imports = exam.ok_or_report(symbols::imports(closure, |_| true));
        lacks.extend(imports.unwrap_or_default());
    }

    // Report each library that lacks symbols only once.
    let mut reported = HashSet::new();
    for mut lack in lacks {
        let is_guess = lack.provider.is_none();
        if is_guess {
            lack.provider = guess_provider(closure, &lack);
        }
        if lack.provider.is_none_or(|index| reported.insert(index)) {
            let finding = explain(closure, system, &lack, is_guess, &mut exam.owners);
            exam.report(finding);
        }
    }
}

/// Guesses which library should have had the symbol: among the importer's direct dependencies, the
/// one with the export that is most like it. Returns that library's index in the closure.
fn guess_provider(closure: &Closure, lack: &Lack) -> Option<usize> {
    let symbol = lack.names.first()?;
    let needed = closure.loaded[lack.user].binary.needed.iter();
    needed
        .filter_map(|name| closure.position(name))
        .filter_map(|index| Some((similarity(&closure.loaded[index], symbol)?, index)))
        .max()
        .map(|(_, index)| index)
}

/// Returns the length of the longest prefix that `symbol` shares with one of the library's exports,
/// or `None` if nothing connects the two.
fn similarity(library: &Loaded, symbol: &str) -> Option<usize> {
    let mut longest = 0;
    let mut compare = |export: &[u8]| {
        let pairs = export.iter().zip(symbol.as_bytes());
        longest = longest.max(pairs.take_while(|(a, b)| a == b).count());
    };
    binary::visit_exports(&library.binary, &mut compare).ok()?;
    // A name such as `ncclCommGrow` belongs to libnccl, whatever else that library exports.
    let symbol = symbol.to_ascii_lowercase();
    let is_named_after_library =
        library.provider != Provider::Os && symbol.starts_with(&short_name(&library.name));
    (longest >= MIN_COMMON_PREFIX || is_named_after_library).then_some(longest)
}

/// Returns the finding for `lack`, with the provider's package and the command that repairs it.
fn explain(
    closure: &Closure,
    system: &System,
    lack: &Lack,
    is_guess: bool,
    owners: &mut Owners<'_>,
) -> Finding {
    let mut finding = lack.finding(closure, Severity::Fault);
    let provider = match lack.provider {
        Some(index) if finding.code == Code::MissingSymbol => &closure.loaded[index],
        _ => return finding,
    };
    if is_guess {
        finding.why += ", to judge by the names that its libraries do have";
    }
    let provider_package = owners.of(&provider.binary.path);
    if let Some((name, version)) = provider_package.as_ref().map(Owner::name_and_version) {
        finding.why += &format!("\nthat file came with the package {name}");
        if let Some(version) = version {
            finding.why += &format!(" {version}");
        }
    }

    let importer_package = owners.of(&closure.loaded[lack.user].binary.path);
    let is_user_program = lack.user == 0 && importer_package.is_none();
    if let Some(Owner::Wheel(provider_info)) = &provider_package
        && let Some(Owner::Wheel(importer_info)) = &importer_package
        && files::parent(provider_info) == files::parent(importer_info)
    {
        finding.fix(repair::match_wheel_versions(provider_info, importer_info))
    } else if provider.route == Route::Variable {
        let variable = system.target.library_path_variable();
        let dir = provider.folder().display();
        finding.fix(format!("take {dir} off {variable}"))
    } else if is_user_program && copies::is_torch_library(&provider.name) {
        finding.fix("run `cargo clean -p torch-sys`, and build it again against this libtorch")
    } else if let Some(package) = &provider_package {
        let upgrade = repair::upgrade_command(package);
        let fix = format!("run `{upgrade}`, or {}", finding.fix);
        finding.fix(fix)
    } else {
        finding
    }
}
