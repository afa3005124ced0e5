//! What compiled kernels link against: the CUDA and C++ runtimes, and libtorch.

use super::nvcc::Nvcc;
use super::pipeline::Build;
use crate::binary::system::System;
use crate::check::Result;
use crate::choices::Choices;
use crate::configure::{Request, Selection, Wanted};
use crate::context::Context;
use crate::discover::libraries::LibraryFiles;
use crate::discover::libtorch::Backend;
use crate::discover::toolkit::Toolkit;
use crate::files;
use crate::link::{Plan, Role};
use crate::target::Os;

impl Build<'_> {
    /// The static runtime needs no rpath, so it also serves dependents. With libtorch, its shared one is used.
    pub(super) fn link_cuda_runtime(&mut self, toolkit: &Toolkit, nvcc: &Nvcc) {
        let (context, target) = (self.context, &self.context.env.target);
        let system = System::new(context, target);
        let mut link_static = |name: &str| {
            let archive = toolkit.static_library(target, name)?;
            if !system.is_default_folder(files::parent(&archive)) {
                self.plan.search(files::parent(&archive));
            }
            self.plan.library(format!("static:-bundle={name}"));
            Some(())
        };
        if self.kernels.separate {
            link_static("cudadevrt");
        }
        if self.libtorch.is_some() || link_static("cudart_static").is_none() {
            self.cuda_libs.push("cudart".to_owned());
        }
        let own_runtime = nvcc.host.own_runtime().filter(|path| !system.is_default_folder(files::parent(path)));
        if let Some(path) = own_runtime.filter(|_| context.env.is_native() && !is_static_program(context)) {
            self.shared.push(Wanted {
                name: "stdc++".into(),
                files: LibraryFiles { shared: Some(path.clone()), link: path },
                role: Role::Named,
            });
        }
        link_cxx_runtime(context, &mut self.plan);
    }

    pub(super) fn link_shared(&mut self, mut request: Request) -> Result<()> {
        let (context, target) = (self.context, &self.context.env.target);
        // What the package keeps besides is for `configure()` to link.
        request.choices = Choices {
            libtorch: Some(self.libtorch.is_some()),
            keep: Vec::new(),
            cuda_libs: self.cuda_libs.clone(),
            ..request.choices
        };
        let mut shared = std::mem::take(&mut self.shared);
        if let Some(libtorch) = &self.libtorch {
            let name = if libtorch.backend == Backend::Hip { "c10_hip" } else { "c10_cuda" };
            shared.push(Wanted {
                name: name.into(),
                files: LibraryFiles::of_libtorch(libtorch, target, name),
                role: Role::Core,
            });
        }
        let system = System::new(context, target);
        let selection = Selection::new(context, &system, &request.choices, self.libtorch.as_ref(), shared);
        if !context.has_fault() {
            self.plan.append(request.plan(context, &system, selection)?);
        }
        Ok(())
    }
}

fn is_static_program(context: &Context) -> bool {
    context.env.cargo("CARGO_CFG_TARGET_FEATURE").split(',').any(|feature| feature == "crt-static")
}

/// Links the C++ runtime that `cc` would: `CXXSTDLIB`, or the platform's own. An empty value means none.
pub(crate) fn link_cxx_runtime(context: &Context, plan: &mut Plan) {
    let default = match context.env.target.os {
        Os::Windows => "",
        Os::Apple => "c++",
        Os::Linux | Os::Other => "stdc++",
    };
    let chosen = context.env.raw("CXXSTDLIB").map(|name| name.to_string_lossy());
    let name = chosen.as_deref().map_or(default, str::trim);
    match name {
        "" => {}
        _ if is_static_program(context) && !name.contains('=') => plan.library(format!("static:-bundle={name}")),
        _ => plan.library(name),
    }
    // Before glibc 2.34 these are libraries of their own, which C++ code and the static CUDA runtime need.
    if context.env.target.os == Os::Linux && !is_static_program(context) {
        ["dl", "rt", "pthread"].into_iter().for_each(|name| plan.library(name));
    }
}
