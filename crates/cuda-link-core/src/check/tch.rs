//! Checks that tch and torch-sys are compatible with the chosen libtorch.

use semver::Version;

use crate::base::{Code, Finding, Severity, Target, files, text};
use crate::context::Variables;
use crate::discover::{Libtorch, Source};
use crate::package::{Linker, Package, TorchSys, linker};

/// torch-sys skips its own version check if this variable is set.
pub const BYPASS: &str = "LIBTORCH_BYPASS_VERSION_CHECK";

/// Each row has a tch, and the torch that it and later ones need until the next row. tch states
/// this nowhere that a build script can read.
pub const RELEASES: &[(Version, Version)] = &[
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
pub const NEWEST_TCH: &Version = &RELEASES[RELEASES.len() - 1].0;

/// Returns the torch that a tch needs. Returns `None` for a tch that is newer than the table.
pub fn torch_for(tch: &Version) -> Option<&'static Version> {
    if minor_release(tch) > minor_release(NEWEST_TCH) {
        return None;
    }
    let (_, torch) = RELEASES.iter().rfind(|(first, _)| first <= tch)?;
    Some(torch)
}

/// Returns the tch for a torch's minor release, and the exact torch that this tch expects.
pub fn tch_for(torch: &Version) -> Option<&'static (Version, Version)> {
    let exact = RELEASES.iter().find(|(_, listed)| listed == torch);
    let is_same_release = |(_, listed): &&_| minor_release(listed) == minor_release(torch);
    exact.or(RELEASES.iter().rfind(is_same_release))
}

fn minor_release(version: &Version) -> (u64, u64) {
    (version.major, version.minor)
}

/// Checks that libtorch has the version that the package's tch needs.
pub fn version(env: &Variables, package: &Package, libtorch: &Libtorch) -> Option<Finding> {
    let tch = package.tch_version.as_ref()?;
    let found = libtorch.version.as_ref()?;
    let wanted = torch_for(tch)?;
    if wanted == found {
        return None;
    }
    // Another patch level works, but torch-sys rejects it wherever it can read the version.
    let is_patch = minor_release(wanted) == minor_release(found);
    let torch_sys_checks =
        libtorch.source == Source::Python || libtorch.root.join("build-version").exists();
    if env.raw(BYPASS).is_some() || (is_patch && !torch_sys_checks) {
        return None;
    }
    let tch = text::release(tch);
    let alternative = if is_patch {
        format!(", or set {BYPASS}=1, since only the patch level differs")
    } else if let Some((other, exact)) = tch_for(found) {
        let other = text::release(other);
        let condition = format!("if none of your dependencies needs tch {tch}");
        if exact == found {
            format!(", or use tch {other} {condition}")
        } else {
            format!(", or use tch {other} with {BYPASS}=1 for the patch level, {condition}")
        }
    } else {
        let found = text::release(found);
        format!(". No known tch is made for torch {found}; {BYPASS}=1 tries it anyway")
    };
    let severity = match package.torch_sys {
        TorchSys::Certain => Severity::Fault,
        _ => Severity::Warning,
    };
    let what = format!("tch {tch} needs torch {wanted}, not {found}");
    let why = format!("{} leads to {}", libtorch.source.name(), libtorch.summary());
    let finding = Finding::new(severity, Code::TchVersion, what)
        .why(why)
        .fix(format!("install torch {wanted}{alternative}"));
    Some(finding)
}

/// Checks that torch-sys will be compiled for libtorch's C++ ABI.
pub fn abi(env: &Variables, host: &Target, libtorch: &Libtorch) -> Option<Finding> {
    const NAME: &str = "LIBTORCH_CXX11_ABI";
    // With LIBTORCH_USE_PYTORCH, torch-sys asks Python for the ABI.
    if libtorch.source == Source::Python {
        return None;
    }
    // torch-sys pastes the value into a macro, where C++ also understands `true` and `false`.
    let (age, accepted) = if libtorch.cxx11_abi? {
        ("new", ["1", "true"])
    } else {
        ("old", ["0", "false"])
    };
    let set = env.raw(NAME).map(|value| value.to_string_lossy());
    if accepted.contains(&set.as_deref().map_or("1", str::trim)) {
        return None;
    }
    let state = match set {
        Some(set) => format!("is {set:?}"),
        None => "is not set, which torch-sys takes as 1".to_owned(),
    };
    let libtorch = libtorch.summary();
    let what = format!("{libtorch} has the {age} C++ ABI, but {NAME} {state}");
    let finding = Finding::fault(Code::CxxAbi, what)
        .why("the link would fail with undefined references to functions that take a std::string")
        .fix(host.set_command(NAME, accepted[0]));
    Some(finding)
}

