//! What a binary holds among its constants: PTX, fatbins, a CUDA runtime, or a driver's version.

use std::io::{self, Read, Seek};

use cuda_link_core::base::{Os, files, text};
use cuda_link_core::binary::Binary;
use cuda_link_core::binary::fatbin::{self, Image, Module};
use memchr::memmem::Finder;

const PIECE: u64 = 1 << 20;
/// How much follows each match, where the file has as much.
const TAIL: usize = 128;

/// Every runtime has this message.
const RUNTIME: &[u8] = b"CUDA driver version is insufficient for CUDA runtime version\0";
/// A runtime states its version only in code, but it names the driver's functions, of which each major brings new ones.
const NEWEST_FUNCTIONS: [(u64, &[u8]); 2] = [
    (13, b"\0cuMemGetDefaultMemPool\0"),
    (12, b"\0cuLibraryLoadData\0"),
];
/// On Windows, CUDA 13's `cudart.lib` can be a loader for a runtime that comes with the driver.
const HYBRID_RUNTIME: (u64, &[u8]) = (13, b"nvcudart_hybrid64.dll\0");
const OLDEST_RUNTIME: u64 = 11;

struct Match {
    needle: usize,
    offset: u64,
    tail: String,
}

/// Reads the constants piece by piece, since they may hold a whole model.
fn search(binary: &Binary, needles: &[&[u8]]) -> io::Result<Vec<Match>> {
    let section = match binary.os {
        Os::Apple => None,
        Os::Windows => fatbin::section_of(binary, ".rdata\0\0")?,
        _ => fatbin::section_of(binary, ".rodata")?,
    };
    let (start, size) = section.unwrap_or_default();
    let (mut file, mut matches) = (files::open(&binary.path)?, Vec::new());
    let finders = Vec::from_iter(needles.iter().map(Finder::new));
    let end = start.saturating_add(size).min(file.metadata()?.len());
    for at in (start..end).step_by(PIECE as usize) {
        let mut piece = Vec::new();
        file.seek(io::SeekFrom::Start(at))?;
        file.by_ref()
            .take((PIECE + 2 * TAIL as u64).min(end - at))
            .read_to_end(&mut piece)?;
        for (needle, finder) in finders.iter().enumerate() {
            for found in finder
                .find_iter(&piece)
                .take_while(|&found| found < PIECE as usize)
                .take(1024)
            {
                let rest = &piece[found + finder.needle().len()..];
                let tail = String::from_utf8_lossy(&rest[..rest.len().min(TAIL)]).into_owned();
                matches.push(Match {
                    needle,
                    offset: at + found as u64,
                    tail,
                });
            }
        }
    }
    Ok(matches)
}

pub(super) struct Embedded {
    pub modules: Vec<Module>,
    /// The major version of a CUDA runtime that is linked into it.
    pub runtime: Option<u64>,
}

pub(super) fn read(binary: &Binary) -> io::Result<Embedded> {
    // The magic number, then the format's version and the header's size.
    let fatbin = [&fatbin::MAGIC.to_le_bytes()[..], &[1, 0, 16, 0]].concat();
    let needles = [
        &[b"\n.version ", &fatbin[..], RUNTIME, HYBRID_RUNTIME.1][..],
        &NEWEST_FUNCTIONS.map(|(_, name)| name),
    ]
    .concat();
    let matches = search(binary, &needles)?;
    let of =
        |needle: &[u8]| Vec::from_iter(matches.iter().filter(|own| needles[own.needle] == needle));

    let mut modules = Vec::from_iter(
        of(needles[0])
            .into_iter()
            .filter_map(|own| Some(vec![ptx(&own.tail)?])),
    );
    for found in of(&fatbin) {
        modules.extend(
            fatbin::at(binary, found.offset)
                .ok()
                .filter(|module| !module.is_empty()),
        );
    }
    let newest = NEWEST_FUNCTIONS
        .iter()
        .find(|(_, name)| !of(name).is_empty());
    let runtime =
        (!of(RUNTIME).is_empty()).then(|| newest.map_or(OLDEST_RUNTIME, |(major, _)| *major));
    let hybrid = (!of(HYBRID_RUNTIME.1).is_empty()).then_some(HYBRID_RUNTIME.0);
    Ok(Embedded {
        modules,
        runtime: runtime.or(hybrid),
    })
}

/// From `9.2\n.target sm_90a`.
fn ptx(header: &str) -> Option<Image> {
    let (version, target) = header.split_once(".target sm_")?;
    let version = text::version(version.trim())?;
    let suffix = target
        .trim_start_matches(|c: char| c.is_ascii_digit())
        .chars()
        .next()
        .filter(|c| "af".contains(*c));
    let ptx = Some((
        version.major.try_into().ok()?,
        version.minor.try_into().ok()?,
    ));
    Some(Image {
        ptx,
        capability: (*text::numbers(target).first()?).try_into().ok()?,
        suffix,
    })
}

/// NVIDIA's Linux driver names a settings file after its own version.
pub(super) fn driver_version(driver: &Binary) -> Option<String> {
    let matches = search(driver, &[b"/usr/share/nvidia/nvidia-application-profiles-"]).ok()?;
    let mut versions = matches.iter().filter_map(|own| own.tail.split('-').next());
    versions
        .find(|version| text::version(version).is_some())
        .map(String::from)
}
