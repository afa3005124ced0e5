//! The `METADATA` file of a Python package.

use std::path::Path;

use cuda_link_core::base::files;
use cuda_link_core::check::wheel::TorchRequirement;

pub(super) struct Metadata(pub String);

impl Metadata {
    /// From a `.dist-info` folder. One without the file states nothing.
    pub fn installed(record: &Path) -> Metadata {
        Metadata(files::read_text(&record.join("METADATA")).unwrap_or_default())
    }

    fn fields(&self, name: &str) -> impl Iterator<Item = &str> {
        let header = self.0.lines().take_while(|line| !line.is_empty());
        header.filter_map(move |line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields(name).next()
    }

    pub fn requirements(&self) -> impl Iterator<Item = &str> {
        self.fields("Requires-Dist")
    }

    pub fn torch(&self) -> TorchRequirement {
        let always = self.requirements().filter(|own| !own.contains("extra =="));
        TorchRequirement::among(&Vec::from_iter(always.map(String::from)))
    }
}
