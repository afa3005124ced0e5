//! The one policy on who provides a library, and so whether a build has to find it and a bundle to take it.

use std::path::Path;

use crate::base::Os;
use crate::binary::short_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// Every machine of that platform has it.
    Os,
    /// It comes with the GPU driver, and so must match the machine that runs the program.
    Driver,
    /// A package of this machine's system. The loader finds it unaided, but another machine may lack it.
    Distribution,
    /// It came with libtorch, a toolkit or the user. The program has to be told where it is.
    Install,
}

const C_LIBRARY: &[&str] = &[
    "c", "m", "dl", "rt", "pthread", "util", "resolv", "mvec", "anl", "ld64",
];

/// DLLs that come with Windows. They stand in for its system folder where that cannot be seen.
const WINDOWS_OWN: &str = "advapi32 bcrypt bcryptprimitives cfgmgr32 combase comctl32 comdlg32 crypt32 d3d11 d3d12 \
    dbghelp dnsapi dwmapi dxcore dxgi gdi32 imagehlp imm32 iphlpapi kernel32 kernelbase msvcrt mswsock ncrypt \
    netapi32 ntdll ole32 oleaut32 opengl32 pdh powrprof propsys psapi rpcrt4 secur32 setupapi shell32 shlwapi \
    ucrtbase user32 userenv uxtheme version winhttp wininet winmm wintrust ws2_32 wsock32";

impl Provider {
    /// Who is expected to provide a library, going by its name alone.
    pub fn by_name(os: Os, name: &str) -> Provider {
        if is_os_library(os, name) {
            Provider::Os
        } else if is_driver(name) {
            Provider::Driver
        } else if is_compiler_runtime(name) || is_vc_runtime(name) || name == "libz.so.1" {
            // A wheel may count on these.
            Provider::Distribution
        } else {
            Provider::Install
        }
    }

    /// Who provided a library that the loader found, in one of the system's folders or elsewhere.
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
                || WINDOWS_OWN.split(' ').any(|own| own == stem)
        }
        Os::Apple => name.starts_with("/usr/lib/") || name.starts_with("/System/"),
        Os::Linux | Os::Other => {
            C_LIBRARY.contains(&&*short_name(name)) || short_name(name).starts_with("ld-")
        }
    }
}

pub fn is_driver(name: &str) -> bool {
    let name = short_name(name);
    ["cuda", "nvcuda", "nvml", "dxcore"].contains(&&*name) || name.starts_with("nvidia-")
}

/// Whether this is a compiler's support library, which a Rust program may ask for by itself.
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

/// Whether a folder holds a driver or a stand-in for one. In an rpath it would hide the machine's own driver.
pub fn is_driver_folder(dir: &Path) -> bool {
    let ends = [
        "stubs",
        "compat",
        "compat/lib",
        "compat/lib.real",
        "wsl/lib",
        "opengl-driver/lib",
    ];
    ends.iter().any(|end| dir.ends_with(end))
}
