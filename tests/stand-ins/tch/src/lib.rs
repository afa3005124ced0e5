pub use torch_sys::get_num_threads;