/// Checks that zig will not compile torch-sys. cargo-zigbuild and `maturin --zig` make zig the C++
/// compiler unless the user has named one.
pub fn zig_compiler(env: &Variables, package: &Package) -> Option<Finding> {
    let is_linux = env.cargo("CARGO_CFG_TARGET_OS") == "linux";
    if !is_linux || !package.links_torch_sys() || Linker::detect(env) != Linker::Zig {
        return None;
    }
    let compiler = env.setting("CXX").ok().flatten()?;
    if !linker::is_zig(&files::name(compiler.value.as_ref())) {
        return None;
    }
    let [_, name, ..] = env.forms("CXX");
    let what = format!("{compiler}, and zig cannot compile torch-sys");
    let fix = format!("leave only the link to zig: export {name}=g++, or a g++ for that target");
    let finding = Finding::fault(Code::CxxAbi, what)
        .why("zig has LLVM's C++ library, and libtorch is built with GNU's")
        .fix(fix);
    Some(finding)
}

/// Returns the fault for a torch-sys that was built against the libtorch `before`, while `now` is
/// selected.
pub fn stale(before: &str, now: &str) -> Finding {
    let what = "torch-sys was built against another libtorch than the one that is now selected";
    let why = format!("it was built against {before}, and does not notice the change to {now}");
    let fault = Finding::fault(Code::TorchSysStale, what);
    fault
        .why(why)
        .fix("build again: torch-sys is now marked to be rebuilt")
}

/// Each row has a torch release, and the newest CUDA build that torch-sys can download from that
/// release on.
const CUDA_DOWNLOADS: [((u64, u64), &str); 5] = [
    ((2, 12), "cu126"),
    ((2, 7), "cu128"),
    ((2, 6), "cu126"),
    ((2, 4), "cu124"),
    ((2, 1), "cu121"),
];

/// The last tch releases whose torch has a build for CUDA 11, and for CUDA 12.
const LAST_TCH_FOR_CUDA_11: Version = Version::new(0, 20, 0);
const LAST_TCH_FOR_CUDA_12: Version = Version::new(0, 26, 0);

/// Returns advice on getting a torch for an older major version of CUDA, if there is one.
pub fn way_to_older_cuda(major: u64) -> Option<String> {
    let (tch, cuda) = match major {
        11 => (text::release(&LAST_TCH_FOR_CUDA_11), "11.8"),
        12 => (text::release(&LAST_TCH_FOR_CUDA_12), "12.6"),
        _ => return None,
    };
    Some(format!(
        "use a torch built for CUDA {cuda}. The last tch that has one is {tch}: \
         depend on that or an older one, and run `cargo cuda-link init --install --cuda {cuda}`"
    ))
}

/// Returns the fault for a package that needs a GPU, and whose tch will download a CPU build.
pub fn cpu_download(host: &Target, package: &Package) -> Finding {
    let what = "tch's download-libtorch feature fetches a libtorch with no GPU backend";
    let fault = Finding::fault(Code::CpuBuild, what);
    // torch-sys can download no build for CUDA 13.
    if let Some(tch) = &package.tch_version
        && tch.minor <= LAST_TCH_FOR_CUDA_12.minor
    {
        let torch = torch_for(tch).map_or((0, 0), minor_release);
        let row = CUDA_DOWNLOADS.iter().find(|(first, _)| torch >= *first);
        let build = row.map_or("cu117", |(_, build)| build);
        let fix = host.set_command("TORCH_CUDA_VERSION", build);
        return fault.why("TORCH_CUDA_VERSION is not set").fix(fix);
    }
    let last = text::release(&LAST_TCH_FOR_CUDA_12);
    let why = format!("the last tch that can download a CUDA build is {last}");
    let fix = "run `cargo cuda-link init --install`, \
               which installs one that torch-sys takes in place of its download";
    fault.why(why).fix(fix)
}

#[cfg(test)]
mod tests;
