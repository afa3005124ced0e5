//! Whether tch and torch-sys go with the chosen libtorch.

use semver::Version;

use crate::base::{Code, Finding, Severity, Target, files, text};
use crate::context::Variables;
use crate::discover::{Libtorch, Source};
use crate::package::{Linker, Package, TorchSys, cargo_layout};

pub const BYPASS: &str = "LIBTORCH_BYPASS_VERSION_CHECK";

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
pub const NEWEST_TCH: &Version = &RELEASES[RELEASES.len() - 1].0;

/// The torch that a tch needs. A newer tch than the table knows is given the benefit of the doubt.
pub fn torch_for(tch: &Version) -> Option<&'static Version> {
    let is_known = (tch.major, tch.minor) <= (NEWEST_TCH.major, NEWEST_TCH.minor);
    RELEASES
        .iter()
        .rev()
        .find(|(first, _)| is_known && first <= tch)
        .map(|(_, torch)| torch)
}

/// The tch for a torch's minor version, and the exact torch that it expects.
pub fn tch_for(torch: &Version) -> Option<&'static (Version, Version)> {
    let same_release = || {
        RELEASES
            .iter()
            .filter(|(_, own)| (own.major, own.minor) == (torch.major, torch.minor))
    };
    same_release()
        .find(|(_, own)| own == torch)
        .or(same_release().next_back())
}

pub fn version(env: &Variables, package: &Package, libtorch: &Libtorch) -> Option<Finding> {
    let (tch, found) = (package.tch_version.as_ref()?, libtorch.version.as_ref()?);
    let wanted = torch_for(tch).filter(|wanted| *wanted != found)?;
    let is_patch = (wanted.major, wanted.minor) == (found.major, found.minor);
    let torch_sys_checks =
        libtorch.source == Source::Python || libtorch.root.join("build-version").exists();
    if env.raw(BYPASS).is_some() || (is_patch && !torch_sys_checks) {
        return None;
    }
    let if_free = format!(
        "if none of your dependencies needs tch {}",
        text::release(tch)
    );
    let other_way = match tch_for(found) {
        _ if is_patch => format!(", or set {BYPASS}=1, since only the patch level differs"),
        Some((tch, exact)) if exact == found => {
            format!(", or use tch {} {if_free}", text::release(tch))
        }
        Some((tch, _)) => format!(
            ", or use tch {} with {BYPASS}=1 for the patch level, {if_free}",
            text::release(tch)
        ),
        None => format!(
            ". No known tch is made for torch {}; {BYPASS}=1 tries it anyway",
            text::release(found)
        ),
    };
    let severity = if package.torch_sys == TorchSys::Certain {
        Severity::Fault
    } else {
        Severity::Warning
    };
    let what = format!(
        "tch {} needs torch {wanted}, not {found}",
        text::release(tch)
    );
    let finding = Finding::new(severity, Code::TchVersion, what)
        .why(format!(
            "{} leads to {}",
            libtorch.source.name(),
            libtorch.summary()
        ))
        .fix(format!("install torch {wanted}{other_way}"));
    Some(finding)
}

pub fn abi(env: &Variables, host: &Target, libtorch: &Libtorch) -> Option<Finding> {
    const NAME: &str = "LIBTORCH_CXX11_ABI";
    let is_new = libtorch
        .cxx11_abi
        .filter(|_| libtorch.source != Source::Python)?;
    let set = env.raw(NAME).map(|value| value.to_string_lossy());
    // torch-sys pastes the value into a macro, where C++ also understands `true` and `false`.
    let (age, value, word) = if is_new {
        ("new", "1", "true")
    } else {
        ("old", "0", "false")
    };
    if [value, word].contains(&set.as_deref().map_or("1", str::trim)) {
        return None;
    }
    let state = set.map_or("is not set, which torch-sys takes as 1".to_owned(), |set| {
        format!("is {set:?}")
    });
    let what = format!(
        "{} has the {age} C++ ABI, but {NAME} {state}",
        libtorch.summary()
    );
    let finding = Finding::fault(Code::CxxAbi, what)
        .why("the link would fail with undefined references to functions that take a std::string")
        .fix(host.set_command(NAME, value));
    Some(finding)
}

/// cargo-zigbuild and `maturin --zig` make zig the C++ compiler, unless the user has named one.
pub fn zig_compiler(env: &Variables, package: &Package) -> Option<Finding> {
    let is_checked = package.links_torch_sys()
        && cargo_layout::linker(env) == Linker::Zig
        && env.cargo("CARGO_CFG_TARGET_OS") == "linux";
    let compiler = is_checked.then(|| env.setting("CXX").ok().flatten())??;
    let name = &env.forms("CXX")[1];
    cargo_layout::is_zig(&files::name(compiler.value.as_ref())).then(|| {
        Finding::fault(
            Code::CxxAbi,
            format!("{compiler}, and zig cannot compile torch-sys"),
        )
        .why("zig has LLVM's C++ library, and libtorch is built with GNU's")
        .fix(format!(
            "leave only the link to zig: export {name}=g++, or a g++ for that target"
        ))
    })
}

/// torch-sys was built against the libtorch `before`, and the one `now` is selected.
pub fn stale(before: &str, now: &str, clean: String) -> Finding {
    let what = "torch-sys was built against another libtorch than the one that is now selected";
    Finding::fault(Code::TorchSysStale, what)
        .why(format!(
            "it was built against {before}, and does not notice the change to {now}"
        ))
        .fix(clean)
}

/// The first torch of each range, and the newest CUDA that both its downloads and torch-sys have.
const CUDA_DOWNLOADS: [((u64, u64), &str); 5] = [
    ((2, 12), "cu126"),
    ((2, 7), "cu128"),
    ((2, 6), "cu126"),
    ((2, 4), "cu124"),
    ((2, 1), "cu121"),
];

/// For each older CUDA major: the last tch whose torch was built for it, and that build.
static LAST_BUILDS: [(u64, Version, &str); 2] = [
    (11, Version::new(0, 20, 0), "11.8"),
    (12, Version::new(0, 26, 0), "12.6"),
];

/// The way to a torch for this older CUDA major, if there is one.
pub fn way_to_older_cuda(major: u64) -> Option<String> {
    let (_, tch, cuda) = LAST_BUILDS.iter().find(|(known, ..)| *known == major)?;
    Some(format!(
        "use a torch built for CUDA {cuda}. The last tch that has one is {}: depend on that or an older one, and run `cargo cuda-link init --install --cuda {cuda}`",
        text::release(tch)
    ))
}

pub fn cpu_download(host: &Target, package: &Package) -> Finding {
    let fault = Finding::fault(
        Code::CpuBuild,
        "tch's download-libtorch feature fetches a libtorch with no GPU backend",
    );
    // torch-sys can download no build for CUDA 13.
    let (_, last_tch, _) = &LAST_BUILDS[1];
    let Some(tch) = package
        .tch_version
        .as_ref()
        .filter(|tch| tch.minor <= last_tch.minor)
    else {
        return fault.why(format!("the last tch that can download a CUDA build is {}", text::release(last_tch))).fix(
            "run `cargo cuda-link init --install`, which installs one that torch-sys takes in place of its download",
        );
    };
    let torch = torch_for(tch).map_or((0, 0), |torch| (torch.major, torch.minor));
    let build = CUDA_DOWNLOADS
        .iter()
        .find(|(first, _)| torch >= *first)
        .map_or("cu117", |(_, build)| build);
    fault
        .why("TORCH_CUDA_VERSION is not set")
        .fix(host.set_command("TORCH_CUDA_VERSION", build))
}
