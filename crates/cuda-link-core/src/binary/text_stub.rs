//! Writes Apple's text stubs (`.tbd`, version 4). A stub lists a dylib's install name and symbols,
//! and the linker accepts it in place of the dylib.

use std::io;

use super::bounded_file::BoundedFile;
use super::info::Binary;
use super::macho::{Image, Linkage};
use crate::base::Cpu;

/// The key under which a stub lists each kind of symbol.
const LISTS: [(Linkage, &str); 3] = [
    (Linkage::Plain, "symbols"),
    (Linkage::Weak, "weak-symbols"),
    (Linkage::ThreadLocal, "thread-local-symbols"),
];

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Returns a stub of `dylib` that makes a program record `install_name`. Returns `None` if the
/// dylib re-exports another library, since its symbol table is then incomplete.
pub fn of(dylib: &Binary, install_name: &str) -> io::Result<Option<String>> {
    let file = BoundedFile::open(&dylib.path)?;
    let image = Image::parse(&file, dylib.cpu)?;
    if image.reexports() {
        return Ok(None);
    }
    let targets = if dylib.cpu == Cpu::Aarch64 {
        "targets: [ arm64-macos ]"
    } else {
        "targets: [ x86_64-macos ]"
    };
    // The default version is 1.0, which a real dylib may not satisfy. Every dylib satisfies 0.
    let mut stub = format!(
        "--- !tapi-tbd\ntbd-version: 4\n{targets}\ninstall-name: {}\n\
         current-version: 0\ncompatibility-version: 0\n",
        quoted(install_name)
    );
    let exports = image.exports()?;
    if !exports.is_empty() {
        stub += &format!("exports:\n  - {targets}\n");
    }
    for (wanted, key) in LISTS {
        let names = exports.iter().filter(|(linkage, _)| *linkage == wanted);
        let names = Vec::from_iter(names.map(|(_, name)| quoted(&String::from_utf8_lossy(name))));
        if !names.is_empty() {
            stub += &format!("    {key}: [ {} ]\n", names.join(",\n      "));
        }
    }
    Ok(Some(stub + "...\n"))
}
