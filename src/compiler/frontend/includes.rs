//! Which files a source includes, from the trace that clang's `-H` mixes into its messages.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The flags that ask for the trace.
pub const TRACE: [&str; 2] = ["-H", "-fshow-skipped-includes"];
const MAX_HEADER_BYTES: u64 = 64 << 20;

/// The files that shaped a translation, and those that would if they appeared.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Includes {
    /// The headers that were read.
    pub read: BTreeSet<PathBuf>,
    /// The other places where the same directives looked, or could have looked, for them.
    pub rivals: BTreeSet<PathBuf>,
}

impl Includes {
    /// Takes the trace out of `messages`. `folders` are the source's own, and those of `-I` flags.
    pub fn split(messages: &str, folders: &[&Path]) -> (Self, String) {
        let (mut includes, mut rest) = (Self::default(), String::new());
        // The folders of the headers that are open.
        let mut open: Vec<PathBuf> = Vec::new();
        for line in messages.split_inclusive('\n') {
            match traced(line).filter(|(depth, _)| *depth <= open.len() + 1) {
                Some((depth, header)) => {
                    open.truncate(depth - 1);
                    let beside = open.last().map(PathBuf::as_path);
                    includes.add(&header, &[beside.as_slice(), folders].concat());
                    open.push(header.parent().map(Path::to_owned).unwrap_or_default());
                }
                None => rest.push_str(line),
            }
        }
        (includes, rest)
    }

    fn add(&mut self, header: &Path, searched: &[&Path]) {
        // The trace lacks the directive's own words, so each reading of the path is covered.
        let below = searched.iter().filter_map(|folder| header.strip_prefix(folder).ok());
        for spelling in below.chain(header.file_name().map(Path::new)) {
            self.rivals.extend(searched.iter().map(|folder| folder.join(spelling)));
        }
        self.read.insert(header.into());
    }
}

/// A header's bytes, unless it is no plain file, which might never end, or is huge.
pub fn header_contents(path: &Path) -> Option<Vec<u8>> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_HEADER_BYTES)?;
    fs::read(path).ok()
}

/// The depth and path in a line such as `.. ./inner.h`.
fn traced(line: &str) -> Option<(usize, PathBuf)> {
    let rest = line.trim_start_matches('.');
    let (depth, escaped) = (line.len() - rest.len(), rest.strip_prefix(' ')?.strip_suffix('\n')?);
    let parts: Vec<_> = escaped.split(r"\\").map(|part| part.replace(r#"\""#, "\"")).collect();
    (depth > 0).then(|| (depth, parts.join(r"\").into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trace_is_parted_from_the_warnings() {
        let messages = ". ./in \\\"c/a.h\nk.cl:1: warning\n.. /lib/sub/b.h\n    1 | x\n";
        let (includes, rest) = Includes::split(messages, &["./in \"c", "/lib"].map(Path::new));
        assert_eq!(rest, "k.cl:1: warning\n    1 | x\n");
        assert_eq!(includes.read, ["./in \"c/a.h", "/lib/sub/b.h"].map(PathBuf::from).into());
        for rival in ["/lib/a.h", "./in \"c/sub/b.h"] {
            assert!(includes.rivals.contains(Path::new(rival)), "{rival}");
        }
        assert!(!includes.rivals.contains(Path::new("./a.h")));
    }

    #[test]
    fn mutated_traces_are_read() {
        let sample = ". ./in \\\"c/a.h\nk.cl:1: warning\n.. /lib/sub/b.h\n... c\\\\.h\n";
        crate::mutate::fuzz_text(&[sample], |text| {
            Includes::split(text, &[Path::new("/lib")]).0.read.len() == 3
        });
    }
}
