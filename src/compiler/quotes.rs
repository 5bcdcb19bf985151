//! The text of source lines, for fault reports to show.

use rustc_hash::FxHashMap;

use super::comments::without_comments;
use crate::binary::Site;

/// A longer line is cut short.
const MAX_CHARS: usize = 160;

/// The lines of each file that kernels have code from, numbered as clang numbers them.
#[derive(Debug, Default)]
pub struct Quotes(FxHashMap<String, FxHashMap<u32, String>>);

impl Quotes {
    /// Notes a file's text, unless it is known already.
    pub fn add(&mut self, file: &str, text: impl FnOnce() -> String) {
        if !self.0.contains_key(file) {
            self.0.insert(file.to_owned(), numbered(&text(), file));
        }
    }

    /// Gives a site the text of its line.
    pub fn fill_in(&self, site: &mut Site) {
        site.text = self.line(&site.file, site.line).to_owned();
    }

    /// One line without its indentation and comments; empty if it is not known.
    fn line(&self, file: &str, line: u32) -> &str {
        self.0.get(file).and_then(|lines| lines.get(&line)).map_or("", String::as_str)
    }
}

/// The lines of `text` that belong to `file`; preprocessed text has those of many. `#line` can give
/// two lines one number. Neither is then shown, as it might be the wrong one.
fn numbered(text: &str, file: &str) -> FxHashMap<u32, String> {
    let (mut lines, mut number, mut is_in_file) = (FxHashMap::default(), 1u32, true);
    for line in without_comments(text).lines() {
        let line = line.trim_start_matches('\u{feff}').trim();
        if let Some(next) = line_directive(line) {
            (number, is_in_file) = (next, names(line, file).unwrap_or(is_in_file));
            continue;
        }
        if is_in_file && !line.is_empty() {
            lines.entry(number).and_modify(String::clear).or_insert_with(|| shortened(line));
        }
        number = number.saturating_add(1);
    }
    lines
}

/// The number in `#line 12 "name"` or `# 12 "name"`.
fn line_directive(line: &str) -> Option<u32> {
    let rest = line.strip_prefix('#')?.trim_start();
    rest.strip_prefix("line").unwrap_or(rest).split_whitespace().next()?.parse().ok()
}

/// Whether a line directive names `file`, if it names any. Its escapes are those that clang writes.
fn names(directive: &str, file: &str) -> Option<bool> {
    let (mut rest, mut name) = (directive.split_once('"')?.1.as_bytes(), Vec::new());
    loop {
        let byte;
        (byte, rest) = match *rest {
            [] | [b'"', ..] => return Some(name == file.as_bytes()),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ref after @ ..] => {
                ([a, b, c].iter().fold(0, |code, digit| 8 * code + (digit - b'0')), after)
            }
            [b'\\', byte, ref after @ ..] | [byte, ref after @ ..] => (byte, after),
        };
        name.push(byte);
    }
}

fn shortened(line: &str) -> String {
    let mut letters = line.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
    let start: String = letters.by_ref().take(MAX_CHARS).collect();
    if letters.next().is_some() { start + "..." } else { start }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_as_clang_numbers_them() {
        let mut quotes = Quotes::default();
        let long = "é".repeat(MAX_CHARS + 1);
        let text = format!("#line 1 \"a\"\n one\r\n\r\nthree\rfour\n# 40\n{long}\n#line 4\nagain");
        quotes.add("a", || text);
        assert_eq!([1, 2, 3, 4].map(|line| quotes.line("a", line)), ["one", "", "three", ""]);
        assert_eq!(quotes.line("a", 40), "é".repeat(MAX_CHARS) + "...");
        assert_eq!(quotes.line("b", 1), "");
    }

    #[test]
    fn preprocessed_text_is_parted_by_file() {
        let text = "# 1 \"\\303\\251 \\\"a\"\none\n# 1 \"b.h\" 1\nother\n# 2 \"é \\\"a\" 2\ntwo";
        let lines = numbered(text, "é \"a");
        assert_eq!((lines.len(), &*lines[&1], &*lines[&2]), (2, "one", "two"));
    }

    #[test]
    fn mutated_directives_are_read() {
        crate::mutate::fuzz_text(&["#line 7 \"a\"\none\n# 4294967294\ntwo\r\nthree"], |text| {
            numbered(text, "a").contains_key(&7)
        });
    }
}
