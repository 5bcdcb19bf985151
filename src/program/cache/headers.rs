//! The state of the files that a build read, by which a later one knows whether it would differ.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::compiler::{Includes, header_contents};

/// A file system that keeps no nanoseconds may round its times down by this many seconds.
const COARSEST_TICK: i64 = 2;

/// A time by the clock that stamps files.
#[derive(Clone, Copy)]
pub struct Moment((i64, i64));

impl Moment {
    pub fn now() -> Self {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        Self((now.tv_sec, now.tv_nsec))
    }

    fn follows_last_change(self, file: &Metadata) -> bool {
        let slack = if file.ctime_nsec() == 0 { COARSEST_TICK } else { 0 };
        (file.ctime() + slack, file.ctime_nsec()) < self.0
    }
}

/// Each path that matters, and the digest of the file there if there is one.
#[derive(Serialize, Deserialize)]
pub struct Headers(Vec<(String, Option<u128>)>);

impl Headers {
    /// The files as a build that began at `start` saw them, or `None` if that cannot be known or
    /// does not settle its outcome.
    pub fn record(includes: &Includes, start: Moment) -> Option<Self> {
        let state = |path: &PathBuf| {
            let digest = match header_contents(path) {
                Some(bytes) => {
                    let settled = start.follows_last_change(&path.metadata().ok()?);
                    let text =
                        includes.read.contains(path).then(|| String::from_utf8_lossy(&bytes));
                    (settled && text.is_none_or(|text| is_repeatable(&text))).then_some(())?;
                    Some(xxh3_128(&bytes))
                }
                None if includes.read.contains(path) => return None,
                None => None,
            };
            Some((path.to_str()?.to_owned(), digest))
        };
        includes.read.union(&includes.rivals).map(state).collect::<Option<_>>().map(Self)
    }

    pub fn are_unchanged(&self) -> bool {
        self.0
            .iter()
            .all(|(path, digest)| header_contents(path.as_ref()).map(|b| xxh3_128(&b)) == *digest)
    }
}

/// Whether C text asks for nothing but what it includes: not the time, nor any other file.
pub fn is_repeatable(text: &str) -> bool {
    let embeds = text.split('#').skip(1).any(|rest| rest.trim_start().starts_with("embed"));
    !embeds
        && !["__DATE__", "__TIME", "__has_include", "__has_embed"].iter().any(|m| text.contains(m))
}
