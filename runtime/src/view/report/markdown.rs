//! A pull request's description, in which nobody's words can become markup.

use std::fmt::{self, Display, Write};

use askama::Template;
use askama::filters::Safe;

use super::tone;
use crate::text;
use crate::view::dossier::Dossier;
use crate::view::summary;

/// Keeps a description within the size that forges accept.
const MOST_FILES: usize = 100;

#[derive(Template)]
#[template(path = "report.md")]
struct Description<'a> {
    dossier: &'a Dossier,
}

pub fn markdown(dossier: &Dossier) -> String {
    text::printable(&format!("{}\n", Description { dossier }))
}

/// Makes a value inline text. `askama.toml` applies it to every value of a Markdown template.
#[derive(Clone, Copy)]
pub struct Escaper;

impl askama::filters::Escaper for Escaper {
    fn write_escaped_str<W: Write>(&self, mut out: W, text: &str) -> fmt::Result {
        // A forge links these even after a backslash, and would notify people or close issues.
        // An invisible space stops it.
        let mut text = text.to_owned();
        for link in ["@", "#", "GH-", "gh-", ":/", "www"] {
            text = text.replace(link, &format!("{link}\u{200b}"));
        }
        text.chars().try_for_each(|character| match character {
            '\n' | '\r' => out.write_char(' '),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '#' | '$' => {
                write!(out, "\\{character}")
            }
            '\u{200b}' => out.write_str("&#8203;"),
            _ => out.write_char(character),
        })
    }
}

/// A code span, between more backticks than it holds in a row.
fn code(code: impl Display) -> Safe<String> {
    let code = code.to_string().replace(['\n', '\r'], " ");
    let longest = code.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    Safe(format!("{fence}{space}{code}{space}{fence}"))
}
