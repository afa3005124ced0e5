//! The calls into Windows that std does not make.
#![allow(unsafe_code)]

pub(super) mod code_page;
pub mod console;
pub mod job;
pub mod memory;
pub(super) mod process_tree;
