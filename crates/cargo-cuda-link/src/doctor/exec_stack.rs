//! Warns of libraries that ask for an executable stack. From glibc 2.41 on, `dlopen` refuses them.

use cuda_link_core::base::{Code, Finding, text};
use cuda_link_core::binary::Symbols;
use cuda_link_core::loader::Closure;
use semver::Version;

const FIRST_STRICT_GLIBC: Version = Version::new(2, 41, 0);

pub(super) fn check(closure: &Closure) -> Vec<Finding> {
    let Some(glibc) = glibc_version(closure).filter(|glibc| *glibc >= FIRST_STRICT_GLIBC) else {
        return Vec::new();
    };
    let why = format!(
        "under glibc {} a cdylib that uses it, such as a Python extension, cannot be loaded",
        text::release(&glibc)
    );
    let mut findings = Vec::new();
    for library in &closure.loaded {
        if library.binary.executable_stack {
            let path = library.binary.path.to_string_lossy();
            let quoted = text::shell_quote(&path);
            let what = format!("{path} asks for an executable stack");
            let fix = format!("upgrade it, or run `patchelf --clear-execstack {quoted}`");
            let warning = Finding::warning(Code::ExecutableStack, what);
            findings.push(warning.why(&why).fix(fix));
        }
    }
    findings
}

/// Returns the newest symbol version that the closure's libc defines.
fn glibc_version(closure: &Closure) -> Option<Version> {
    let libc = Symbols::open(&closure.get("libc.so.6")?.binary.path).ok()?;
    let names = libc.versions_defined().ok()?;
    let version = |name: &String| text::version(name.strip_prefix("GLIBC_")?);
    names.iter().filter_map(version).max()
}
