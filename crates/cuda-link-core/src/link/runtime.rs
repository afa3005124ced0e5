//! The C++ runtime, which kernels and a static libtorch need.

use crate::base::Os;
use crate::context::Variables;
use crate::package::cargo_layout;
use crate::plan::{Directive, Plan};

/// Links the C++ runtime that `cc` would: `CXXSTDLIB`, or the platform's own. An empty value means none.
pub fn link_cxx(env: &Variables, os: Os, plan: &mut Plan) {
    let default = match os {
        Os::Windows => "",
        Os::Apple => "c++",
        Os::Linux | Os::Other => "stdc++",
    };
    let is_static = cargo_layout::is_static_program(env);
    let chosen = env
        .forms("CXXSTDLIB")
        .iter()
        .find_map(|name| env.raw(name))
        .map(|name| name.to_string_lossy());
    match chosen.as_deref().map_or(default, str::trim) {
        "" => {}
        name if is_static && !name.contains('=') => plan.library(format!("static:-bundle={name}")),
        name => plan.library(name),
    }
    // NVIDIA's archives ask for the static C runtime, which link.exe would warn of beside rustc's shared one.
    if os == Os::Windows && !is_static {
        plan.directives
            .push(Directive::Arg("/NODEFAULTLIB:libcmt.lib".to_owned()));
    }
    // Before glibc 2.34 these are libraries of their own, which C++ code and the static CUDA runtime need.
    if os == Os::Linux && !is_static {
        ["dl", "rt", "pthread"]
            .into_iter()
            .for_each(|name| plan.library(name));
    }
}
