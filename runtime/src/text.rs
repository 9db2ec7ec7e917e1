//! Text from users, models and programs: decoded, shortened, and made safe to show.

use std::borrow::Cow;

/// Decodes UTF-8, or whatever a byte order mark announces. `None` if the bytes are not that.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed && !text.contains('\0')).then_some(text)
}

/// What to tell someone whose file [`decode`] refused.
pub const NOT_TEXT: &str = "is not UTF-8, or UTF-16 with a byte order mark; save it as UTF-8";

/// `text` with every character that could drive a terminal or reorder a line spelled out.
/// Newlines and tabs stay.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && !matches!(character, '\n' | '\t')) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// `text` on one line of at most about `bytes`.
pub fn headline(text: &str, bytes: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() <= bytes { line } else { format!("{}…", &line[..line.floor_char_boundary(bytes)]) }
}

/// The head and tail of `text`, within about `bytes`.
pub fn abridge(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(bytes / 3);
    let tail = text.ceil_char_boundary(text.len() - bytes * 2 / 3);
    format!("{}\n[… shortened …]\n{}", &text[..head], &text[tail..])
}

/// The first `most` items, separated by commas, and how many more there are.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A rough count of tokens: one for every four characters.
pub fn estimated_tokens(text: &str) -> usize {
    text.chars().count().div_ceil(4)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_what_editors_save() {
        assert_eq!(decode(b"\xef\xbb\xbfa").unwrap(), "a");
        assert_eq!(decode(b"\xff\xfea\0").unwrap(), "a");
        assert_eq!(decode(b"caf\xe9"), None);
        assert_eq!(decode(b"a\0b\0"), None);
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\r\u{202e}\r\n\t好"), "a\\u{1b}[2J\\r\\u{202e}\n\t好");
    }

    #[test]
    fn shortening_respects_characters() {
        assert_eq!(headline("好  好\n好", 5), "好 …");
        assert_eq!(abridge(&"好".repeat(9), 10), "好\n[… shortened …]\n好好");
        assert_eq!(list(1..=5, 2), "1, 2 and 3 more");
    }
}
