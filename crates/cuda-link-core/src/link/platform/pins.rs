//! Decides, for each library of an ELF link, which binaries pin it.
//!
//! A binary pins a library if its `DT_NEEDED` entry holds the library's full path in place of the
//! SONAME. It then starts without an rpath, which cargo cannot pass to a dependent.

use std::path::Path;

use super::inputs::{Inputs, Library, Role};
use crate::base::Result;
use crate::plan::{path_text, refuse};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pin {
    /// Every binary records the library's name.
    None,
    /// Programs record the path, and shared libraries record the name.
    Programs,
    /// Every binary records the path.
    Everywhere,
}

pub(super) fn choose(inputs: &Inputs, library: &Library) -> Pin {
    if !inputs.deployment.pinned {
        Pin::None
    } else if inputs.deployment.is_wheel() {
        Pin::Programs
    } else if library.in_system {
        Pin::None
    } else if spares_shared_libraries(inputs) && library.needs_no_stub() {
        // The program then has both entries. The loader sees that they are one library only if the
        // name is that library's SONAME.
        Pin::Programs
    } else {
        Pin::Everywhere
    }
}

/// Whether shared libraries should stay free of pins. One that pinned libtorch would load a second
/// copy into a process that has its own, such as Python.
pub(super) fn spares_shared_libraries(inputs: &Inputs) -> bool {
    let has_libtorch = inputs.libraries.iter().any(|lib| lib.role == Role::Core);
    inputs.deployment.is_wheel() || (has_libtorch && !inputs.deployment.pins_shared_libraries)
}

/// Returns the path as text for a pin or an rpath. Fails if the loader would expand a token in it.
pub(super) fn loader_text(path: &Path) -> Result<&str> {
    let text = path_text(path)?;
    for after_dollar in text.split('$').skip(1) {
        let rest = after_dollar.trim_start_matches('{');
        let mut words = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        if let Some("ORIGIN" | "LIB" | "PLATFORM") = words.next() {
            let why = "the loader would replace $ORIGIN, $LIB or $PLATFORM in it";
            return Err(refuse(text, why));
        }
    }
    Ok(text)
}
