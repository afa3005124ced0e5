//! Reads and writes the console directly, even where stdout and stderr are redirected.

use std::fs::File;
use std::os::windows::io::AsRawHandle;
use std::ptr::null;

use windows_sys::Win32::System::Console::{
    CONSOLE_SCREEN_BUFFER_INFO, GetConsoleScreenBufferInfo, ReadConsoleOutputCharacterW,
    WriteConsoleW,
};

pub struct Console(File);

impl Console {
    /// Returns `None` if this process has no console.
    pub fn open() -> Option<Console> {
        let file = File::options().read(true).write(true).open("CONOUT$");
        file.ok().map(Console)
    }

    /// Returns the text of the row that the cursor is in.
    pub fn current_row(&self) -> Option<String> {
        let handle = self.0.as_raw_handle();
        let mut screen = CONSOLE_SCREEN_BUFFER_INFO::default();
        // SAFETY: the handle is open, and the structure outlives the call.
        if unsafe { GetConsoleScreenBufferInfo(handle, &mut screen) } == 0 {
            return None;
        }
        let width = u32::try_from(screen.dwSize.X).ok()?;
        let mut row = vec![0; width as usize];
        let mut start = screen.dwCursorPosition;
        start.X = 0;
        let mut count = 0;
        // SAFETY: `row` has room for `width` characters.
        unsafe { ReadConsoleOutputCharacterW(handle, row.as_mut_ptr(), width, start, &mut count) };
        Some(String::from_utf16_lossy(row.get(..count as usize)?))
    }

    pub fn write(&self, text: &str) {
        let handle = self.0.as_raw_handle();
        let wide = Vec::from_iter(text.encode_utf16());
        let mut count = 0;
        // SAFETY: the length is that of `wide`, and the last pointer must be null.
        unsafe { WriteConsoleW(handle, wide.as_ptr(), wide.len() as u32, &mut count, null()) };
    }
}

/// Makes this process survive Ctrl-C. Its children still receive the event, since Windows sends it
/// to every process of the console.
pub fn outlast_interrupts() {
    extern "system" fn handled(_event: u32) -> windows_sys::core::BOOL {
        1
    }
    // SAFETY: the handler touches nothing, and lives as long as the program.
    unsafe { windows_sys::Win32::System::Console::SetConsoleCtrlHandler(Some(handled), 1) };
}
