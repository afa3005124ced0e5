mod cache;
mod memory;
mod parsers;

use cuda_link_core::testing::*;
