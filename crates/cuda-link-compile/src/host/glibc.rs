//! Lets a toolkit compile with a glibc whose maths functions it contradicts.
//!
//! glibc 2.41 declares `cospi` and `sinpi` as `noexcept`, and 2.42 `rsqrt` too. Older toolkits declare
//! them without, and then compile nothing. A header that comes before glibc's own turns C23's new maths
//! functions off in `.cu` files.

use cuda_link_core::base::{Os, files, text};
use cuda_link_core::context::Context;
use cuda_link_core::discover::Toolkit;

use super::find::HostCompiler;

/// Where [`CURE`] goes in an include folder.
pub const CURE_PATH: &str = "bits/libc-header-start.h";
pub const CURE: &str = "\
/* From cuda-link: this toolkit's headers contradict glibc's declarations of cospi, sinpi or rsqrt. */
#pragma GCC system_header
#include_next <bits/libc-header-start.h>
#ifdef __CUDACC__
#undef __GLIBC_USE_IEC_60559_FUNCS_EXT_C23
#define __GLIBC_USE_IEC_60559_FUNCS_EXT_C23 0
#endif
";

/// A toolkit's declaration, and the first minor version of glibc 2 that contradicts it.
const CLASHES: [(&str, u64); 2] = [(" cospi(double x);", 41), (" rsqrt(double x);", 42)];

/// Whether the toolkit needs [`CURE`] with this compiler. Most need it with none, and for them `host` is not called.
pub fn needs_cure(
    context: &Context,
    toolkit: &Toolkit,
    host: impl FnOnce() -> Option<HostCompiler>,
) -> bool {
    let Some(minor) = first_clash(context, toolkit) else {
        return false;
    };
    host().is_some_and(|host| is_at_least(context, &host, minor))
}

/// The first glibc that the toolkit's headers contradict, if they contradict any.
fn first_clash(context: &Context, toolkit: &Toolkit) -> Option<u64> {
    if context.machine.target.os != Os::Linux {
        return None;
    }
    let header = files::read_text(&toolkit.header("crt/math_functions.h")?).ok()?;
    let (_, minor) = CLASHES
        .iter()
        .find(|(declaration, _)| header.contains(declaration))?;
    Some(*minor)
}

/// Whether the headers that `host` reads are of glibc 2.`minor` or later. They may be a sysroot's.
fn is_at_least(context: &Context, host: &HostCompiler, minor: u64) -> bool {
    let mut command = context.tools.command(&host.path);
    command
        .args(&host.flags)
        .args(["-E", "-dM", "-include", "features.h", "-xc++", "/dev/null"]);
    let macros = context
        .tools
        .probe(&mut command)
        .map(|output| output.stdout);
    text::defined_number(&macros.unwrap_or_default(), "__GLIBC_MINOR__") >= Some(minor)
}
