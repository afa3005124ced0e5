//! Where the shared cache is, and how large it may grow.

use std::io;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Result, files, private};
use cuda_link_core::context::{Machine, Variables};

/// No folder of the user's has this name. Another format gets another, so releases never misread each other's files.
pub(super) const FORMAT: &str = "cuda-link-v1";
const DEFAULT_LIMIT: u64 = 5_000_000_000;
const TAG: &str =
    "Signature: 8a477f597d28d172789f06886806bc55\n# This folder is cuda-link's cache of kernels.\n";

pub struct Location {
    /// The folder that `CUDA_LINK_CACHE` names. It may hold other things, so only `files` below it is ours.
    pub dir: PathBuf,
    pub files: PathBuf,
    /// In bytes.
    pub limit: u64,
    pub is_default: bool,
}

impl Location {
    /// Nothing if the cache is off, or there is no home for it.
    pub fn find(env: &Variables, machine: &Machine) -> Result<Option<Location>> {
        let limit = env
            .setting("CUDA_LINK_CACHE_SIZE")?
            .map(|setting| setting.size())
            .transpose()?;
        let named = match env.setting("CUDA_LINK_CACHE")? {
            Some(setting)
                if setting.flag() == Ok(false) || setting.value.eq_ignore_ascii_case("none") =>
            {
                return Ok(None);
            }
            Some(setting) if setting.flag() == Ok(true) => None,
            // Each package's script runs in its own folder, so a relative path would be many caches.
            Some(setting)
                if Path::new(&setting.value).is_relative()
                    && !Path::new(&setting.value).starts_with("~") =>
            {
                return Err(setting.invalid("the full path of a folder, or to off"));
            }
            setting => setting.map(|setting| machine.path(setting.value)),
        };
        let is_default = named.is_none();
        let dir = named.or_else(|| Some(machine.cache_dir(env)?.join("kernels")));
        Ok(dir.map(|dir| Location {
            files: dir.join(FORMAT),
            dir,
            limit: limit.unwrap_or(DEFAULT_LIMIT),
            is_default,
        }))
    }

    /// Makes the folder, and makes sure that nobody else can put code into it.
    pub(super) fn prepare(&self) -> io::Result<()> {
        private::claim(&self.files)?;
        files::write(&self.files.join("CACHEDIR.TAG"), TAG.as_bytes())
    }
}
