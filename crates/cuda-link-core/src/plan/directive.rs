//! One `cargo:` instruction. Text that cargo would cut short, or read as a second instruction, is
//! refused.

use std::path::{Path, PathBuf};

use crate::base::{Code, Finding, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Directive {
    Search(PathBuf),
    Library(String),
    Arg(String),
    /// For the package's cdylib alone.
    CdylibArg(String),
    Cfg(String),
    Env(&'static str, String),
}

/// Returns the fault for a path or name that cannot reach the linker intact.
pub fn refuse(text: &str, why: &str) -> Finding {
    Finding::fault(
        Code::BadPath,
        format!("{text:?} cannot be passed to the linker"),
    )
    .why(why)
    .fix("move or rename it, or name a link to it that has a plainer path")
}

/// Returns the path as text, or a fault if a `cargo:` line cannot hold it.
pub fn path_text(path: &Path) -> Result<&str> {
    let Some(text) = path.to_str() else {
        let why = "it is not UTF-8, and cargo ignores such lines";
        return Err(refuse(&path.to_string_lossy(), why));
    };
    one_line(text)
}

fn one_line(text: &str) -> Result<&str> {
    if ['\n', '\r', '\0'].iter().any(|&end| text.contains(end)) {
        let why = "it has a line break in it, which would start another instruction for cargo";
        return Err(refuse(text, why));
    }
    if text.trim_end() != text {
        return Err(refuse(text, "it ends in white space, which cargo removes"));
    }
    Ok(text)
}

impl Directive {
    pub fn line(&self) -> Result<String> {
        Ok(match self {
            Directive::Search(dir) => {
                format!("cargo:rustc-link-search=native={}", path_text(dir)?)
            }
            Directive::Library(spec) => format!("cargo:rustc-link-lib={}", one_line(spec)?),
            Directive::Arg(arg) => format!("cargo:rustc-link-arg={}", one_line(arg)?),
            Directive::CdylibArg(arg) => format!("cargo:rustc-link-arg-cdylib={}", one_line(arg)?),
            Directive::Cfg(cfg) => format!("cargo:rustc-cfg={}", one_line(cfg)?),
            Directive::Env(name, value) => format!("cargo:rustc-env={name}={}", one_line(value)?),
        })
    }
}
