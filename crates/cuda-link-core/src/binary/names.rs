//! What a library's file name says.

use std::path::Path;

use semver::Version;

use crate::base::{files, text};

/// Starts the made-up symbols that make a linker record a pin. No loader looks for them.
pub const PIN_PREFIX: &str = "__cuda_link_pin_";

/// A library's name without folder, prefix, version or extension, in lower case: `cudart` for both
/// `libcudart.so.13` and `cudart64_13.dll`.
pub fn short_name(file: &str) -> String {
    let file = file
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(file)
        .to_ascii_lowercase();
    let stem = file.split('.').next().unwrap_or_default();
    if !file.ends_with(".dll") {
        return stem.strip_prefix("lib").unwrap_or(stem).to_owned();
    }
    let version = |at: &usize| stem[*at..].bytes().all(|c| c == b'_' || c.is_ascii_digit());
    let start = stem
        .match_indices("64_")
        .chain(stem.match_indices('_'))
        .map(|(at, _)| at)
        .find(version);
    stem[..start.unwrap_or(stem.len())].to_owned()
}

/// `cublas` for `cublas`, `-lcublas`, `libcublas.so.13` and `cublas.lib`.
pub fn bare_name(name: &str) -> &str {
    let name = name.trim().trim_start_matches("-l");
    let stem = name.split('.').next().unwrap_or(name);
    stem.strip_prefix("lib").unwrap_or(stem)
}

/// What `-l` calls this file: the name between `lib` and `.so`, or before `.lib`.
pub fn link_name(path: &Path) -> String {
    let file = files::name(path);
    file.strip_suffix(".lib")
        .unwrap_or_else(|| bare_name(&file))
        .to_owned()
}

/// The release in `libcudart.so.12.9.79`, `libcudart-1a2b.so.12`, `cudart64_13.dll` or `cudart64_110.dll`.
pub fn cudart_version(file: &str) -> Option<Version> {
    if let Some((_, version)) = file.split_once(".so.") {
        return text::version(version);
    }
    let number = *text::numbers(file.split_once('_')?.1)
        .first()
        .filter(|_| short_name(file) == "cudart")?;
    Some(Version::new(
        if number >= 100 { number / 10 } else { number },
        0,
        0,
    ))
}
