//! Where the shared cache is, and how large it may grow.

use std::io;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Result, files, private};
use cuda_link_core::context::{Machine, Variables};

/// No folder of the user's has this name. A new format gets a new one, so that releases never
/// misread each other's files.
pub(super) const FORMAT: &str = "cuda-link-v1";
const DEFAULT_LIMIT: u64 = 5_000_000_000;
const TAG: &str =
    "Signature: 8a477f597d28d172789f06886806bc55\n# This folder is cuda-link's cache of kernels.\n";

#[derive(Clone)]
pub struct Location {
    /// The folder that the user knows. It may hold other things too.
    pub dir: PathBuf,
    /// The folder below `dir` that has our files.
    pub files: PathBuf,
    /// In bytes.
    pub limit: u64,
    pub is_default: bool,
}

impl Location {
    pub fn new(dir: PathBuf) -> Location {
        Location {
            files: dir.join(FORMAT),
            dir,
            limit: DEFAULT_LIMIT,
            is_default: false,
        }
    }

    /// Reads the user's settings. Returns `None` if the cache is off, or if there is no home
    /// folder.
    pub fn find(env: &Variables, machine: &Machine) -> Result<Option<Location>> {
        let limit = match env.setting("CUDA_LINK_CACHE_SIZE")? {
            Some(setting) => setting.size()?,
            None => DEFAULT_LIMIT,
        };
        let named = env
            .setting("CUDA_LINK_CACHE")?
            .filter(|setting| setting.flag() != Ok(true));
        let Some(setting) = named else {
            let default = machine
                .cache_dir(env)
                .map(|dir| Location::new(dir.join("kernels")));
            return Ok(default.map(|default| Location {
                limit,
                is_default: true,
                ..default
            }));
        };
        if setting.flag() == Ok(false) || setting.value.eq_ignore_ascii_case("none") {
            return Ok(None);
        }
        // Each package's script runs in its own folder, so a relative path would be many caches.
        let path = Path::new(&setting.value);
        if path.is_relative() && !path.starts_with("~") {
            return Err(setting.invalid("the full path of a folder, or to off"));
        }
        Ok(Some(Location {
            limit,
            ..Location::new(machine.path(path))
        }))
    }

    /// Makes the folder, and makes sure that nobody else can put code into it.
    pub fn prepare(&self) -> io::Result<()> {
        private::ensure_dir(&self.files)?;
        files::write(&self.files.join("CACHEDIR.TAG"), TAG.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use cuda_link_core::testing::{LINUX, context};

    use super::*;

    #[test]
    fn a_size_has_a_unit() {
        let dir = std::env::temp_dir();
        let limit = |size: &str| {
            let context = context(
                LINUX,
                &[
                    ("CUDA_LINK_CACHE", dir.to_str().unwrap()),
                    ("CUDA_LINK_CACHE_SIZE", size),
                ],
            );
            Location::find(&context.env, &context.machine)
                .ok()
                .map(|location| location.unwrap().limit)
        };
        let sizes = [
            ("", 5_000_000_000),
            ("7b", 7),
            ("500M", 500_000_000),
            (" \"1.5 gb\"", 1_500_000_000),
            ("2GiB", 2 << 30),
        ];
        for (text, bytes) in sizes {
            assert_eq!(limit(text), Some(bytes), "{text}");
        }
        for text in ["5", "0G", "-1G", "G", "1,5G", "5 apples", "nanG"] {
            assert_eq!(limit(text), None, "{text}");
        }
    }
}
