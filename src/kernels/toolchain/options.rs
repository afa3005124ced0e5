//! The options of a source, whichever compiler is used.

use std::path::PathBuf;

use cuda_link_core::base::{Code, Finding, Result, files};
use cuda_link_core::context::{Machine, Variables};
use cuda_link_core::discover::Libtorch;
use cuda_link_core::plan::path_text;

use super::architectures::Architectures;
use crate::kernels::spec::{FileSpec, Output, Spec};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum DebugInfo {
    #[default]
    None,
    /// Line tables for device code and full information for host code, which leave the code as it
    /// is.
    Lines,
    /// Unoptimised device code, for a debugger.
    Device,
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub output: Output,
    pub architectures: Architectures,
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
    /// The standard is libtorch's, since the user named none.
    pub has_torch_standard: bool,
    pub per_thread_stream: bool,
    /// Compile time counts for more than the kernels' speed.
    pub is_quick: bool,
    pub keeps_intermediates: bool,
}

impl Options {
    /// All but the architectures and the folders that the toolchain adds.
    pub(super) fn new(
        env: &Variables,
        machine: &Machine,
        spec: &Spec,
        file: &FileSpec,
        libtorch: Option<&Libtorch>,
    ) -> Result<Options> {
        let is_bad = |define: &&String| {
            define.contains(['\n', '\r']) || define.starts_with('=') || define.is_empty()
        };
        if let Some(define) = file.defines.iter().find(is_bad) {
            return Err(Finding::fault(
                Code::BadValue,
                format!("{define:?} was given to Kernels::define"),
            )
            .fix("give it a name, and a value on one line"));
        }
        let wants_lines = env.flag("CUDA_LINK_DEBUG_INFO")?.unwrap_or(spec.debug_info);
        let debug_info = if spec.device_debug {
            DebugInfo::Device
        } else if wants_lines {
            DebugInfo::Lines
        } else {
            DebugInfo::None
        };
        let mut options = Options {
            output: spec.output,
            includes: file.includes.iter().map(|dir| machine.path(dir)).collect(),
            installed: Vec::new(),
            defines: file.defines.clone(),
            standard: file.standard.clone(),
            flags: file.flags.clone(),
            host_flags: file.host_flags.clone(),
            debug_info,
            is_relocatable: spec.separate,
            is_for_torch: libtorch.is_some(),
            has_torch_standard: libtorch.is_some() && file.standard.is_none(),
            per_thread_stream: file.per_thread_stream == Some(true),
            is_quick: is_quick(env)?,
            keeps_intermediates: spec.asks_to_keep && !spec.has_keep_folder,
            architectures: Architectures::default(),
        };
        if let Some(libtorch) = libtorch {
            options.add_libtorch(machine, libtorch)?;
        }
        Ok(options)
    }

    pub fn include_flags(&self) -> Result<Vec<String>> {
        self.includes
            .iter()
            .map(|dir| Ok(format!("-I{}", path_text(dir)?)))
            .collect()
    }

    pub fn define_flags(&self) -> Vec<String> {
        self.defines
            .iter()
            .map(|define| format!("-D{define}"))
            .collect()
    }

    /// Options that have all that any of the `groups` has.
    pub fn union(groups: &[Options]) -> Options {
        let mut union = groups.first().cloned().unwrap_or_default();
        for group in groups.iter().skip(1) {
            union.includes.extend_from_slice(&group.includes);
            union.defines.extend_from_slice(&group.defines);
            // A flag's value may be a word of its own, so a list goes in whole or not at all.
            for (all, flags) in [
                (&mut union.flags, &group.flags),
                (&mut union.host_flags, &group.host_flags),
            ] {
                if !all.starts_with(flags) {
                    all.extend_from_slice(flags);
                }
            }
            union
                .architectures
                .list
                .extend_from_slice(&group.architectures.list);
        }
        Options {
            includes: files::unique(union.includes),
            defines: files::unique(union.defines),
            architectures: Architectures::new(
                union.architectures.list,
                union.architectures.stated_in,
            ),
            ..union
        }
    }

    fn add_libtorch(&mut self, machine: &Machine, libtorch: &Libtorch) -> Result<()> {
        if libtorch.include_dirs.is_empty() {
            return Err(Finding::fault(Code::LibtorchNotFound, format!("{} has no headers", libtorch.summary()))
                .fix("install its development files, or set LIBTORCH_INCLUDE to the folder above `include`"));
        }
        self.add_installed(machine, &libtorch.include_dirs);
        self.defines.extend(
            libtorch
                .cxx11_abi
                .map(|is_new| format!("_GLIBCXX_USE_CXX11_ABI={}", u8::from(is_new))),
        );
        // conda's headers include glog, which asks for this.
        self.defines.push("GLOG_USE_GLOG_EXPORT".to_owned());
        let takes_cxx17 = libtorch
            .version
            .as_ref()
            .is_some_and(|version| (version.major, version.minor) < (2, 14));
        self.standard
            .get_or_insert(if takes_cxx17 { "c++17" } else { "c++20" }.to_owned());
        Ok(())
    }

    pub(super) fn add_installed(&mut self, machine: &Machine, dirs: &[PathBuf]) {
        // Naming `/usr/include` would put it before the C++ library's own wrappers.
        self.includes.extend(
            dirs.iter()
                .filter(|dir| **dir != machine.system_path("/usr/include"))
                .cloned(),
        );
        self.installed.extend_from_slice(dirs);
    }
}

pub(super) fn is_quick(env: &Variables) -> Result<bool> {
    Ok(env.flag("CUDA_LINK_QUICK")? == Some(true))
}

/// `-std=c++20` for `c++20`, `gnu++2a`, `-std=c++20` and `20`.
pub(crate) fn standard_flag(standard: &str) -> String {
    let year = match standard.trim().rsplit('+').next().unwrap_or_default() {
        "1z" => "17",
        "2a" => "20",
        "2b" => "23",
        // MSVC's, as far as nvcc follows it.
        "latest" => "20",
        year => year,
    };
    format!("-std=c++{year}")
}
