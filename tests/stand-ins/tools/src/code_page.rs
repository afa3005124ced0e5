//! The ANSI code page, in which cl reads command files and writes what is redirected.

#[cfg(windows)]
#[link(name = "kernel32")]
unsafe extern "system" {
    fn MultiByteToWideChar(
        page: u32,
        flags: u32,
        from: *const u8,
        size: i32,
        to: *mut u16,
        room: i32,
    ) -> i32;
    fn WideCharToMultiByte(
        page: u32,
        flags: u32,
        from: *const u16,
        size: i32,
        to: *mut u8,
        room: i32,
        _: usize,
        _: usize,
    ) -> i32;
}

#[cfg(windows)]
pub fn decode(bytes: &[u8]) -> String {
    let (mut wide, size) = (vec![0; bytes.len()], bytes.len() as i32);
    // SAFETY: each buffer is as long as the call is told.
    let count = unsafe { MultiByteToWideChar(0, 0, bytes.as_ptr(), size, wide.as_mut_ptr(), size) };
    String::from_utf16_lossy(&wide[..count as usize])
}

#[cfg(windows)]
pub fn encode(text: &str) -> Vec<u8> {
    let (wide, mut bytes) = (Vec::from_iter(text.encode_utf16()), vec![0; text.len() * 2]);
    let (size, room) = (wide.len() as i32, bytes.len() as i32);
    // SAFETY: each buffer is as long as the call is told, and the last two pointers may be null.
    let count =
        unsafe { WideCharToMultiByte(0, 0, wide.as_ptr(), size, bytes.as_mut_ptr(), room, 0, 0) };
    bytes.truncate(count as usize);
    bytes
}

#[cfg(not(windows))]
pub fn decode(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(not(windows))]
pub fn encode(text: &str) -> Vec<u8> {
    text.into()
}
