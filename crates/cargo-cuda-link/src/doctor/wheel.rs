//! Examines a `.whl` file: whether its extensions will use the torch that is installed beside them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use cuda_link_core::base::{Code, Finding, Os, Result, files, text};
use cuda_link_core::binary::{self, Binary};
use cuda_link_core::check::symbols::newest_glibc;
use cuda_link_core::check::wheel::{ONE_RELEASE, TorchRequirement};
use semver::Version;
use tempfile::NamedTempFile;
use zip::ZipArchive;

use super::examination::Examination;
use super::extension;
use crate::wheel_metadata::Metadata;

// Limits on the unpacked size of one entry.
const MAX_LIBRARY: u64 = 4 << 30;
const MAX_METADATA: u64 = 16 << 20;

pub(super) fn is_wheel(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("whl")
}

pub(super) fn examine(exam: &mut Examination<'_>, path: &Path) -> Result<()> {
    check_archive(exam, path)
        .map_err(|error| Finding::unreadable(path, &error).fix("name a wheel that has been built"))
}

fn check_archive(exam: &mut Examination<'_>, path: &Path) -> io::Result<()> {
    let wheel = files::name(path);
    let mut archive = ZipArchive::new(files::open(path)?)?;
    let mut entries = Vec::new();
    for name in archive.file_names() {
        entries.push(name?.into_owned());
    }
    exam.fact("wheel", path.display());
    let mut libraries = Vec::from_iter(&entries);
    // In torch's wheel, `torch/` is where libtorch belongs.
    libraries.retain(|entry| is_library(entry) && !entry.starts_with("torch/"));
    if let Some(copy) = libraries.iter().find(|entry| extension::is_libtorch(entry)) {
        exam.report(extension::vendored_libtorch(&wheel, copy));
        return Ok(());
    }

    let mut needs_torch = false;
    for entry in libraries {
        let mut copy = NamedTempFile::new()?;
        io::copy(&mut archive.by_name(entry)?.take(MAX_LIBRARY), &mut copy)?;
        let mut binary = binary::read(copy.path(), exam.context.machine.target.cpu)
            .map_err(|error| io::Error::other(format!("{entry}: {error}")))?;
        binary.path = installed_path(entry).into();
        if let Some(glibc) = newest_glibc(copy.path()) {
            exam.report_all(check_manylinux_tag(&wheel, entry, &glibc));
        }
        exam.report_all(extension::check_absolute_paths(&binary, None));
        if extension::uses_libtorch(&binary) {
            exam.fact("extension", format!("{entry}, which uses libtorch"));
            exam.report_all(check_rpath(&binary));
            needs_torch = true;
        }
    }
    if needs_torch {
        check_requirement(exam, &read_metadata(&mut archive, &entries)?);
    }
    Ok(())
}

fn is_library(entry: &str) -> bool {
    let unversioned = entry.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let suffixes = [".so", ".pyd", ".dll", ".dylib"];
    suffixes.iter().any(|suffix| unversioned.ends_with(suffix))
}

/// Returns the path under `site-packages` that an entry is installed at.
fn installed_path(entry: &str) -> &str {
    match entry.split_once(".data/platlib/") {
        Some((_, rest)) => rest,
        None => entry,
    }
}

fn read_metadata(archive: &mut ZipArchive<File>, entries: &[String]) -> io::Result<Metadata> {
    let mut entries = entries.iter();
    let entry = entries.find(|entry| entry.ends_with(".dist-info/METADATA"));
    let entry = entry.ok_or_else(|| io::Error::other("it has no METADATA"))?;
    io::read_to_string(archive.by_name(entry)?.take(MAX_METADATA)).map(Metadata)
}

/// Returns a fault if the wheel's file name promises an older glibc than `entry` needs. With its
/// audit off, maturin applies any tag that it is given.
fn check_manylinux_tag(wheel: &str, entry: &str, needed: &Version) -> Option<Finding> {
    let glibc_minor = |tag: &str| match text::numbers(tag)[..] {
        [2, minor, ..] => Some(minor),
        [2014, ..] => Some(17),
        _ => None,
    };
    let tags = wheel.split("manylinux").skip(1);
    let promised = tags.filter_map(glibc_minor).min()?;
    if promised >= needed.minor {
        return None;
    }
    let needed = text::release(needed);
    let what = format!("the wheel's tag promises glibc 2.{promised}, but {entry} needs {needed}");
    let fix = "build it in that manylinux container, or let auditwheel tag it";
    Some(Finding::fault(Code::MissingSymbol, what).fix(fix))
}

/// Warns if no entry of the binary's rpath leads to `torch/lib` in the same `site-packages`.
fn check_rpath(binary: &Binary) -> Option<Finding> {
    // Resolve under a made-up root, so that a path with too many `..` does not match by accident.
    let site = Path::new("/environment/lib/python/site-packages");
    let dir = site.join(files::parent(&binary.path));
    let leads_to_torch = |entry: &String| {
        let origins = ["$ORIGIN/", "${ORIGIN}/", "@loader_path/"];
        let rest = origins.iter().find_map(|origin| entry.strip_prefix(origin));
        rest.is_some_and(|rest| files::tidy(&dir.join(rest)) == site.join("torch/lib"))
    };
    if binary.os == Os::Windows || extension::rpath_entries(binary).any(leads_to_torch) {
        return None;
    }
    let path = binary.path.display();
    let what = format!("{path} has no way to the torch beside it");
    let warning = Finding::warning(Code::NoRpath, what)
        .why("it loads only after `import torch`")
        .fix("set `rpath = \"wheel\"` in [package.metadata.cuda-link]");
    Some(warning)
}

/// Warns unless the wheel requires an exact version of torch.
fn check_requirement(exam: &mut Examination<'_>, metadata: &Metadata) {
    let what = match metadata.torch() {
        TorchRequirement::Exact(versions) => {
            for version in versions {
                exam.fact("requires", format!("torch=={version}"));
            }
            return;
        }
        TorchRequirement::Loose(requirement) => format!("the wheel requires {requirement}"),
        TorchRequirement::Absent => "the wheel does not require torch".to_owned(),
    };
    let fix =
        "list that release, as \"torch==VERSION\", in the [project] dependencies of pyproject.toml";
    let warning = Finding::warning(Code::WheelTorch, what);
    exam.report(warning.why(ONE_RELEASE).fix(fix));
}
