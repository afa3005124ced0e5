//! A plan holds one call's cargo directives and files as values. The writer carries it out once the
//! call has succeeded, so a failed call leaves no link directive behind.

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
