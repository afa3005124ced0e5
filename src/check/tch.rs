//! Whether tch and torch-sys go with the chosen libtorch.

use std::path::Path;

use semver::Version;

use super::{Code, Finding, Severity};
use crate::context::Context;
use crate::discover::libtorch::Libtorch;
use crate::lean::Gather;
use crate::package::{Package, TorchSys};
use crate::{files, text};

const BYPASS: &str = "LIBTORCH_BYPASS_VERSION_CHECK";

/// The first tch of each range, and the torch that it was written for. tch states this nowhere that can be read.
const RELEASES: &[(Version, Version)] = &[
    (Version::new(0, 7, 0), Version::new(1, 11, 0)),
    (Version::new(0, 8, 0), Version::new(1, 12, 0)),
    (Version::new(0, 9, 0), Version::new(1, 13, 0)),
    (Version::new(0, 11, 0), Version::new(2, 0, 0)),
    (Version::new(0, 14, 0), Version::new(2, 1, 0)),
    (Version::new(0, 15, 0), Version::new(2, 2, 0)),
    (Version::new(0, 16, 0), Version::new(2, 3, 0)),
    (Version::new(0, 17, 0), Version::new(2, 4, 0)),
    (Version::new(0, 18, 0), Version::new(2, 5, 0)),
    (Version::new(0, 18, 1), Version::new(2, 5, 1)),
    (Version::new(0, 19, 0), Version::new(2, 6, 0)),
    (Version::new(0, 20, 0), Version::new(2, 7, 0)),
    (Version::new(0, 21, 0), Version::new(2, 8, 0)),
    (Version::new(0, 22, 0), Version::new(2, 9, 0)),
    (Version::new(0, 23, 0), Version::new(2, 10, 0)),
    (Version::new(0, 24, 0), Version::new(2, 11, 0)),
    (Version::new(0, 25, 0), Version::new(2, 12, 0)),
    (Version::new(0, 26, 0), Version::new(2, 13, 0)),
    (Version::new(0, 27, 0), Version::new(2, 15, 0)),
];

/// The newest tch whose torch is known.
pub(crate) const NEWEST_TCH: &Version = &RELEASES[RELEASES.len() - 1].0;

/// The torch that a tch needs. A newer tch than the table knows is given the benefit of the doubt.
pub(crate) fn torch_for(tch: &Version) -> Option<&'static Version> {
    let is_known = (tch.major, tch.minor) <= (NEWEST_TCH.major, NEWEST_TCH.minor);
    RELEASES.iter().rev().find(|(first, _)| is_known && first <= tch).map(|(_, torch)| torch)
}

/// The tch for a torch's minor version, and the exact torch that it expects.
pub(crate) fn tch_for(torch: &Version) -> Option<&'static (Version, Version)> {
    let same_release = || RELEASES.iter().filter(|(_, own)| (own.major, own.minor) == (torch.major, torch.minor));
    same_release().find(|(_, own)| own == torch).or(same_release().next_back())
}

pub(crate) fn version(context: &Context, package: &Package, libtorch: &Libtorch) {
    let (Some(tch), Some(found)) = (&package.tch_version, libtorch.version()) else { return };
    let Some(wanted) = torch_for(tch).filter(|wanted| *wanted != found) else { return };
    let is_patch = (wanted.major, wanted.minor) == (found.major, found.minor);
    let torch_sys_checks = libtorch.is_from_python() || libtorch.root.join("build-version").exists();
    if context.env.raw(BYPASS).is_some() || (is_patch && !torch_sys_checks) {
        return;
    }
    let other_way = match tch_for(found) {
        _ if is_patch => format!(", or set {BYPASS}=1, since only the patch level differs"),
        Some((tch, exact)) if exact == found => format!(", or use tch {}", text::release(tch)),
        Some((tch, _)) => format!(", or use tch {} with {BYPASS}=1 for the patch level", text::release(tch)),
        None => format!(". No known tch is made for torch {}; {BYPASS}=1 tries it anyway", text::release(found)),
    };
    let severity = if package.torch_sys == TorchSys::Certain { Severity::Fault } else { Severity::Warning };
    context.report(
        Finding::new(
            severity,
            Code::TchVersion,
            format!("tch {} needs torch {wanted}, not {found}", text::release(tch)),
        )
        .why(format!("{} leads to {}", libtorch.found_via, libtorch.summary()))
        .fix(format!("install torch {wanted}{other_way}")),
    );
}

