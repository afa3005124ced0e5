//! A toolkit as other tools expect it: in the installer's layout, and named by their variables.

pub mod changes;
mod compilers;
mod contents;
mod folder;
mod provide;
mod sources;
mod variable;
pub mod variables;

pub use provide::provide;
pub use variable::{Kind, Variable};
