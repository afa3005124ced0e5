//! What a source asks of any compiler.

use std::path::PathBuf;

use crate::base::{Code, Finding, Result};
use crate::context::{Machine, Variables};
use crate::discover::Libtorch;
use crate::kernels::spec::{Output, Spec};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DebugInfo {
    None,
    /// Line tables for device code and full information for host code, which leave the code as it is.
    Lines,
    /// Unoptimised device code, for a debugger.
    Device,
}

#[derive(Clone)]
pub(crate) struct Options {
    pub output: Output,
    pub includes: Vec<PathBuf>,
    /// Those of the `includes` that came with libtorch or the toolkit.
    pub installed: Vec<PathBuf>,
    pub defines: Vec<String>,
    pub standard: Option<String>,
    pub flags: Vec<String>,
    pub host_flags: Vec<String>,
    pub debug_info: DebugInfo,
    pub is_relocatable: bool,
    pub is_for_torch: bool,
}

impl Options {
    pub fn new(env: &Variables, machine: &Machine, spec: &Spec, libtorch: Option<&Libtorch>) -> Result<Options> {
        let is_bad = |define: &&String| define.contains(['\n', '\r']) || define.starts_with('=') || define.is_empty();
        if let Some(define) = spec.defines.iter().find(is_bad) {
            return Err(Finding::fault(Code::BadValue, format!("{define:?} was given to Kernels::define"))
                .fix("give it a name, and a value on one line"));
        }
        let mut options = Options {
            output: spec.output,
            includes: spec.includes.iter().map(|dir| machine.path(dir)).collect(),
            installed: Vec::new(),
            defines: spec.defines.clone(),
            standard: spec.standard.clone(),
            flags: spec.flags.clone(),
            host_flags: spec.host_flags.clone(),
            debug_info: match env.flag("CUDA_LINK_DEBUG_INFO")?.unwrap_or(spec.debug_info) {
                _ if spec.device_debug => DebugInfo::Device,
                true => DebugInfo::Lines,
                false => DebugInfo::None,
            },
            is_relocatable: spec.separate,
            is_for_torch: libtorch.is_some(),
        };
        libtorch.map(|libtorch| options.add_libtorch(machine, libtorch)).transpose()?;
        Ok(options)
    }

    fn add_libtorch(&mut self, machine: &Machine, libtorch: &Libtorch) -> Result<()> {
        if libtorch.include_dirs.is_empty() {
            return Err(Finding::fault(Code::LibtorchNotFound, format!("{} has no headers", libtorch.summary()))
                .fix("install its development files, or set LIBTORCH_INCLUDE to the folder above `include`"));
        }
        self.add_installed(machine, &libtorch.include_dirs);
        self.defines.extend(libtorch.cxx11_abi.map(|is_new| format!("_GLIBCXX_USE_CXX11_ABI={}", u8::from(is_new))));
        // conda's headers include glog, which asks for this.
        self.defines.push("GLOG_USE_GLOG_EXPORT".to_owned());
        let takes_cxx17 = libtorch.version.as_ref().is_some_and(|version| (version.major, version.minor) < (2, 14));
        self.standard.get_or_insert(if takes_cxx17 { "c++17" } else { "c++20" }.to_owned());
        Ok(())
    }

    pub fn add_installed(&mut self, machine: &Machine, dirs: &[PathBuf]) {
        // Naming `/usr/include` would put it before the C++ library's own wrappers.
        self.includes.extend(dirs.iter().filter(|dir| **dir != machine.system_path("/usr/include")).cloned());
        self.installed.extend_from_slice(dirs);
    }
}

/// `-std=c++20` for `c++20`, `gnu++2a`, `-std=c++20` and `20`.
pub(super) fn standard_flag(standard: &str) -> String {
    let year = match standard.trim().rsplit('+').next().unwrap_or_default() {
        "1z" => "17",
        "2a" => "20",
        "2b" => "23",
        year => year,
    };
    format!("-std=c++{year}")
}