pub(crate) fn abi(context: &Context, libtorch: &Libtorch) {
    const NAME: &str = "LIBTORCH_CXX11_ABI";
    let Some(is_new) = libtorch.cxx11_abi.filter(|_| !libtorch.is_from_python()) else { return };
    let set = context.env.raw(NAME).map(|value| value.to_string_lossy());
    // torch-sys pastes the value into a macro, where C++ also understands `true` and `false`.
    let (value, word) = if is_new { ("1", "true") } else { ("0", "false") };
    if ![value, word].contains(&set.as_deref().map_or("1", str::trim)) {
        let state = set.map_or("is not set, which torch-sys takes as 1".to_owned(), |set| format!("is {set:?}"));
        let age = if is_new { "new" } else { "old" };
        context.report(
            Finding::fault(Code::CxxAbi, format!("{} has the {age} C++ ABI, but {NAME} {state}", libtorch.summary()))
                .why("the link would fail with undefined references to functions that take a std::string")
                .fix(context.env.host.set_command(NAME, value)),
        );
    }
}

/// torch-sys does not notice another active environment or an upgrade in place, and keeps what it compiled before.
/// So each run records torch-sys's version, the variables that it does watch, and the libtorch that they led to.
pub(crate) fn staleness(context: &Context, package: &Package, libtorch: &Libtorch) {
    const WATCHED: &[&str] =
        &["LIBTORCH", "LIBTORCH_LIB", "LIBTORCH_INCLUDE", "LIBTORCH_CXX11_ABI", "LIBTORCH_STATIC", BYPASS];
    let Ok(record) = context.work_dir().map(|dir| dir.join("torch-sys")) else { return };
    let watched = if libtorch.is_from_python() { &WATCHED[4..] } else { WATCHED };
    let values = watched.iter().chain(&["LIBTORCH_USE_PYTORCH"]).map(|name| context.env.raw(name)).gather();
    let (variables, now) = (text::digest(&(values, &package.tch_version)), identity(libtorch));

    let reported = context.env.untracked("DEP_TCH_LIBTORCH_LIB").map(Path::new);
    let reported = reported
        .filter(|dir| !files::same(dir, &libtorch.lib_dir) && !libtorch.lib_dir.starts_with(files::parent(dir)));
    let recorded = files::read_text(&record).unwrap_or_default();
    let recorded = recorded.strip_prefix(&variables).filter(|before| *before != now);
    let Some(before) = reported.map(|dir| dir.display().to_string()).or(recorded.map(String::from)) else {
        // Without the record the next run only loses this check.
        let _ = files::write(&record, format!("{variables}{now}").as_bytes());
        return;
    };
    let env = &context.env;
    let profile = if env.cargo("PROFILE") == "release" { " --release" } else { "" };
    let target = if record.iter().any(|part| *part == *env.target.triple) {
        format!(" --target {}", env.target.triple)
    } else {
        String::new()
    };
    context.report(
        Finding::fault(
            Code::TorchSysStale,
            "torch-sys was built against another libtorch than the one that is now selected",
        )
        .why(format!("it was built against {before}, and does not notice the change to {now}"))
        .fix(format!("cargo clean -p torch-sys -p {}{profile}{target}", env.cargo("CARGO_PKG_NAME"))),
    );
}

fn identity(libtorch: &Libtorch) -> String {
    let abi = if libtorch.cxx11_abi == Some(false) { " with the old C++ ABI" } else { "" };
    format!("{}{abi}", Libtorch { root: files::real(&libtorch.root), ..libtorch.clone() }.summary())
}
