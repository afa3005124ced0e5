//! The calls into Windows that std does not make.
#![allow(unsafe_code)]

pub(super) mod code_page;
pub(crate) mod console;
pub(crate) mod job;
pub(crate) mod memory;
pub(super) mod process_tree;
