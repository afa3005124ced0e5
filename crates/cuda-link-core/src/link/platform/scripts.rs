//! Linker scripts that pose as libraries.

use std::path::{Path, PathBuf};

use crate::base::Result;
use crate::loader::provider;
use crate::package::Linker;
use crate::plan::{Plan, path_text, refuse};

/// A folder of linker scripts, each of which answers to `-l` and a library's plain name.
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

    /// Makes the linker read `members` in place of the library `name`. The first script for a name stays.
    pub fn add(&mut self, name: &str, members: &[&Path]) -> Result<()> {
        // Cargo puts this folder on LD_LIBRARY_PATH, where the loader must not meet a script under a library's name.
        // A compiler's runtime is only ever loaded by a versioned name, and its archive may really be wanted.
        let extension = if provider::is_compiler_runtime(name) || self.linker == Linker::Zig {
            "so"
        } else {
            "a"
        };
        let path = self.dir.join(format!("lib{name}.{extension}"));
        if self.files.iter().all(|(known, _)| *known != path) {
            self.files
                .push((path, linker_script(self.linker, members)?.into_bytes()));
        }
        Ok(())
    }

    pub fn into_plan(self) -> Plan {
        let mut plan = Plan {
            files: self.files,
            ..Plan::default()
        };
        if !plan.files.is_empty() {
            // zig takes a script only as a `.so`. Spelled so, cargo does not see that the folder is one of its own.
            let from_root = self
                .dir
                .strip_prefix("/")
                .ok()
                .filter(|_| self.linker == Linker::Zig);
            plan.search(from_root.map_or(self.dir.clone(), |rest| Path::new("/..").join(rest)));
        }
        plan
    }
}

fn linker_script(linker: Linker, members: &[&Path]) -> Result<String> {
    let mut script = String::from("/* Written by cuda-link. */\n");
    for member in members {
        let path = path_text(member)?;
        if path.contains('"') {
            return Err(refuse(
                path,
                "it has a double quote in it, which a linker script cannot spell",
            ));
        }
        if linker != Linker::Zig {
            script += &format!("INPUT(\"{path}\")\n");
        } else if path.contains(|c: char| c.is_whitespace() || "(),".contains(c)) {
            return Err(refuse(
                path,
                "it has a space, a comma or a bracket in it, which zig cannot read in a linker script",
            ));
        } else {
            script += &format!("INPUT({path})\n");
        }
    }
    // gold and mold reject a script that has no command.
    Ok(if members.is_empty() && linker != Linker::Zig {
        script + "INPUT(-lc)\n"
    } else {
        script
    })
}
