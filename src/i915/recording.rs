//! One submission as text, which the owner of a GPU can paste into a report.
//!
//! ```text
//! submission gen9 batch c0 2a8      the batch is these bytes of the last object
//! object 200000 1000 written        a GPU address and a size
//! before 20 00000001 9e3779b9 ...   words from an offset; rows of zeros are left out
//! after 20 00000003 ...             rows that had changed when the fence signalled
//! fence 1                           1 for success, or a negated errno; absent if it never signalled
//! end
//! ```
//!
//! Numbers are hexadecimal, but for the fence's.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use super::consts::PAGE_BYTES;

const ROW_WORDS: usize = 8;
const WORD_BYTES: usize = size_of::<u32>();
const MAX_BYTES: u64 = 256 << 20;

/// What a driver was given to run, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recording {
    pub(crate) gen12: bool,
    pub(crate) batch: Range<u32>,
    pub(crate) objects: Vec<RecordedObject>,
    pub(crate) fence: Option<i32>,
}

/// Whole pages at a GPU address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RecordedObject {
    pub address: u64,
    pub written: bool,
    pub before: Vec<u32>,
    pub after: Vec<u32>,
}

impl fmt::Display for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let generation = if self.gen12 { "gen12lp" } else { "gen9" };
        writeln!(f, "submission {generation} batch {:x} {:x}", self.batch.start, self.batch.end)?;
        for RecordedObject { address, written, before, after } in &self.objects {
            let (bytes, access) =
                (before.len() * WORD_BYTES, if *written { "written" } else { "read" });
            writeln!(f, "object {address:x} {bytes:x} {access}")?;
            changed_rows(f, "before", &vec![0; before.len()], before)?;
            changed_rows(f, "after", before, after)?;
        }
        self.fence.iter().try_for_each(|status| writeln!(f, "fence {status}"))?;
        write!(f, "end")
    }
}

fn changed_rows(f: &mut fmt::Formatter<'_>, label: &str, old: &[u32], new: &[u32]) -> fmt::Result {
    let rows = old.chunks(ROW_WORDS).zip(new.chunks(ROW_WORDS)).enumerate();
    for (row, (_, new)) in rows.filter(|(_, (old, new))| old != new) {
        write!(f, "{label} {:x}", row * ROW_WORDS * WORD_BYTES)?;
        new.iter().try_for_each(|word| write!(f, " {word:08x}"))?;
        writeln!(f)?;
    }
    Ok(())
}

impl FromStr for Recording {
    type Err = String;

    /// Reads the first submission in `text`, whatever surrounds it.
    fn from_str(text: &str) -> Result<Self, String> {
        let lines = text.lines().map(str::trim).zip(1..);
        let mut lines =
            lines.skip_while(|(line, _)| !line.starts_with("submission gen")).peekable();
        lines.peek().ok_or("it has no line that starts a submission")?;
        let (mut recording, mut room) = (Self::default(), MAX_BYTES);
        for (line, number) in lines {
            if line == "end" {
                return Ok(recording);
            }
            let words: Vec<_> = line.split_whitespace().collect();
            recording.add(&words, &mut room).ok_or_else(|| {
                format!("line {number} is no part of a submission of up to {} MiB", MAX_BYTES >> 20)
            })?;
        }
        Err("the submission has no `end`".into())
    }
}

impl Recording {
    fn add(&mut self, line: &[&str], room: &mut u64) -> Option<()> {
        let long = |text: &str| u64::from_str_radix(text, 16).ok();
        let word = |text: &str| u32::from_str_radix(text, 16).ok();
        match *line {
            [] => {}
            ["submission", generation @ ("gen9" | "gen12lp"), "batch", start, end] => {
                self.gen12 = generation != "gen9";
                self.batch = Some(word(start)?..word(end)?).filter(|batch| !batch.is_empty())?;
            }
            ["object", address, bytes, access @ ("read" | "written")] => {
                let bytes = long(bytes).filter(|&it| it > 0 && it.is_multiple_of(PAGE_BYTES))?;
                *room = room.checked_sub(bytes)?;
                let zeros = || vec![0; bytes as usize / WORD_BYTES];
                let (address, written) = (long(address)?, access == "written");
                self.objects.push(RecordedObject {
                    address,
                    written,
                    before: zeros(),
                    after: zeros(),
                });
            }
            [label @ ("before" | "after"), offset, ref words @ ..] => {
                let words: Vec<_> = words.iter().map(|it| word(it)).collect::<Option<_>>()?;
                let first = word(offset)? as usize / WORD_BYTES;
                let (object, row) = (self.objects.last_mut()?, first..first + words.len());
                object.after.get_mut(row.clone())?.copy_from_slice(&words);
                if label == "before" {
                    object.before[row].copy_from_slice(&words);
                }
            }
            ["fence", status] => self.fence = Some(status.parse().ok()?),
            _ => return None,
        }
        Some(())
    }
}
