//! The text encodings of other programs' input and output.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    /// What compilers use: the ANSI code page on Windows, and UTF-8 elsewhere.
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

    /// Returns `None` if the encoding lacks a character of `text`.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        #[cfg(windows)]
        if self == Encoding::Local && !text.is_ascii() {
            let bytes = super::windows::code_page::encode(text);
            return (self.decode(&bytes) == text).then_some(bytes);
        }
        Some(text.into())
    }
}
