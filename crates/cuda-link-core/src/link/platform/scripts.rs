//! Linker scripts that pose as libraries. When `-lNAME` finds a text file, the linker reads the
//! files that it lists, so a `rustc-link-lib` line can bring in any files.

use std::path::{Path, PathBuf};

use crate::base::Result;
use crate::loader::provider;
use crate::package::Linker;
use crate::plan::{Plan, path_text, refuse};

/// A folder of linker scripts, each named like a library.
pub struct Scripts {
    pub dir: PathBuf,
    linker: Linker,
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Scripts {
    pub fn new(dir: PathBuf, linker: Linker) -> Scripts {
        Scripts {
            dir,
            linker,
            files: Vec::new(),
        }
    }

    /// Makes the linker read `members` in place of the library `name`. Does nothing if there is a
    /// script for that name already.
    pub fn add(&mut self, name: &str, members: &[&Path]) -> Result<()> {
        // Cargo puts this folder on LD_LIBRARY_PATH, where the loader would trip over a script
        // called libNAME.so. There are two exceptions. A compiler's runtime is loaded only by a
        // versioned name, and its real archive may be wanted. zig takes a script only as a `.so`.
        let is_so = provider::is_compiler_runtime(name) || self.linker == Linker::Zig;
        let extension = if is_so { "so" } else { "a" };
        let path = self.dir.join(format!("lib{name}.{extension}"));
        if self.files.iter().all(|(known, _)| *known != path) {
            let script = linker_script(self.linker, members)?;
            self.files.push((path, script.into_bytes()));
        }
        Ok(())
    }

    /// Returns a plan that writes the scripts, and adds their folder to the search path.
    pub fn into_plan(self) -> Plan {
        let mut plan = Plan::default();
        if self.files.is_empty() {
            return plan;
        }
        // Cargo does not recognise a path that starts with `/..` as being in the target folder, and
        // so keeps zig's `.so` scripts off LD_LIBRARY_PATH.
        match self.dir.strip_prefix("/") {
            Ok(rest) if self.linker == Linker::Zig => plan.search(Path::new("/..").join(rest)),
            _ => plan.search(&self.dir),
        }
        plan.files = self.files;
        plan
    }
}

fn linker_script(linker: Linker, members: &[&Path]) -> Result<String> {
    let mut script = String::from("/* Written by cuda-link. */\n");
    for member in members {
        let path = path_text(member)?;
        if path.contains('"') {
            let why = "it has a double quote in it, which a linker script cannot spell";
            return Err(refuse(path, why));
        }
        if linker != Linker::Zig {
            script += &format!("INPUT(\"{path}\")\n");
        } else if path.contains(|c: char| c.is_whitespace() || "(),".contains(c)) {
            let why = "it has a space, a comma or a bracket in it, \
                       which zig cannot read in a linker script";
            return Err(refuse(path, why));
        } else {
            script += &format!("INPUT({path})\n");
        }
    }
    // gold and mold reject a script that has no command.
    if members.is_empty() && linker != Linker::Zig {
        script += "INPUT(-lc)\n";
    }
    Ok(script)
}
