//! PTX, cubin and fatbin files under names that a crate can rely on, and the Rust file that embeds
//! them.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Code, Finding, Result, files, text};
use cuda_link_core::plan::Plan;

use crate::kernels::batch::Unit;
use crate::kernels::spec::Output;

/// A source's stem with the `depth - 1` folders above it, as part of a Rust name.
fn tail(source: &Path, depth: usize) -> String {
    let parts: Vec<_> = source
        .with_extension("")
        .iter()
        .map(|part| part.to_string_lossy().into_owned())
        .collect();
    let joined = parts[parts.len().saturating_sub(depth)..].join("_");
    joined
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// Each source's stem, with as much of its folder as tells it from the others.
fn names(sources: &[PathBuf]) -> Result<Vec<String>> {
    let mut names: Vec<Option<String>> = vec![None; sources.len()];
    for depth in 1..=sources
        .iter()
        .map(|source| source.iter().count())
        .max()
        .unwrap_or(0)
    {
        let tails: Vec<_> = sources.iter().map(|source| tail(source, depth)).collect();
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for tail in &tails {
            *counts.entry(tail).or_default() += 1;
        }
        for (name, tail) in names
            .iter_mut()
            .zip(&tails)
            .filter(|(_, tail)| counts[tail.as_str()] == 1)
        {
            name.get_or_insert_with(|| tail.clone());
        }
        if names.iter().all(Option::is_some) {
            break;
        }
    }
    let names: Vec<_> = names
        .into_iter()
        .zip(sources)
        .map(|(name, source)| name.unwrap_or_else(|| tail(source, 1)))
        .collect();
    let mut owners = HashMap::new();
    for (name, source) in names.iter().zip(sources) {
        if let Some(other) = owners.insert(name, source) {
            let both = text::join_paths(&[other, source]);
            let what = format!("{both} would both be embedded as {}", name.to_uppercase());
            return Err(Finding::fault(Code::KernelSource, what).fix("rename one of them"));
        }
    }
    Ok(names)
}

pub(crate) struct Embedding<'a> {
    pub out_dir: &'a Path,
    pub work_dir: &'a Path,
    pub name: &'a str,
    pub output: Output,
}

impl Embedding<'_> {
    /// Adds `OUT_DIR/<name>/…` and `OUT_DIR/<name>.rs` to the plan, and returns the files in that
    /// folder. A source without objects gets an empty constant.
    pub fn add_to(
        &self,
        plan: &mut Plan,
        sources: &[PathBuf],
        units: &[Unit<'_>],
    ) -> Result<Vec<PathBuf>> {
        let mut module = String::from("// Written by cuda-link.\n");
        let (mut written, mut by_source) =
            (Vec::new(), units.chunk_by(|a, b| a.source == b.source));
        for (source, stem) in sources.iter().zip(names(sources)?) {
            let mut values = Vec::new();
            for unit in by_source.next().unwrap_or_default() {
                let infix = unit
                    .architecture
                    .as_ref()
                    .map(|name| format!(".{name}"))
                    .unwrap_or_default();
                let file = format!("{stem}{infix}.{}", self.output.name());
                let path = self.out_dir.join(self.name).join(&file);
                values.push(self.value(&file, unit));
                plan.copies.push((unit.object.clone(), path.clone()));
                written.push(path);
            }
            module += &self.constant(source, &stem, values);
        }
        if module.contains("aligned!(") {
            module.insert_str(0, ALIGNED);
        }
        plan.files.push((
            self.out_dir.join(format!("{}.rs", self.name)),
            module.into_bytes(),
        ));
        self.remove_all_but(&written, plan);
        Ok(written)
    }

    fn value(&self, file: &str, unit: &Unit<'_>) -> String {
        // A full path would break when the target folder moves.
        let path = format!("concat!(env!(\"OUT_DIR\"), \"/{}/{file}\")", self.name);
        match &unit.architecture {
            Some(architecture) => format!("({architecture:?}, aligned!({path}))"),
            None if self.output == Output::Ptx => format!("include_str!({path})"),
            None => format!("aligned!({path})"),
        }
    }

    fn constant(&self, source: &Path, stem: &str, mut values: Vec<String>) -> String {
        let (kind, value) = match self.output {
            Output::Ptx => ("&str", values.pop().unwrap_or("\"\"".into())),
            Output::Cubin => ("&[(&str, &[u8])]", format!("&[{}]", values.join(", "))),
            Output::Fatbin | Output::Library => ("&[u8]", values.pop().unwrap_or("&[]".into())),
        };
        let underscore = if stem.starts_with(|c: char| c.is_ascii_alphabetic()) {
            ""
        } else {
            "_"
        };
        let (doc, name) = (files::name(source), stem.to_uppercase());
        format!(
            "#[doc = {doc:?}]\n#[allow(dead_code)]\npub const {underscore}{name}: {kind} = {value};\n"
        )
    }

    /// The image of a source that is gone must not stay within reach of `include_bytes!`.
    fn remove_all_but(&self, written: &[PathBuf], plan: &mut Plan) {
        let (list, names) = (
            self.work_dir.join("embedded"),
            Vec::from_iter(written.iter().map(|path| files::name(path))),
        );
        let current: HashSet<_> = names.iter().map(String::as_str).collect();
        for gone in files::read_text(&list)
            .unwrap_or_default()
            .lines()
            .filter(|name| !current.contains(name))
        {
            let _ = fs::remove_file(self.out_dir.join(self.name).join(gone));
        }
        let lines = names.join("\n");
        plan.files.push((list, lines.into_bytes()));
    }
}

/// The driver reads an image's header in place, and `include_bytes!` alone promises no alignment.
const ALIGNED: &str = "macro_rules! aligned {
    ($path:expr) => {{
        #[repr(C, align(16))]
        struct Aligned<T: ?Sized>(T);
        const IMAGE: &Aligned<[u8]> = &Aligned(*include_bytes!($path));
        &IMAGE.0
    }};
}
";
