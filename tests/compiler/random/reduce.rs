//! Makes a failing kernel shorter.

use std::ops::Range;

use super::generator::Kernel;

/// Leaves out lines and blocks, and unwraps blocks, for as long as the kernel `still_fails`.
pub fn reduce(mut kernel: Kernel, mut still_fails: impl FnMut(&Kernel) -> bool) -> Kernel {
    let mut line = 0;
    while line < kernel.body.len() {
        let block = block_at(&kernel.body, line);
        let inside =
            kernel.body.get(block.start + 1..block.end - 1).filter(|lines| !lines.is_empty());
        let shorter = [Some(&[][..]), inside].into_iter().flatten().map(|lines| {
            let mut shorter = kernel.clone();
            shorter.body.splice(block.clone(), lines.iter().cloned());
            shorter
        });
        let is_whole = kernel.body[line] != "}";
        let found = shorter.filter(|_| is_whole).find(&mut still_fails);
        match found {
            Some(shorter) => kernel = shorter,
            None => line += 1,
        }
    }
    kernel
}

/// The lines from `start` to where the braces that it opens are closed.
fn block_at(lines: &[String], start: usize) -> Range<usize> {
    let mut depth = 0;
    let length = lines[start..].iter().position(|line| {
        depth += line.matches('{').count() as isize - line.matches('}').count() as isize;
        depth <= 0
    });
    start..start + length.map_or(1, |last| last + 1)
}
