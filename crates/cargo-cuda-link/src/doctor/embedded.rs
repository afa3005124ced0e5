//! Searches a binary's constant data for PTX, fatbins, a static CUDA runtime or a driver's version.

use std::collections::HashMap;
use std::io::{self, Read, Seek};

use cuda_link_core::base::{Os, files, text};
use cuda_link_core::binary::Binary;
use cuda_link_core::binary::fatbin::{self, Image, Module};
use memchr::memmem;
use semver::Version;

/// The data is read in chunks of this size, since it may hold a whole model.
const CHUNK: usize = 1 << 20;
/// The number of bytes that are kept after each match.
const TAIL: usize = 128;
const MAX_MATCHES_PER_CHUNK: usize = 1024;

const PTX_HEADER: &[u8] = b"\n.version ";
/// Every CUDA runtime has this message.
const RUNTIME_MESSAGE: &[u8] = b"CUDA driver version is insufficient for CUDA runtime version\0";
/// A runtime has no version string, but it names the driver's functions. Each major version added
/// one of these.
const CUDA_13_FUNCTION: &[u8] = b"\0cuMemGetDefaultMemPool\0";
const CUDA_12_FUNCTION: &[u8] = b"\0cuLibraryLoadData\0";
/// On Windows, CUDA 13's `cudart.lib` can be a loader for this DLL, which comes with the driver.
const CUDA_13_RUNTIME_DLL: &[u8] = b"nvcudart_hybrid64.dll\0";
/// NVIDIA's Linux driver names a settings file that has the driver's version after this prefix.
const DRIVER_PROFILES: &[u8] = b"/usr/share/nvidia/nvidia-application-profiles-";

pub(super) struct Embedded {
    pub modules: Vec<Module>,
    /// The major version of a statically linked CUDA runtime.
    pub runtime: Option<u64>,
}

pub(super) fn read(binary: &Binary) -> io::Result<Embedded> {
    // The magic number, then the format's version and the header's size.
    let fatbin_header = &*[fatbin::MAGIC.to_le_bytes(), [1, 0, 16, 0]].concat();
    let needles = [
        PTX_HEADER,
        fatbin_header,
        RUNTIME_MESSAGE,
        CUDA_13_FUNCTION,
        CUDA_12_FUNCTION,
        CUDA_13_RUNTIME_DLL,
    ];
    let matches = search(binary, &needles)?;

    let mut modules = Vec::new();
    for found in &matches[PTX_HEADER] {
        modules.extend(parse_ptx_header(&found.tail).map(|image| vec![image]));
    }
    for found in &matches[fatbin_header] {
        modules.extend(fatbin::at(binary, found.offset));
    }
    modules.retain(|module| !module.is_empty());

    let has = |needle: &[u8]| !matches[needle].is_empty();
    let runtime = if !has(RUNTIME_MESSAGE) {
        has(CUDA_13_RUNTIME_DLL).then_some(13)
    } else if has(CUDA_13_FUNCTION) {
        Some(13)
    } else if has(CUDA_12_FUNCTION) {
        Some(12)
    } else {
        Some(11)
    };
    Ok(Embedded { modules, runtime })
}

/// Returns the version of NVIDIA's Linux driver from its `libcuda.so`.
pub(super) fn driver_version(driver: &Binary) -> Option<String> {
    search(driver, &[DRIVER_PROFILES]).ok()?[DRIVER_PROFILES]
        .iter()
        .filter_map(|found| found.tail.split('-').next())
        .find(|version| text::version(version).is_some())
        .map(String::from)
}

/// Returns those of `texts` that are in the binary's read-only data.
pub(super) fn find_texts<'t>(binary: &Binary, texts: &[&'t str]) -> Vec<&'t str> {
    let needles = Vec::from_iter(texts.iter().map(|text| text.as_bytes()));
    let Ok(matches) = search(binary, &needles) else {
        return Vec::new();
    };
    let is_found = |text: &&str| !matches[text.as_bytes()].is_empty();
    texts.iter().copied().filter(is_found).collect()
}

/// Parses the text after `.version `, such as `9.2\n.target sm_90a`.
fn parse_ptx_header(header: &str) -> Option<Image> {
    let (version, target) = header.split_once(".target sm_")?;
    let Version { major, minor, .. } = text::version(version.trim())?;
    let after_digits = target.chars().find(|c| !c.is_ascii_digit());
    Some(Image {
        ptx: Some((major.try_into().ok()?, minor.try_into().ok()?)),
        capability: (*text::numbers(target).first()?).try_into().ok()?,
        suffix: after_digits.filter(|c| matches!(c, 'a' | 'f')),
    })
}

struct Match {
    /// The match's position in the file.
    offset: u64,
    /// The text that follows the match.
    tail: String,
}

/// Returns the matches of each needle in the binary's read-only data. Every needle has an entry.
fn search<'n>(binary: &Binary, needles: &[&'n [u8]]) -> io::Result<HashMap<&'n [u8], Vec<Match>>> {
    let section = match binary.os {
        Os::Apple => None,
        Os::Windows => fatbin::section_of(binary, ".rdata\0\0")?,
        _ => fatbin::section_of(binary, ".rodata")?,
    };
    let (start, size) = section.unwrap_or_default();
    let mut file = files::open(&binary.path)?;
    let end = start.saturating_add(size).min(file.metadata()?.len());
    let mut matches = HashMap::from_iter(needles.iter().map(|needle| (*needle, Vec::new())));
    for chunk_start in (start..end).step_by(CHUNK) {
        // Read past the chunk's end, so that a match that starts in the chunk is complete.
        let length = (end - chunk_start).min((CHUNK + 2 * TAIL) as u64);
        let mut chunk = Vec::new();
        file.seek(io::SeekFrom::Start(chunk_start))?;
        file.by_ref().take(length).read_to_end(&mut chunk)?;
        for (needle, found) in &mut matches {
            let positions = memmem::find_iter(&chunk, needle).take(MAX_MATCHES_PER_CHUNK);
            for position in positions.take_while(|&position| position < CHUNK) {
                let rest = &chunk[position + needle.len()..];
                found.push(Match {
                    offset: chunk_start + position as u64,
                    tail: String::from_utf8_lossy(&rest[..rest.len().min(TAIL)]).into_owned(),
                });
            }
        }
    }
    Ok(matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ptx_header_gives_the_version_and_the_target() {
        let image = parse_ptx_header("9.2\n.target sm_90a\n.address_size 64").unwrap();
        assert_eq!(image.ptx, Some((9, 2)));
        assert_eq!(image.capability, 90);
        assert_eq!(image.suffix, Some('a'));
        assert_eq!(
            parse_ptx_header("8.0\n.target sm_86, debug")
                .unwrap()
                .suffix,
            None
        );
        assert_eq!(parse_ptx_header("of something else"), None);
    }
}
