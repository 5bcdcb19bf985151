//! Gives `long long` 64 bits, as vendors' compilers do.
//!
//! clang has 128 for it in OpenCL C, and no flag changes that. So a source that has the type, or a
//! literal of it, is preprocessed and then rewritten to use `long`.

use std::borrow::Cow;
use std::iter;

use rustc_hash::FxHashSet;

use crate::compiler::comments::{past_literal, without_comments};

/// Whether `text`, before it is preprocessed, could lead to a `long long`. A suffix may stand alone,
/// to be pasted on.
pub fn may_occur(text: &str) -> bool {
    let (text, mut longs) = (without_comments(text), 0);
    tokens(&text).any(|token| is_long_long_suffix(token) || narrowed(token, &mut longs) != token)
}

/// The output of `clang -E -dD` with `long` for each `long long`, or `None` if it has none.
///
/// Definitions stay, since pragmas and the lookup of builtins read them. But that of a name which is
/// left in the text goes, or the name would be expanded twice.
pub fn narrow(preprocessed: &str) -> Option<String> {
    let is_directive = |line: &&str| line.starts_with('#');
    let code = preprocessed.lines().filter(|line| !is_directive(line));
    let words: FxHashSet<&str> = code.flat_map(tokens).collect();
    let (mut text, mut longs, mut has_changed) = (String::new(), 0, false);
    for line in preprocessed.lines() {
        let defined = line.strip_prefix("#define ").and_then(|rest| tokens(rest).next());
        if !is_directive(&line) {
            for token in tokens(line) {
                let new = narrowed(token, &mut longs);
                has_changed |= new != token;
                text.push_str(&new);
            }
        } else if !defined.is_some_and(|name| words.contains(name)) {
            text.push_str(line);
        }
        text.push('\n');
    }
    has_changed.then_some(text)
}

/// What takes a token's place. `longs` counts the `long`s in the run of words that it belongs to.
fn narrowed<'a>(token: &'a str, longs: &mut usize) -> Cow<'a, str> {
    if token == "long" {
        *longs += 1;
        return if *longs == 2 { "" } else { token }.into();
    }
    if !token.starts_with(|first: char| is_in_word(first) || first.is_whitespace()) {
        *longs = 0;
    }
    let digits = token.trim_end_matches(['u', 'U', 'l', 'L']);
    if !digits.starts_with(|first: char| first.is_ascii_digit()) || digits.contains('.') {
        return token.into();
    }
    let suffix = &token[digits.len()..];
    let is_unsigned = suffix.contains(['u', 'U']);
    // A decimal number is signed unless no signed type can hold it. A leading zero makes it octal.
    let is_huge =
        !digits.starts_with('0') && digits.parse().is_ok_and(|it: u64| it > i64::MAX as u64);
    match is_long_long_suffix(suffix) || (is_huge && !is_unsigned) {
        true => format!("{digits}{}L", if is_unsigned || is_huge { "U" } else { "" }).into(),
        false => token.into(),
    }
}

fn is_long_long_suffix(word: &str) -> bool {
    let unsigned = word.strip_prefix(['u', 'U']).or(word.strip_suffix(['u', 'U']));
    matches!(unsigned.unwrap_or(word), "ll" | "LL")
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_' || letter == '$'
}

/// Cuts text with no comments into words, numbers, quoted literals and single letters.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        let first = text.chars().next()?;
        let after_first = &text[first.len_utf8()..];
        let is_digit = |letter: char| letter.is_ascii_digit();
        let rest = match first {
            '"' | '\'' => past_literal(after_first, first),
            _ if is_digit(first) || (first == '.' && after_first.starts_with(is_digit)) => {
                after_first.trim_start_matches(|letter| is_in_word(letter) || letter == '.')
            }
            _ if is_in_word(first) => after_first.trim_start_matches(is_in_word),
            _ => after_first,
        };
        let token;
        (token, text) = text.split_at(text.len() - rest.len());
        Some(token)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANGED: [(&str, &str); 6] = [
        (
            "unsigned long long a; long b; long\nint long c;",
            "unsigned long  a; long b; long\nint  c;",
        ),
        ("1LL + 0xFFull + 07llu", "1L + 0xFFUL + 07UL"),
        (
            "9223372036854775808 - 18446744073709551615L",
            "9223372036854775808UL - 18446744073709551615UL",
        ),
        ("9223372036854775808LL", "9223372036854775808UL"),
        ("#define f(x) f(x + 1)\n#define N 4\nf(1ll)", "\n#define N 4\nf(1L)"),
        ("long\n# 7 \"a\"\nlong x;", "long\n# 7 \"a\"\n x;"),
    ];

    #[test]
    fn each_long_long_becomes_a_long() {
        for (text, expected) in CHANGED {
            assert_eq!(narrow(text).unwrap().trim_end(), expected);
        }
        assert!(CHANGED[..5].iter().all(|(text, _)| may_occur(text)));
    }

    #[test]
    fn nothing_else_changes() {
        let text = "long a, b(long); v1LL = \"1LL long long\"; 9223372036854775807 + 1UL \
                    + 0.18446744073709551615 + .18446744073709551615 + 01777777777777777777777";
        assert!(narrow(text).is_none() && !may_occur(text));
        assert!(may_occur("x ## ULL") && !may_occur("// 1ULL"));
        assert!(narrow("int LL, ULL;").is_none());
    }

    #[test]
    fn mutated_text_keeps_its_lines() {
        crate::mutate::fuzz_text(&CHANGED.map(|(text, _)| text), |text| {
            let new = narrow(text);
            assert!(new.as_ref().is_none_or(|new| new.lines().count() == text.lines().count()));
            new.is_some()
        });
    }
}
