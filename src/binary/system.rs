//! What the target system brings itself: its library folders, and the libraries that are never ours to ship.

use std::path::{Path, PathBuf};

use super::short_name;
use super::source::{Source, text_in, value_in};
use crate::context::Context;
use crate::files;
use crate::lean::Gather;
use crate::target::{Os, Target};

const C_LIBRARY: &[&str] = &["c", "m", "dl", "rt", "pthread", "util", "resolv", "mvec", "anl", "ld64"];

/// DLLs that come with Windows. They stand in for its system folder where that cannot be seen.
const WINDOWS_OWN: &str = "advapi32 bcrypt bcryptprimitives cfgmgr32 combase comctl32 comdlg32 crypt32 d3d11 d3d12 \
    dbghelp dnsapi dwmapi dxcore dxgi gdi32 imagehlp imm32 iphlpapi kernel32 kernelbase msvcrt mswsock ncrypt \
    netapi32 ntdll ole32 oleaut32 opengl32 pdh powrprof propsys psapi rpcrt4 secur32 setupapi shell32 shlwapi \
    ucrtbase user32 userenv uxtheme version winhttp wininet winmm wintrust ws2_32 wsock32";

/// Whether the operating system itself provides this library.
pub(crate) fn is_os_library(os: Os, name: &str) -> bool {
    match os {
        Os::Windows => {
            let name = name.to_ascii_lowercase();
            let stem = name.trim_end_matches(".dll");
            stem.starts_with("api-ms-") || stem.starts_with("ext-ms-") || WINDOWS_OWN.split(' ').any(|own| own == stem)
        }
        Os::Apple => name.starts_with("/usr/lib/") || name.starts_with("/System/"),
        Os::Linux | Os::Other => C_LIBRARY.contains(&&*short_name(name)) || short_name(name).starts_with("ld-"),
    }
}

/// Whether this library comes with the GPU driver, and so must match the machine that runs the program.
pub(crate) fn is_driver(name: &str) -> bool {
    let name = short_name(name);
    ["cuda", "nvcuda", "nvml", "dxcore"].contains(&&*name) || name.starts_with("nvidia-")
}

/// Whether this is a compiler's support library, which a Rust program may ask for by itself.
pub(crate) fn is_compiler_runtime(name: &str) -> bool {
    ["stdc++", "gcc_s", "gomp"].contains(&&*short_name(name))
}

/// Whether this DLL is part of the Visual C++ redistributable.
pub(crate) fn is_vc_runtime(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["vcruntime1", "msvcp1", "vcomp1", "concrt1"].iter().any(|prefix| name.starts_with(prefix))
}

/// Whether a folder holds a driver or a stand-in for one. In an rpath it would hide the machine's own driver.
pub(crate) fn is_driver_folder(dir: &Path) -> bool {
    ["stubs", "compat", "compat/lib", "compat/lib.real", "wsl/lib", "opengl-driver/lib"]
        .iter()
        .any(|end| dir.ends_with(end))
}

pub(crate) struct System {
    pub target: Target,
    /// The folders that the linker and the loader search without being told.
    pub folders: Vec<PathBuf>,
    /// Whether the target's own files can be seen from here.
    pub visible: bool,
    /// Library names and files from the loader's cache.
    cache: Vec<u8>,
    configured: Vec<PathBuf>,
    root: PathBuf,
}

impl System {
    pub fn new(context: &Context, target: &Target) -> System {
        let root = context.system_path("/");
        let host = &context.env.host;
        let visible = context.sysroot.is_some() || (host.os, host.cpu) == (target.os, target.cpu);
        let (mut cache, mut configured) = (Vec::new(), Vec::new());
        let folders = match target.os {
            Os::Windows if context.sysroot.is_some() => context.system_matches("[W]indows/[S]ystem32"),
            Os::Windows => {
                context.env.untracked("SystemRoot").map(|dir| Path::new(dir).join("System32")).into_iter().gather()
            }
            Os::Apple => vec![root.join("usr/lib")],
            Os::Linux | Os::Other => {
                let source = Source::open(&root.join("etc/ld.so.cache")).ok().filter(|_| visible);
                cache = source.and_then(|source| source.bytes(0, source.len).ok()).unwrap_or_default();
                if visible && cache.is_empty() {
                    configured = configured_folders(context);
                }
                let names = [format!("lib/{}", target.multiarch()), "lib64".to_owned(), "lib".to_owned()];
                names.iter().flat_map(|name| [root.join(name), root.join("usr").join(name)]).gather()
            }
        };
        System { target: target.clone(), folders, visible, cache, configured, root }
    }

    pub fn is_default_folder(&self, dir: &Path) -> bool {
        self.folders.iter().any(|folder| folder == dir) || self.folders.contains(&files::real(dir))
    }

    /// The files that the loader tries for `name` when nothing else leads to it.
    pub fn candidates(&self, name: &str) -> Vec<PathBuf> {
        let cached =
            cached_paths(&self.cache, name).into_iter().map(|path| self.root.join(path.trim_start_matches('/')));
        cached.chain(self.configured.iter().chain(&self.folders).map(|dir| dir.join(name))).gather()
    }
}

/// The folders in `ld.so.conf`, which stand in for a cache that has not been made.
fn configured_folders(context: &Context) -> Vec<PathBuf> {
    let lists = ["etc/ld.so.conf.d/*.conf", "etc/ld.so.conf"].into_iter().flat_map(|name| context.system_matches(name));
    let text = lists.filter_map(|list| files::read_text(&list).ok()).gather();
    let lines = text.iter().flat_map(|text| text.lines()).map(str::trim);
    lines.filter(|line| line.starts_with('/')).map(|line| context.system_path(line)).gather()
}

/// Looks `name` up in glibc's cache: a 48-byte header, then 24-byte entries of flags, name, path and CPU features.
fn cached_paths(cache: &[u8], name: &str) -> Vec<String> {
    const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
    let word = |bytes, at| {
        value_in::<object::U32<object::LittleEndian>>(bytes, at).map_or(0, |w| w.get(object::LittleEndian) as usize)
    };
    // Before glibc 2.32 a table in an older format comes first.
    let skipped = if cache.starts_with(b"ld.so-1.7.0") { (16 + 12 * word(cache, 12)).next_multiple_of(8) } else { 0 };
    let Some(cache) = cache.get(skipped..).filter(|cache| cache.starts_with(MAGIC)) else { return Vec::new() };
    let wanted = format!("{name}\0");
    let mut paths = Vec::new();
    for entry in cache.get(48..).unwrap_or_default().chunks_exact(24).take(word(cache, 20)) {
        let key = u32::from_le_bytes([entry[4], entry[5], entry[6], entry[7]]) as usize;
        if cache.get(key..key + wanted.len()) == Some(wanted.as_bytes()) && entry[16..] == [0; 8] {
            paths.extend(text_in(cache, word(entry, 8)));
        }
    }
    paths
}
