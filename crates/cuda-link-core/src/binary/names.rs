//! Parses the file names of libraries.

use std::path::Path;

use semver::Version;

use crate::base::{files, text};

/// Starts the made-up symbols that make a linker record a library by its full path. The loader
/// never looks them up.
pub const PIN_PREFIX: &str = "__cuda_link_pin_";

/// Returns a library's name in lower case, without folder, prefix, version or extension: `cudart`
/// for both `libcudart.so.13` and `cudart64_13.dll`.
pub fn short_name(path: &str) -> String {
    let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
    let file = file.to_ascii_lowercase();
    let stem = file.split('.').next().unwrap_or_default();
    if !file.ends_with(".dll") {
        return stem.strip_prefix("lib").unwrap_or(stem).to_owned();
    }
    // A DLL's version is a suffix such as `64_13` or `_130_0`.
    for (at, _) in stem.match_indices("64_").chain(stem.match_indices('_')) {
        if stem[at..].bytes().all(|c| c == b'_' || c.is_ascii_digit()) {
            return stem[..at].to_owned();
        }
    }
    stem.to_owned()
}

/// Returns `cublas` for `cublas`, `-lcublas`, `libcublas.so.13` and `cublas.lib`.
pub fn bare_name(name: &str) -> &str {
    let name = name.trim().trim_start_matches("-l");
    let stem = name.split('.').next().unwrap_or(name);
    stem.strip_prefix("lib").unwrap_or(stem)
}

/// Returns the name that `-l` takes for this file: the part between `lib` and `.so`, or before
/// `.lib`.
pub fn link_name(path: &Path) -> String {
    let file = files::name(path);
    file.strip_suffix(".lib")
        .unwrap_or_else(|| bare_name(&file))
        .to_owned()
}

/// Returns the CUDA version in a name such as `libcudart.so.12.9.79`, `libcudart-1a2b.so.12`,
/// `cudart64_13.dll` or `cudart64_110.dll`.
pub fn cudart_version(file: &str) -> Option<Version> {
    if let Some((_, version)) = file.split_once(".so.") {
        return text::version(version);
    }
    if short_name(file) != "cudart" {
        return None;
    }
    let number = *text::numbers(file.split_once('_')?.1).first()?;
    let major = if number >= 100 { number / 10 } else { number };
    Some(Version::new(major, 0, 0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{for_seeds, parser_input};

    #[test]
    fn no_text_panics_a_parser() {
        for_seeds(|rng| {
            let input = parser_input(rng);
            short_name(&input);
            cudart_version(&input);
        });
    }

    #[test]
    fn names_are_matched_by_pattern() {
        for name in [
            "cupti64_2031.1.0.dll",
            "CUPTI64_13.DLL",
            "libcupti.so.13",
            "/a/libcupti.dylib",
            "cupti_130_0.dll",
        ] {
            assert_eq!(short_name(name), "cupti");
        }
        assert_eq!(
            ["c10.dll", "torch_cuda_cu.dll"].map(short_name),
            ["c10", "torch_cuda_cu"]
        );
        assert_eq!(
            [
                "cudart64_110.dll",
                "cudart64_13.dll",
                "libcudart.so.12.9.79"
            ]
            .map(|name| cudart_version(name).unwrap().major),
            [11, 13, 12]
        );
    }
}
