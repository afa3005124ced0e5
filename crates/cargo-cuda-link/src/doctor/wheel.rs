//! A wheel, judged by what it holds.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Code, Finding, Os, Result, Severity, files, text};
use cuda_link_core::binary::{self, Binary};
use cuda_link_core::check::{self, wheel::TorchRequirement};
use semver::Version;
use zip::ZipArchive;

use super::examination::Examination;
use super::extension;
use crate::wheel_metadata::Metadata;

const MAX_LIBRARY: u64 = 4 << 30;
const MAX_METADATA: u64 = 16 << 20;

type Archive = ZipArchive<File>;

pub(super) fn is_wheel(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("whl"))
}

fn is_library(entry: &str) -> bool {
    let unversioned = entry.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    [".so", ".pyd", ".dll", ".dylib"]
        .iter()
        .any(|end| unversioned.ends_with(end))
}

pub(super) fn examine(exam: &mut Examination<'_>, path: &Path) -> Result<()> {
    read(exam, path)
        .map_err(|error| Finding::unreadable(path, &error).fix("name a wheel that has been built"))
}

fn read(exam: &mut Examination<'_>, path: &Path) -> io::Result<()> {
    let mut archive = ZipArchive::new(files::open(path)?)?;
    let entries = archive
        .file_names()
        .map(|name| Ok(name?.into_owned()))
        .collect::<io::Result<Vec<_>>>()?;
    exam.fact("wheel", path.display().to_string());
    // torch's own wheel is where libtorch belongs.
    let libraries = Vec::from_iter(
        entries
            .iter()
            .filter(|entry| is_library(entry) && !entry.starts_with("torch/")),
    );
    if let Some(copy) = libraries.iter().find(|entry| extension::is_libtorch(entry)) {
        exam.report(extension::vendored(&files::name(path), copy));
        return Ok(());
    }
    let mut needs_torch = false;
    for entry in libraries {
        let (binary, glibc) = unpack(&mut archive, entry, exam)?;
        exam.report_all(glibc.and_then(|glibc| false_tag(&files::name(path), entry, &glibc)));
        exam.report_all(extension::build_path(&binary, Severity::Fault, None));
        if extension::uses_libtorch(&binary) {
            exam.fact("extension", format!("{entry}, which uses libtorch"));
            exam.report_all(way_to_torch(&binary));
            needs_torch = true;
        }
    }
    if needs_torch {
        let metadata = entries
            .iter()
            .find(|entry| entry.ends_with(".dist-info/METADATA"));
        let mut fields = String::new();
        let entry = metadata.ok_or_else(|| io::Error::other("it has no METADATA"))?;
        archive
            .by_name(entry)?
            .take(MAX_METADATA)
            .read_to_string(&mut fields)?;
        requirement(exam, &Metadata(fields));
    }
    Ok(())
}

/// The binary, with its path below `site-packages`, and the glibc that it needs.
fn unpack(
    archive: &mut Archive,
    entry: &str,
    exam: &Examination<'_>,
) -> io::Result<(Binary, Option<Version>)> {
    let mut copy = tempfile::NamedTempFile::new()?;
    io::copy(&mut archive.by_name(entry)?.take(MAX_LIBRARY), &mut copy)?;
    let binary = binary::read(copy.path(), exam.context.machine.target.cpu);
    let binary = binary.map_err(|error| io::Error::other(format!("{entry}: {error}")))?;
    let installed = entry
        .split_once(".data/platlib/")
        .map_or(entry, |(_, rest)| rest);
    Ok((
        Binary {
            path: PathBuf::from(installed),
            ..binary
        },
        check::symbols::newest_glibc(copy.path()),
    ))
}

/// maturin gives a wheel the tag that it is told to, once its audit is off.
fn false_tag(wheel: &str, entry: &str, needed: &Version) -> Option<Finding> {
    let promised = |rest: &str| match text::numbers(rest)[..] {
        [2, minor, ..] => Some(minor),
        [2014, ..] => Some(17),
        _ => None,
    };
    let minor = wheel
        .split("manylinux")
        .skip(1)
        .filter_map(promised)
        .min()
        .filter(|&minor| minor < needed.minor)?;
    let what = format!(
        "the wheel's tag promises glibc 2.{minor}, but {entry} needs {}",
        text::release(needed)
    );
    Some(
        Finding::fault(Code::MissingSymbol, what)
            .fix("build it in that manylinux container, or let auditwheel tag it"),
    )
}

fn way_to_torch(binary: &Binary) -> Option<Finding> {
    // Under a root of its own, a way that leaves the wheel's folder shows as such.
    let site = Path::new("/environment/lib/python/site-packages");
    let folder = site.join(files::parent(&binary.path));
    let leads_there = |entry: &String| {
        let rest = ["$ORIGIN/", "${ORIGIN}/", "@loader_path/"]
            .iter()
            .find_map(|origin| entry.strip_prefix(origin));
        rest.is_some_and(|rest| files::tidy(&folder.join(rest)) == site.join("torch/lib"))
    };
    (binary.os != Os::Windows && !extension::search_path(binary).any(leads_there)).then(|| {
        Finding::warning(
            Code::NoRpath,
            format!(
                "{} has no way to the torch beside it",
                binary.path.display()
            ),
        )
        .why("it loads only after `import torch`")
        .fix("set `rpath = \"wheel\"` in [package.metadata.cuda-link]")
    })
}

fn requirement(exam: &mut Examination<'_>, metadata: &Metadata) {
    let state = match metadata.torch() {
        TorchRequirement::Exact(versions) => {
            return versions
                .iter()
                .for_each(|version| exam.fact("requires", format!("torch=={version}")));
        }
        TorchRequirement::Loose(asked) => format!("requires {asked}"),
        TorchRequirement::Absent => "does not require torch".to_owned(),
    };
    let finding = Finding::warning(Code::WheelTorch, format!("the wheel {state}"))
        .why(check::wheel::ONE_RELEASE)
        .fix("list that release, as \"torch==VERSION\", in the [project] dependencies of pyproject.toml");
    exam.report(finding);
}
