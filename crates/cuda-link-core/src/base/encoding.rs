//! How a tool spells text.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    /// That of compilers: the ANSI code page on Windows, and UTF-8 everywhere else.
    Local,
}

impl Encoding {
    pub fn decode(self, bytes: &[u8]) -> String {
        #[cfg(windows)]
        if self == Encoding::Local {
            return super::windows::code_page::decode(bytes);
        }
        String::from_utf8_lossy(bytes).into_owned()
    }

    /// Nothing if it lacks one of the characters.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        #[cfg(windows)]
        if self == Encoding::Local && !text.is_ascii() {
            return Some(super::windows::code_page::encode(text))
                .filter(|bytes| self.decode(bytes) == text);
        }
        Some(text.into())
    }
}
