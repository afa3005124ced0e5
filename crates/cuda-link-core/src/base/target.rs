//! A target triple and its file-naming rules. The target is a value, never a `cfg!`, so that cross
//! builds work and every platform's rules can be tested on any host.

use std::env::consts::{ARCH, OS};
use std::fmt;

use super::text;

/// An operating system, as far as linking goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Os {
    Linux,
    Windows,
    Apple,
    #[default]
    Other,
}

/// A CPU architecture that libtorch or CUDA is built for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cpu {
    X86_64,
    Aarch64,
    Ppc64le,
    Riscv64,
    #[default]
    Other,
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Cpu::X86_64 => "x86_64",
            Cpu::Aarch64 => "aarch64",
            Cpu::Ppc64le => "powerpc64le",
            Cpu::Riscv64 => "riscv64",
            Cpu::Other => "an unsupported CPU",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub triple: String,
    pub os: Os,
    pub cpu: Cpu,
}

impl Target {
    pub fn parse(triple: &str) -> Target {
        let has = |name| triple.split('-').any(|part| part == name);
        let os = if has("windows") {
            Os::Windows
        } else if has("apple") {
            Os::Apple
        } else if has("linux") {
            Os::Linux
        } else {
            Os::Other
        };
        let cpu = match triple.split('-').next().unwrap_or_default() {
            "x86_64" | "x86_64h" => Cpu::X86_64,
            "aarch64" | "arm64e" => Cpu::Aarch64,
            "powerpc64le" => Cpu::Ppc64le,
            cpu if cpu.starts_with("riscv64") => Cpu::Riscv64,
            _ => Cpu::Other,
        };
        Target {
            triple: triple.to_owned(),
            os,
            cpu,
        }
    }

    /// Returns the platform that this code runs on, for callers outside a build script.
    pub fn running() -> Target {
        let cpu = ARCH.replace("powerpc64", "powerpc64le");
        let system = OS.replace("macos", "apple");
        let plain = Target::parse(&format!("{cpu}-{system}"));
        if plain.os == Os::Other || plain.cpu == Cpu::Other {
            plain
        } else {
            Target::usual(plain.os, plain.cpu)
        }
    }

    /// Returns the most common target for that system and CPU.
    pub fn usual(os: Os, cpu: Cpu) -> Target {
        let rest = match os {
            Os::Windows => "pc-windows-msvc",
            Os::Apple => "apple-darwin",
            Os::Linux | Os::Other => "unknown-linux-gnu",
        };
        Target {
            triple: format!("{cpu}-{rest}"),
            os,
            cpu,
        }
    }

    /// Whether this platform can run programs built for `other`.
    pub fn runs(&self, other: &Target) -> bool {
        (self.os, self.cpu) == (other.os, other.cpu)
    }

    pub fn is_mingw(&self) -> bool {
        self.os == Os::Windows && !self.triple.ends_with("msvc")
    }

    /// Debian's name for this target's library folder.
    pub fn multiarch(&self) -> String {
        format!("{}-linux-gnu", self.cpu)
    }

    /// The file that the loader opens for the library `name`.
    pub fn shared_library(&self, name: &str) -> String {
        match self.os {
            Os::Windows => format!("{name}.dll"),
            Os::Apple => format!("lib{name}.dylib"),
            Os::Linux | Os::Other => format!("lib{name}.so"),
        }
    }

    /// The file that the linker opens for the shared library `name`.
    pub fn link_library(&self, name: &str) -> String {
        if self.os == Os::Windows {
            format!("{name}.lib")
        } else {
            self.shared_library(name)
        }
    }

    pub fn static_library(&self, name: &str) -> String {
        if self.os == Os::Windows {
            format!("{name}.lib")
        } else {
            format!("lib{name}.a")
        }
    }

    /// The file name of the program `name`.
    pub fn program(&self, name: &str) -> String {
        if self.os == Os::Windows && !name.to_ascii_lowercase().ends_with(".exe") {
            format!("{name}.exe")
        } else {
            name.to_owned()
        }
    }

    pub fn null_device(&self) -> &'static str {
        if self.os == Os::Windows {
            "NUL"
        } else {
            "/dev/null"
        }
    }

    /// The variable that lists folders for this platform's loader.
    pub fn library_path_variable(&self) -> &'static str {
        match self.os {
            Os::Windows => "PATH",
            Os::Apple => "DYLD_LIBRARY_PATH",
            Os::Linux | Os::Other => "LD_LIBRARY_PATH",
        }
    }

    /// The command that sets a variable in this platform's usual shell.
    pub fn set_command(&self, name: &str, value: impl fmt::Display) -> String {
        let value = value.to_string();
        if self.os == Os::Windows {
            format!("$env:{name} = {}", text::powershell_quote(&value))
        } else {
            format!("export {name}={}", text::shell_quote(&value))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{for_seeds, parser_input};

    #[test]
    fn no_text_panics_the_parser() {
        for_seeds(|rng| {
            let input = parser_input(rng);
            Target::parse(&input);
        });
    }
}
