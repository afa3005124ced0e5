//! PTX, cubin and fatbin files under names that a crate can rely on, and the Rust file that embeds them.

use std::path::{Path, PathBuf};

use super::Output;
use crate::check::{Code, Finding, Result};
use crate::lean::Gather;
use crate::link::{Plan, path_text};
use crate::{files, text};

/// A source's compiled files, each with the architecture that it is for.
pub(super) type Images = Vec<(String, PathBuf)>;

/// Each source's stem, with as much of its folder as tells it from the others.
fn names(sources: &[PathBuf]) -> Result<Vec<String>> {
    let tail = |source: &Path, depth: usize| {
        let parts = source.with_extension("").iter().map(|part| part.to_string_lossy().into_owned()).gather();
        parts[parts.len().saturating_sub(depth)..]
            .join("_")
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    };
    let name = |source: &PathBuf| {
        let is_unique =
            |&depth: &usize| sources.iter().all(|other| other == source || tail(other, depth) != tail(source, depth));
        tail(source, (1..=source.iter().count()).find(is_unique).unwrap_or(1))
    };
    let names = sources.iter().map(name).gather();
    for (name, source) in names.iter().zip(sources) {
        if let Some((_, other)) = names.iter().zip(sources).find(|(own, other)| *own == name && *other != source) {
            let what =
                format!("{} would both be embedded as {}", text::join_paths(&[other, source]), name.to_uppercase());
            return Err(Finding::fault(Code::KernelSource, what).fix("rename one of them"));
        }
    }
    Ok(names)
}

/// Adds `OUT_DIR/<name>/…` and `OUT_DIR/<name>.rs` to the plan. A source without images gets an empty constant.
pub(super) fn add(
    plan: &mut Plan,
    out_dir: &Path,
    name: &str,
    output: Output,
    sources: &[PathBuf],
    images: &[Images],
) -> Result<Vec<PathBuf>> {
    let mut module = String::from("// Written by cuda-link.\n");
    let mut written = Vec::new();
    for (index, stem) in names(sources)?.iter().enumerate() {
        let mut values = Vec::new();
        for (arch, object) in images.get(index).into_iter().flatten() {
            let path = out_dir.join(name).join(match output {
                Output::Ptx => format!("{stem}.ptx"),
                Output::Cubin => format!("{stem}.{arch}.cubin"),
                _ => format!("{stem}.fatbin"),
            });
            let literal = format!("{:?}", path_text(&path)?);
            values.push(match output {
                Output::Ptx => format!("include_str!({literal})"),
                Output::Cubin => format!("({arch:?}, aligned!({literal}))"),
                _ => format!("aligned!({literal})"),
            });
            plan.files
                .push((path.clone(), std::fs::read(object).map_err(|error| Finding::unreadable(object, &error))?));
            written.push(path);
        }
        let (kind, value) = match output {
            Output::Ptx => ("&str", values.pop().unwrap_or("\"\"".into())),
            Output::Cubin => ("&[(&str, &[u8])]", format!("&[{}]", values.join(", "))),
            _ => ("&[u8]", values.pop().unwrap_or("&[]".into())),
        };
        let underscore = if stem.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "_" };
        let source = files::name(&sources[index]);
        module += &format!(
            "#[doc = {source:?}]\n#[allow(dead_code)]\npub const {underscore}{}: {kind} = {value};\n",
            stem.to_uppercase()
        );
    }
    if module.contains("aligned!(") {
        module.insert_str(0, ALIGNED);
    }
    plan.files.push((out_dir.join(format!("{name}.rs")), module.into_bytes()));
    Ok(written)
}

/// The driver reads an image's header in place, and `include_bytes!` alone promises no alignment.
const ALIGNED: &str = "macro_rules! aligned {
    ($path:literal) => {{
        #[repr(C, align(16))]
        struct Aligned<T: ?Sized>(T);
        const IMAGE: &Aligned<[u8]> = &Aligned(*include_bytes!($path));
        &IMAGE.0
    }};
}
";
