unsafe extern "C" {
    #[link_name = "_ZN2at15get_num_threadsEv"]
    pub safe fn get_num_threads() -> i32;
    #[cfg(feature = "cxx")]
    pub safe fn patch_of_headers() -> i32;
}
