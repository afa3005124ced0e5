//! Directives and files as values, and their one writer.

pub(crate) mod console;
mod contents;
mod directive;
mod libraries;
pub(crate) mod package_watch;
mod record;
mod rerun;
mod stage;
pub(crate) mod writer;

pub(crate) use contents::Plan;
pub(crate) use directive::{Directive, path_text, refuse};
pub(crate) use record::Record;
