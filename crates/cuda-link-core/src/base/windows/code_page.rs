//! Converts text to and from Windows' ANSI code page.

use std::ptr::{null, null_mut};

use windows_sys::Win32::Globalization::{CP_ACP, MultiByteToWideChar, WideCharToMultiByte};

/// The most bytes that any code page needs for one UTF-16 unit.
const WIDEST: usize = 4;

fn length<T>(buffer: &[T]) -> i32 {
    buffer.len().try_into().unwrap_or(i32::MAX)
}

pub fn decode(bytes: &[u8]) -> String {
    let mut wide = vec![0; bytes.len()];
    let size = length(bytes);
    // SAFETY: both buffers have at least `size` elements.
    let count =
        unsafe { MultiByteToWideChar(CP_ACP, 0, bytes.as_ptr(), size, wide.as_mut_ptr(), size) };
    String::from_utf16_lossy(&wide[..count as usize])
}

/// A character that the code page lacks becomes a similar one, or `?`.
pub fn encode(text: &str) -> Vec<u8> {
    let wide = Vec::from_iter(text.encode_utf16());
    let mut bytes = vec![0; wide.len() * WIDEST];
    let (size, room) = (length(&wide), length(&bytes));
    // SAFETY: each size is at most its buffer's length, and the last two pointers may be null.
    let count = unsafe {
        WideCharToMultiByte(
            CP_ACP,
            0,
            wide.as_ptr(),
            size,
            bytes.as_mut_ptr(),
            room,
            null(),
            null_mut(),
        )
    };
    bytes.truncate(count as usize);
    bytes
}
