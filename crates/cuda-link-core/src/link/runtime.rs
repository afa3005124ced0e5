//! Links the C++ runtime, which kernels and static libraries need.

use crate::base::Os;
use crate::context::Variables;
use crate::package::cargo_layout;
use crate::plan::Plan;

/// Links the C++ runtime that `cc` would: `CXXSTDLIB`, or else the platform's default. An empty
/// `CXXSTDLIB` means none.
pub fn link_cxx(env: &Variables, os: Os, plan: &mut Plan) {
    let default = match os {
        Os::Windows => "",
        Os::Apple => "c++",
        Os::Linux | Os::Other => "stdc++",
    };
    let is_static = cargo_layout::is_static_program(env);
    let chosen = env.forms("CXXSTDLIB").iter().find_map(|name| env.raw(name));
    let name = chosen.unwrap_or(default.as_ref()).to_string_lossy();
    match name.trim() {
        "" => {}
        name if is_static && !name.contains('=') => plan.library(format!("static:-bundle={name}")),
        name => plan.library(name),
    }
    // NVIDIA's archives ask for the static C runtime. link.exe warns if rustc links the shared one.
    if os == Os::Windows && !is_static {
        plan.arg("/NODEFAULTLIB:libcmt.lib");
    }
    // C++ code and the static CUDA runtime need these, which were not part of libc before glibc
    // 2.34.
    if os == Os::Linux && !is_static {
        for name in ["dl", "rt", "pthread"] {
            plan.library(name);
        }
    }
}
