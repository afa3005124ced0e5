//! The console that this process shares with its parent, wherever its own output goes.

use std::fs::File;
use std::os::windows::io::AsRawHandle;
use std::ptr::null;

use windows_sys::Win32::System::Console::{
    CONSOLE_SCREEN_BUFFER_INFO, COORD, GetConsoleScreenBufferInfo, ReadConsoleOutputCharacterW,
    WriteConsoleW,
};

pub struct Console(File);

impl Console {
    pub fn open() -> Option<Console> {
        File::options()
            .read(true)
            .write(true)
            .open("CONOUT$")
            .ok()
            .map(Console)
    }

    /// The whole row that the cursor is in.
    pub fn current_row(&self) -> Option<String> {
        let (handle, mut screen, mut count) = (
            self.0.as_raw_handle(),
            CONSOLE_SCREEN_BUFFER_INFO::default(),
            0,
        );
        // SAFETY: the handle is open, and the structure outlives the call.
        if unsafe { GetConsoleScreenBufferInfo(handle, &mut screen) } == 0 {
            return None;
        }
        let (mut row, start) = (
            vec![0; usize::try_from(screen.dwSize.X).ok()?],
            COORD {
                X: 0,
                ..screen.dwCursorPosition
            },
        );
        // SAFETY: the buffer is as long as the call is told.
        unsafe {
            ReadConsoleOutputCharacterW(
                handle,
                row.as_mut_ptr(),
                row.len() as u32,
                start,
                &mut count,
            )
        };
        Some(String::from_utf16_lossy(row.get(..count as usize)?))
    }

    pub fn write(&self, text: &str) {
        let (wide, mut count) = (Vec::from_iter(text.encode_utf16()), 0);
        // SAFETY: the buffer is as long as the call is told, and the last pointer is to be null.
        unsafe {
            WriteConsoleW(
                self.0.as_raw_handle(),
                wide.as_ptr(),
                wide.len() as u32,
                &mut count,
                null(),
            )
        };
    }
}

/// Ctrl-C reaches every process of a console. After this call it does not end this one, but still its children.
pub fn outlast_interrupts() {
    extern "system" fn handled(_event: u32) -> windows_sys::core::BOOL {
        1
    }
    // SAFETY: the handler touches nothing, and lives as long as the program.
    unsafe { windows_sys::Win32::System::Console::SetConsoleCtrlHandler(Some(handled), 1) };
}
