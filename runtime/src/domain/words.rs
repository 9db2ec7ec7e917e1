//! A short constant list, written as one string.

/// Words separated by white space.
pub struct Words(pub &'static str);

impl Words {
    pub fn iter(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.0.split_ascii_whitespace()
    }

    pub fn has(&self, word: &str) -> bool {
        // The substring search rules out most words several times faster than splitting does.
        self.0.contains(word) && self.iter().any(|known| known == word)
    }
}
