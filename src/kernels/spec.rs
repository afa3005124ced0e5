//! What the user asked of `Kernels`, as plain data.

use std::path::PathBuf;

use cuda_link_compile::engine::Action;
use cuda_link_core::context::Setting;
use cuda_link_core::package::Choices;

/// What [`Kernels`](crate::Kernels) makes.
///
/// All but `Library` link nothing. They write `OUT_DIR/<name>.rs`, with a constant for each source
/// file: `SCALE` for `scale.cu`.
///
/// ```no_run
/// cuda_link::Kernels::new().file("src/scale.cu").output(cuda_link::Output::Ptx).compile("kernels");
/// // in the crate: mod kernels { include!(concat!(env!("OUT_DIR"), "/kernels.rs")); }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// A static library, which is linked together with the CUDA runtime.
    #[default]
    Library,
    /// PTX for the lowest architecture, as a `&str`.
    Ptx,
    /// Machine code, as a `&[(&str, &[u8])]` of architectures and their cubins.
    Cubin,
    /// All architectures in one image, as a `&[u8]`.
    Fatbin,
}

impl Output {
    /// Also the extension of an embedded file.
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub(crate) fn action(self) -> Action {
        match self {
            Output::Library => Action::Object,
            Output::Ptx => Action::Ptx,
            Output::Cubin => Action::Cubin,
            Output::Fatbin => Action::Fatbin,
        }
    }

    pub(crate) fn made_by(action: Action) -> Output {
        match action {
            Action::Object => Output::Library,
            Action::Ptx => Output::Ptx,
            Action::Cubin => Output::Cubin,
            Action::Fatbin => Output::Fatbin,
        }
    }
}

/// How [`Kernels`](crate::Kernels) links the CUDA runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cudart {
    /// Into the program, which then starts anywhere.
    Static,
    /// As a shared library, which the program is made to find. Other crates and libraries can then
    /// use the same one.
    Shared,
    /// Not at all, for a program that gets it from elsewhere.
    None,
}

/// What may differ from file to file.
#[derive(Clone, Debug, Default)]
pub(crate) struct FileSpec {
    pub includes: Vec<PathBuf>,
    pub defines: Vec<String>,
    pub standard: Option<String>,
    pub per_thread_stream: Option<bool>,
    pub flags: Vec<String>,
    pub host_flags: Vec<String>,
    /// Lists, each under the name of the method that gave it.
    pub architectures: Vec<Setting>,
    /// Lists from nvcc's own variables, which add to any other.
    pub inherited_architectures: Vec<Setting>,
}

impl FileSpec {
    pub fn define(&mut self, name: &str, value: Option<&str>) {
        self.defines
            .push(value.map_or(name.to_owned(), |value| format!("{name}={value}")));
    }

    pub fn add_architectures(&mut self, method: &str, list: &str) {
        self.architectures
            .push(Setting::new(method.to_owned(), list));
    }

    /// Puts one call of `customize` on top of these options.
    pub fn apply(&mut self, custom: &FileSpec) {
        let name = |define: &String| define.split('=').next().map(str::to_owned);
        self.defines
            .retain(|old| custom.defines.iter().all(|new| name(new) != name(old)));
        self.defines.extend_from_slice(&custom.defines);
        self.includes.splice(..0, custom.includes.iter().cloned());
        self.flags.extend_from_slice(&custom.flags);
        self.host_flags.extend_from_slice(&custom.host_flags);
        self.standard = custom.standard.clone().or(self.standard.take());
        self.per_thread_stream = custom.per_thread_stream.or(self.per_thread_stream);
        if !custom.architectures.is_empty() {
            self.architectures.clone_from(&custom.architectures);
            self.inherited_architectures.clear();
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Spec {
    pub files: Vec<PathBuf>,
    pub globs: Vec<String>,
    pub excludes: Vec<String>,
    pub common: FileSpec,
    /// Patterns, each with the options of its files.
    pub customs: Vec<(String, FileSpec)>,
    pub requires_architectures: bool,
    pub torch: bool,
    /// How shared libraries are linked.
    pub choices: Choices,
    pub cudart: Option<Cudart>,
    pub hip: Option<bool>,
    pub separate: bool,
    pub device_debug: bool,
    pub debug_info: bool,
    /// The flags ask nvcc to keep its intermediate files, and say where.
    pub asks_to_keep: bool,
    pub has_keep_folder: bool,
    pub output: Output,
    pub jobs: Option<usize>,
}
