//! The Windows API calls that std does not offer.
#![allow(unsafe_code)]

pub(super) mod code_page;
pub mod console;
pub mod job;
pub mod memory;
pub(super) mod process_tree;
