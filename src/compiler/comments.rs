//! Taking the comments out of C text.

/// `text` without its comments. Every line keeps its number, and ends in `\n` alone.
pub fn without_comments(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut kept, mut rest) = (String::with_capacity(text.len()), text.as_str());
    while let Some(first) = rest.chars().next() {
        let after_first = &rest[first.len_utf8()..];
        let (after, is_comment) = match (first, next(after_first)) {
            ('/', Some(('/', inside))) => (past_line_comment(inside), true),
            ('/', Some(('*', inside))) => (past_block_comment(inside), true),
            ('"' | '\'', _) => (past_literal(after_first, first), false),
            _ => (after_first, false),
        };
        let passed = &rest[..rest.len() - after.len()];
        if is_comment {
            kept.extend([" "].into_iter().chain(passed.matches('\n')));
        } else {
            kept.push_str(passed);
        }
        rest = after;
    }
    kept
}

/// The next letter and what follows it. A backslash at the end of a line joins it to the next.
fn next(mut text: &str) -> Option<(char, &str)> {
    loop {
        let Some(after) = text.strip_prefix('\\').or_else(|| text.strip_prefix("??/")) else {
            let mut letters = text.chars();
            return Some((letters.next()?, letters.as_str()));
        };
        match after.trim_start_matches([' ', '\t']).strip_prefix('\n') {
            Some(next_line) => text = next_line,
            None => return Some(('\\', after)),
        }
    }
}

fn past_line_comment(mut text: &str) -> &str {
    while let Some((_, rest)) = next(text).filter(|&(letter, _)| letter != '\n') {
        text = rest;
    }
    text
}

fn past_block_comment(mut text: &str) -> &str {
    while let Some((letter, rest)) = next(text) {
        match (letter, next(rest)) {
            ('*', Some(('/', after))) => return after,
            _ => text = rest,
        }
    }
    ""
}

/// What follows a literal whose opening `quote` came before `text`. One that is not closed ends with
/// its line.
pub fn past_literal(mut text: &str, quote: char) -> &str {
    while let Some((letter, rest)) = next(text) {
        match letter {
            '\\' => text = next(rest).map_or("", |(_, after)| after),
            _ if letter == quote || letter == '\n' => return rest,
            _ => text = rest,
        }
    }
    ""
}

#[cfg(test)]
mod tests {
    use super::*;

    const CASES: [(&str, &str); 8] = [
        ("a / b; // é\r\nc", "a / b;  \nc"),
        ("a/* one\rtwo */b /*/ x **/", "a \nb  "),
        ("// one \\ \n two\nc", " \n\nc"),
        ("// one ??/\n two\nc", " \n\nc"),
        ("a /\\\n* one *\\\n/ b", "a  \n\n b"),
        (r#"f("// \" /*", '"') // x"#, r#"f("// \" /*", '"')  "#),
        ("#error don't\na // x", "#error don't\na  "),
        ("a /* open", "a  "),
    ];

    #[test]
    fn comments_go_and_all_else_stays() {
        for (text, kept) in CASES {
            assert_eq!(without_comments(text), kept);
        }
    }

    #[test]
    fn mutated_text_keeps_its_lines() {
        crate::mutate::fuzz_text(&CASES.map(|(text, _)| text), |text| {
            let (text, lines) = (text.replace('\r', ""), |it: &str| it.matches('\n').count());
            assert_eq!(lines(&without_comments(&text)), lines(&text));
            without_comments(&text) != text
        });
    }
}
