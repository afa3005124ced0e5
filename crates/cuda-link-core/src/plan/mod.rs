//! Directives and files as values, and their one writer.

pub mod console;
mod contents;
mod directive;
mod libraries;
pub mod package_watch;
mod record;
mod rerun;
mod stage;
pub mod writer;

pub use contents::Plan;
pub use directive::{Directive, path_text, refuse};
pub use record::Record;
