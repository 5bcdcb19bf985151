//! Reads a source as vendors' compilers would, where clang is stricter or has other ideas.
//!
//! Most sources take one run of clang. Each difference costs further runs only where it shows.

use super::clang::{Clang, Reading, Stage};
use super::includes::{Includes, header_contents};
use super::{features, long_long};
use crate::binary::Target;
use crate::compiler::{CompileError, Source};

const MAX_SOURCE_BYTES: usize = 16 << 20;
/// What vendors read a source as, unless they are told otherwise.
const OLDER_VERSION: &str = "-cl-std=CL1.2";

type Result<T> = std::result::Result<T, CompileError>;

/// What clang made of a source that it accepted.
pub struct Translation {
    pub bitcode: Vec<u8>,
    pub warnings: String,
    pub includes: Includes,
}

/// The first half of the front end. It needs no LLVM in this process.
pub fn translate(source: Source<'_>, target: Target) -> Result<Translation> {
    if source.texts().map(str::len).sum::<usize>() > MAX_SOURCE_BYTES {
        let (name, limit) = (source.name, MAX_SOURCE_BYTES >> 20);
        return Err(CompileError::Source(format!("{name}: the source is larger than {limit} MiB")));
    }
    let prelude = features::prelude(source, target)?;
    let clang = Clang::new(source, target)?;
    let mut reader = Reader { source, clang, prelude, includes: Includes::default() };
    let Reading { product, messages, .. } = reader.in_either_version()?;
    match product {
        Some(bitcode) => Ok(Translation { bitcode, warnings: messages, includes: reader.includes }),
        None => Err(CompileError::Source(features::explain(messages))),
    }
}

struct Reader<'a> {
    source: Source<'a>,
    clang: Clang<'a>,
    prelude: String,
    /// Those of every run, since one that failed has still shaped the outcome.
    includes: Includes,
}

impl Reader<'_> {
    /// Version 3.0 has more builtins and other rules for pointers, so not all of 1.2 is valid in it.
    /// If neither will do, the one with fewer errors is likelier to be meant.
    fn in_either_version(&mut self) -> Result<Reading> {
        let newer = self.with_wide_atomics()?;
        let names_version = self.clang.options.iter().any(|it| it.starts_with("-cl-std="));
        if newer.product.is_some() || names_version {
            return Ok(newer);
        }
        self.clang.options.push(OLDER_VERSION.into());
        let older = self.with_wide_atomics()?;
        let errors = |reading: &Reading| reading.messages.matches("error: ").count();
        Ok(if older.product.is_some() || errors(&older) < errors(&newer) { older } else { newer })
    }

    /// They are declared only if a call fails without them, since a source may have its own.
    fn with_wide_atomics(&mut self) -> Result<Reading> {
        let plain = self.with_short_long_long("")?;
        match plain.product.is_none() && plain.messages.contains("call to 'atomic_") {
            true => self.with_short_long_long(features::WIDE_ATOMICS),
            false => Ok(plain),
        }
    }

    fn with_short_long_long(&mut self, declarations: &str) -> Result<Reading> {
        let Source { name, text, .. } = self.source;
        let name: String = name.bytes().map(|byte| format!("\\{byte:03o}")).collect();
        let text = text.trim_start_matches('\u{feff}');
        let input = format!("{}{declarations}#line 1 \"{name}\"\n{text}\n", self.prelude);
        let plain = self.read(&input, Stage::Compile)?;
        let mut headers = self.includes.read.iter().filter_map(|path| header_contents(path));
        let is_suspect = self.source.texts().any(long_long::may_occur)
            || headers.any(|bytes| long_long::may_occur(&String::from_utf8_lossy(&bytes)));
        if !is_suspect {
            return Ok(plain);
        }
        let preprocessed = self.read(&input, Stage::Preprocess)?.product.unwrap_or_default();
        match long_long::narrow(&String::from_utf8_lossy(&preprocessed)) {
            Some(narrowed) => self.read(&narrowed, Stage::CompilePreprocessed),
            None => Ok(plain),
        }
    }

    fn read(&mut self, input: &str, stage: Stage) -> Result<Reading> {
        let mut reading = self.clang.read(input, stage)?;
        self.includes.read.append(&mut reading.includes.read);
        self.includes.rivals.append(&mut reading.includes.rivals);
        Ok(reading)
    }
}
