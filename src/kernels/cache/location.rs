//! Where the shared cache is, and how large it may grow.

use std::fs::{self, DirBuilder};
use std::io;
use std::path::{Path, PathBuf};

use crate::base::{Os, Result, files};
use crate::context::{Machine, Setting, Variables};

/// Another format gets another folder, so releases that differ in it never read each other's files.
const FORMAT: &str = "v1";
const DEFAULT_LIMIT: u64 = 5_000_000_000;
const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n# This folder is cuda-link's cache of kernels.\n";

pub(crate) struct Location {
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
        let limit = env.setting("CUDA_LINK_CACHE_SIZE")?.map(|setting| size(&setting)).transpose()?;
        let named = match env.setting("CUDA_LINK_CACHE")? {
            Some(setting) if setting.flag() == Ok(false) || setting.value.eq_ignore_ascii_case("none") => {
                return Ok(None);
            }
            Some(setting) if setting.flag() == Ok(true) => None,
            // Each package's script runs in its own folder, so a relative path would be many caches.
            Some(setting) if Path::new(&setting.value).is_relative() && !Path::new(&setting.value).starts_with("~") => {
                return Err(setting.invalid("the full path of a folder, or to off"));
            }
            setting => setting.map(|setting| machine.path(setting.value)),
        };
        let is_default = named.is_none();
        let dir = named.or_else(|| Some(user_caches(env, machine)?.join("cuda-link").join("kernels")));
        Ok(dir.map(|dir| Location { files: dir.join(FORMAT), dir, limit: limit.unwrap_or(DEFAULT_LIMIT), is_default }))
    }

    /// Makes the folder, and makes sure that nobody else can put code into it.
    pub(super) fn prepare(&self) -> io::Result<()> {
        create_private(&self.files)?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, PermissionsExt};
            let folder = fs::metadata(&self.files)?;
            #[allow(unsafe_code)]
            // SAFETY: the call takes nothing, and cannot fail.
            if folder.uid() != unsafe { libc::geteuid() } {
                return Err(io::Error::other("it belongs to another user"));
            }
            if folder.mode() & 0o077 != 0 {
                fs::set_permissions(&self.files, fs::Permissions::from_mode(0o700))?;
            }
        }
        files::write(&self.files.join("CACHEDIR.TAG"), TAG.as_bytes())
    }
}

pub(super) fn create_private(dir: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)
}

/// These do not change a result, so they are not watched.
fn user_caches(env: &Variables, machine: &Machine) -> Option<PathBuf> {
    let named = |name| env.untracked(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
    // A sandbox may name a home that is not there, such as Nix's /homeless-shelter, which must not be made.
    let home = machine.home.as_ref().filter(|home| home.is_absolute() && home.is_dir());
    match machine.host.os {
        Os::Windows => named("LOCALAPPDATA"),
        Os::Apple => home.map(|home| home.join("Library/Caches")),
        Os::Linux | Os::Other => named("XDG_CACHE_HOME").or(home.map(|home| home.join(".cache"))),
    }
}

/// The bytes in `500M`, `1.5 GB` or `2GiB`. A bare number could be bytes or gigabytes, so it is refused.
fn size(setting: &Setting) -> Result<u64> {
    let text = setting.value.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let prefix = unit.strip_suffix('b').unwrap_or(unit);
    let (prefix, base) = prefix.strip_suffix('i').map_or((prefix, 1000_f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|own| *own == prefix).filter(|_| !unit.is_empty());
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => Ok((number * base.powi(power as i32)) as u64),
        _ => Err(setting.invalid("a size with its unit, such as 500M or 20G")),
    }
}
