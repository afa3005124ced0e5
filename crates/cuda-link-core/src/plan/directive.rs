//! One instruction for cargo, and the rule that no text can become a second one.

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

pub fn refuse(text: &str, why: &str) -> Finding {
    Finding::fault(
        Code::BadPath,
        format!("{text:?} cannot be passed to the linker"),
    )
    .why(why)
    .fix("move or rename it, or name a link to it that has a plainer path")
}

/// A path as text that reaches the other side of a `cargo:` line whole.
pub fn path_text(path: &Path) -> Result<&str> {
    let not_text = || {
        refuse(
            &path.to_string_lossy(),
            "it is not UTF-8, and cargo ignores such lines",
        )
    };
    one_line(path.to_str().ok_or_else(not_text)?)
}

fn one_line(text: &str) -> Result<&str> {
    if ['\n', '\r', '\0'].iter().any(|&end| text.contains(end)) {
        Err(refuse(
            text,
            "it has a line break in it, which would start another instruction for cargo",
        ))
    } else if text.trim_end() != text {
        Err(refuse(text, "it ends in white space, which cargo removes"))
    } else {
        Ok(text)
    }
}

impl Directive {
    pub fn line(&self) -> Result<String> {
        Ok(match self {
            Directive::Search(dir) => {
                format!("cargo::rustc-link-search=native={}", path_text(dir)?)
            }
            Directive::Library(spec) => format!("cargo::rustc-link-lib={}", one_line(spec)?),
            Directive::Arg(arg) => format!("cargo::rustc-link-arg={}", one_line(arg)?),
            Directive::CdylibArg(arg) => format!("cargo::rustc-link-arg-cdylib={}", one_line(arg)?),
            Directive::Cfg(cfg) => format!("cargo::rustc-cfg={}", one_line(cfg)?),
            Directive::Env(name, value) => format!("cargo::rustc-env={name}={}", one_line(value)?),
        })
    }
}
