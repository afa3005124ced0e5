//! Classifies a library by who provides it. That decides whether a build has to find the library,
//! and whether a bundle has to include it.

use std::path::Path;

use crate::base::Os;
use crate::binary::short_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// The operating system: every machine of the platform has the library.
    Os,
    /// The GPU driver: the library must match the machine that runs the program.
    Driver,
    /// A system package: the loader finds the library unaided, but another machine may lack it.
    Distribution,
    /// libtorch, a toolkit or the user: the program has to be told where the library is.
    Install,
}

/// The parts of glibc.
const C_LIBRARY: &[&str] = &[
    "c", "m", "dl", "rt", "pthread", "util", "resolv", "mvec", "anl", "ld64",
];

/// The DLLs that come with Windows. A cross build has no System32 to look in.
const WINDOWS_DLLS: &str = "advapi32 bcrypt bcryptprimitives cfgmgr32 combase comctl32 comdlg32 \
    crypt32 d3d11 d3d12 dbghelp dnsapi dwmapi dxcore dxgi gdi32 imagehlp imm32 iphlpapi kernel32 \
    kernelbase msvcrt mswsock ncrypt netapi32 ntdll ole32 oleaut32 opengl32 pdh powrprof propsys \
    psapi rpcrt4 secur32 setupapi shell32 shlwapi ucrtbase user32 userenv uxtheme version winhttp \
    wininet winmm wintrust ws2_32 wsock32";

/// The parts of NVIDIA's driver whose names do not have `nvidia`.
const DRIVER: &str = "cuda nvcuda nvml dxcore nvcuvid nvoptix cudadebugger nvcudadebugger nvcuextend \
    nvapi nvapi64 nvencodeapi nvencodeapi64 nvofapi nvofapi64";

impl Provider {
    /// Classifies a library by its name alone.
    pub fn by_name(os: Os, name: &str) -> Provider {
        if is_os_library(os, name) {
            Provider::Os
        } else if is_driver(name) {
            Provider::Driver
        } else if is_compiler_runtime(name) || is_vc_runtime(name) || name == "libz.so.1" {
            // A wheel may assume that the system has these.
            Provider::Distribution
        } else {
            Provider::Install
        }
    }

    /// Classifies a library that the loader found, in a system folder or elsewhere.
    pub fn of_found(os: Os, name: &str, is_in_system: bool) -> Provider {
        match Provider::by_name(os, name) {
            fixed @ (Provider::Os | Provider::Driver) => fixed,
            _ if !is_in_system => Provider::Install,
            _ if os == Os::Windows => Provider::Os,
            _ => Provider::Distribution,
        }
    }
}

fn is_os_library(os: Os, name: &str) -> bool {
    match os {
        Os::Windows => {
            let name = name.to_ascii_lowercase();
            let stem = name.trim_end_matches(".dll");
            stem.starts_with("api-ms-")
                || stem.starts_with("ext-ms-")
                || WINDOWS_DLLS.split(' ').any(|dll| dll == stem)
        }
        Os::Apple => name.starts_with("/usr/lib/") || name.starts_with("/System/"),
        Os::Linux | Os::Other => {
            C_LIBRARY.contains(&&*short_name(name)) || short_name(name).starts_with("ld-")
        }
    }
}

pub fn is_driver(name: &str) -> bool {
    let name = short_name(name);
    DRIVER.split(' ').any(|part| part == name)
        || name.starts_with("nvidia-")
        || name.ends_with("_nvidia")
}

/// Whether `name` is one of gcc's runtime libraries, which a Rust program may also link directly.
pub fn is_compiler_runtime(name: &str) -> bool {
    ["stdc++", "gcc_s", "gomp"].contains(&&*short_name(name))
}

/// Whether this DLL is part of the Visual C++ redistributable.
pub fn is_vc_runtime(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["vcruntime1", "msvcp1", "vcomp1", "concrt1"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

/// Whether a folder holds a driver or a stub of one. In an rpath, such a folder would hide the
/// machine's real driver.
pub fn is_driver_folder(dir: &Path) -> bool {
    let ends = [
        "stubs",
        "compat",
        "compat/lib",
        "compat/lib.real",
        "wsl/lib",
        "opengl-driver/lib",
        "local/nvidia/lib64",
        // A Jetson's.
        "aarch64-linux-gnu/tegra",
        "aarch64-linux-gnu/tegra-egl",
        "aarch64-linux-gnu/nvidia",
    ];
    ends.iter().any(|end| dir.ends_with(end))
}
