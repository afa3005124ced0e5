//! A compiler and its options, whichever vendor it is from.

use super::Kernels;
use crate::check::{Code, Finding, Result};
use crate::context::Context;
use crate::discover::libtorch::Libtorch;
use crate::lean::Gather;
use crate::{files, text};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

/// Variables that the compilers read themselves, and that change what they make.
const COMPILER_VARIABLES: [&str; 5] =
    ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "HIPCC_COMPILE_FLAGS_APPEND", "CPATH", "CPLUS_INCLUDE_PATH"];

/// What the sources need from any compiler.
pub(super) struct Options {
    pub includes: Vec<PathBuf>,
    pub defines: Vec<String>,
    pub standard: Option<String>,
    pub debug_info: bool,
}

impl Options {
    pub fn new(context: &Context, kernels: &Kernels, libtorch: Option<&Libtorch>) -> Result<Options> {
        let mut options = Options {
            includes: kernels.includes.iter().map(|dir| context.path(dir)).gather(),
            defines: kernels.defines.clone(),
            standard: kernels.standard.clone(),
            debug_info: !["", "false", "0", "none"].contains(&context.env.cargo("DEBUG")),
        };
        if let Some(define) = options
            .defines
            .iter()
            .find(|define| define.contains(['\n', '\r']) || define.starts_with('=') || define.is_empty())
        {
            return Err(Finding::fault(Code::BadValue, format!("{define:?} was given to Kernels::define"))
                .fix("give it a name, and a value on one line"));
        }
        let Some(libtorch) = libtorch else { return Ok(options) };
        if libtorch.include_dirs.is_empty() {
            return Err(Finding::fault(Code::LibtorchNotFound, format!("{} has no headers", libtorch.summary()))
                .fix("install its development files, or set LIBTORCH_INCLUDE to the folder above `include`"));
        }
        options
            .includes
            .extend(libtorch.include_dirs.iter().filter(|dir| **dir != context.system_path("/usr/include")).cloned());
        options.defines.extend(libtorch.cxx11_abi.map(|is_new| format!("_GLIBCXX_USE_CXX11_ABI={}", u8::from(is_new))));
        // conda's headers include glog, which asks for this.
        options.defines.push("GLOG_USE_GLOG_EXPORT".to_owned());
        let takes_cxx17 = libtorch.version().is_some_and(|version| (version.major, version.minor) < (2, 14));
        options.standard.get_or_insert(if takes_cxx17 { "c++17" } else { "c++20" }.to_owned());
        Ok(options)
    }
}

/// A compiler with the arguments that every source shares.
pub(super) struct Compiler {
    pub program: PathBuf,
    pub launcher: Option<PathBuf>,
    pub args: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
    /// The programs whose files, with `version`, tell this compiler from another.
    pub tools: Vec<PathBuf>,
    pub version: String,
    /// How many threads one run can use.
    pub threads: usize,
}

impl Compiler {
    pub fn command(&self, context: &Context, through_launcher: bool) -> Command {
        let launcher = self.launcher.as_ref().filter(|_| through_launcher);
        let mut command = context.command(launcher.unwrap_or(&self.program));
        command.args(launcher.map(|_| &self.program)).args(&self.args).envs(self.env.iter().cloned());
        command
    }

    pub fn identity(&self, context: &Context) -> String {
        self.tools.iter().for_each(|tool| context.watch(tool));
        let tools = self.tools.iter().map(|tool| (files::real(tool), files::stamp(tool))).gather();
        text::digest(&(tools, &self.version, &self.args, COMPILER_VARIABLES.map(|name| context.env.raw(name))))
    }
}
