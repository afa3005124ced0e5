pub use torch_sys::*;
