//! PTX, cubin and fatbin files under names that a crate can rely on, and the Rust file that embeds them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::{Code, Finding, Result, files, text};
use crate::kernels::spec::Output;
use crate::kernels::toolchain::Unit;
use crate::plan::{Plan, path_text};

/// Each source's stem, with as much of its folder as tells it from the others.
fn names(sources: &[PathBuf]) -> Result<Vec<String>> {
    let tail = |source: &Path, depth: usize| {
        let parts: Vec<_> = source.with_extension("").iter().map(|part| part.to_string_lossy().into_owned()).collect();
        let joined = parts[parts.len().saturating_sub(depth)..].join("_");
        joined.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    };
    let name = |source: &PathBuf| {
        let is_unique =
            |&depth: &usize| sources.iter().all(|other| other == source || tail(other, depth) != tail(source, depth));
        tail(source, (1..=source.iter().count()).find(is_unique).unwrap_or(1))
    };
    let names: Vec<_> = sources.iter().map(name).collect();
    for (name, source) in names.iter().zip(sources) {
        if let Some((_, other)) = names.iter().zip(sources).find(|(own, other)| *own == name && *other != source) {
            let what =
                format!("{} would both be embedded as {}", text::join_paths(&[other, source]), name.to_uppercase());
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
    /// Adds `OUT_DIR/<name>/…` and `OUT_DIR/<name>.rs` to the plan, and returns the files in that folder.
    /// A source without objects gets an empty constant.
    pub fn add_to(&self, plan: &mut Plan, sources: &[PathBuf], objects: &[(Unit, PathBuf)]) -> Result<Vec<PathBuf>> {
        let mut module = String::from("// Written by cuda-link.\n");
        let mut written = Vec::new();
        for (source, stem) in sources.iter().zip(names(sources)?) {
            let mut values = Vec::new();
            for (unit, object) in objects.iter().filter(|(unit, _)| unit.source == *source) {
                let infix = unit.architecture.as_ref().map(|name| format!(".{name}")).unwrap_or_default();
                let path = self.out_dir.join(self.name).join(format!("{stem}{infix}.{}", self.output.name()));
                let contents = fs::read(object).map_err(Finding::reading(object))?;
                values.push(self.value(path_text(&path)?, unit));
                plan.files.push((path.clone(), contents));
                written.push(path);
            }
            module += &self.constant(source, &stem, values);
        }
        if module.contains("aligned!(") {
            module.insert_str(0, ALIGNED);
        }
        plan.files.push((self.out_dir.join(format!("{}.rs", self.name)), module.into_bytes()));
        self.remove_all_but(&written, plan);
        Ok(written)
    }

    fn value(&self, path: &str, unit: &Unit) -> String {
        match &unit.architecture {
            Some(architecture) => format!("({architecture:?}, aligned!({path:?}))"),
            None if self.output == Output::Ptx => format!("include_str!({path:?})"),
            None => format!("aligned!({path:?})"),
        }
    }

    fn constant(&self, source: &Path, stem: &str, mut values: Vec<String>) -> String {
        let (kind, value) = match self.output {
            Output::Ptx => ("&str", values.pop().unwrap_or("\"\"".into())),
            Output::Cubin => ("&[(&str, &[u8])]", format!("&[{}]", values.join(", "))),
            Output::Fatbin | Output::Library => ("&[u8]", values.pop().unwrap_or("&[]".into())),
        };
        let underscore = if stem.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "_" };
        let (doc, name) = (files::name(source), stem.to_uppercase());
        format!("#[doc = {doc:?}]\n#[allow(dead_code)]\npub const {underscore}{name}: {kind} = {value};\n")
    }

    /// The image of a source that is gone must not stay within reach of `include_bytes!`.
    fn remove_all_but(&self, written: &[PathBuf], plan: &mut Plan) {
        let list = self.work_dir.join("embedded");
        for before in files::read_text(&list).unwrap_or_default().lines() {
            if !written.iter().any(|own| own == Path::new(before)) {
                let _ = fs::remove_file(before);
            }
        }
        let lines: String = written.iter().map(|path| format!("{}\n", path.display())).collect();
        plan.files.push((list, lines.into_bytes()));
    }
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
