//! Apple's `.tbd` format, version 4: a dylib's name and symbols as text, which a linker takes in its place.

use std::io;

use super::description::Binary;
use super::macho::{Image, Linkage};
use super::source::Source;
use crate::base::Cpu;

const LISTS: [(Linkage, &str); 3] = [
    (Linkage::Plain, "symbols"),
    (Linkage::Weak, "weak-symbols"),
    (Linkage::ThreadLocal, "thread-local-symbols"),
];

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A stub that makes a program record `install_name`. Nothing for a library that re-exports another.
pub fn of(dylib: &Binary, install_name: &str) -> io::Result<Option<String>> {
    let source = Source::open(&dylib.path)?;
    let image = Image::parse(&source, dylib.cpu)?;
    if image.reexports() {
        return Ok(None);
    }
    let targets = if dylib.cpu == Cpu::Aarch64 {
        "targets: [ arm64-macos ]"
    } else {
        "targets: [ x86_64-macos ]"
    };
    // A stub's versions would else be 1.0, and any real file satisfies these.
    let mut stub = format!(
        "--- !tapi-tbd\ntbd-version: 4\n{targets}\ninstall-name: {}\ncurrent-version: 0\ncompatibility-version: 0\n",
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
