//! Reads the `METADATA` file of a Python package.

use std::path::Path;

use cuda_link_core::base::files;
use cuda_link_core::check::wheel::TorchRequirement;

/// The text of the file.
pub(super) struct Metadata(pub String);

impl Metadata {
    /// Reads the file in a `.dist-info` folder. A missing file counts as empty.
    pub fn installed(dist_info: &Path) -> Metadata {
        Metadata(files::read_text(&dist_info.join("METADATA")).unwrap_or_default())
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

    /// Returns the package's requirement on torch, ignoring those of its extras.
    pub fn torch(&self) -> TorchRequirement {
        let always = self
            .requirements()
            .filter(|line| !line.contains("extra =="));
        TorchRequirement::among(&Vec::from_iter(always.map(String::from)))
    }
}
