//! Fixtures for the tests of the checks on a closure.

use super::Root;
use super::elf_image::Elf;
use crate::base::Finding;
use crate::binary;
use crate::loader::{Closure, Loader, System};

pub const REDISTRIBUTABLE: &str = "install the latest Microsoft Visual C++ Redistributable \
    (vc_redist.x64.exe, or vc_redist.arm64.exe)";

/// Writes `app` to `/app` and resolves it, with `/opt` as the only folder besides the system's.
pub fn resolve(root: &Root, target: &str, app: &[u8]) -> (Closure, System) {
    let machine = root.context(target).machine;
    let system = System::new(&machine, &machine.target);
    let mut loader = Loader::new(&system);
    loader.search.preferred = vec![root.path("opt")];
    let app = binary::read(&root.write("app", app), machine.target.cpu).unwrap();
    (loader.resolve(&[app]), system)
}

pub fn install(root: &Root, folder: &str, library: Elf) {
    root.write(&format!("{folder}/{}", library.soname), &library.bytes());
}

pub fn elf<'a>(soname: &'a str, needed: &'a [&'a str]) -> Elf<'a> {
    Elf {
        soname,
        needed,
        ..Elf::EMPTY
    }
}

/// Returns the first line of each finding.
pub fn headlines(root: &Root, findings: &[Finding]) -> Vec<String> {
    findings
        .iter()
        .map(|finding| root.inside(finding).lines().next().unwrap().to_owned())
        .collect()
}

/// Returns the whole text of each finding.
pub fn texts(root: &Root, findings: &[Finding]) -> Vec<String> {
    Vec::from_iter(findings.iter().map(|finding| root.inside(finding)))
}
