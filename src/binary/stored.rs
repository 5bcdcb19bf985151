//! The one form in which anything is stored: a header, then CBOR derived from the Rust types.
//!
//! | Offset | Bytes | Holds |
//! |---|---|---|
//! | 0 | 8 | the magic of its [`Format`] |
//! | 8 | 4 | the format's version, little-endian |
//! | 12 | 16 | the XXH3-128 of the body, little-endian |
//! | 28 | the rest | the body |
//!
//! Fields and variants are stored by name. So that old bundles still open, give a new field
//! `#[serde(default)]` and rename none.

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128;

/// Each level of nested C structs takes about five.
const MAX_DEPTH: usize = 512;

/// A kind of stored file.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// What every such file starts with.
    pub magic: &'static [u8; 8],
    /// Raised when older readers would misread what is written.
    pub version: u32,
}

/// Why the bytes of a bundle, a profile or a cache entry could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unreadable {
    /// They are some other kind of file.
    #[error("it is some other kind of file")]
    Foreign,
    /// They are in a format version that this release does not read.
    #[error(
        "it has format version {found}, and this release of cruller reads up to version {known}"
    )]
    Version {
        /// Their version.
        found: u32,
        /// The latest that this release reads.
        known: u32,
    },
    /// Their checksum is wrong.
    #[error("it is damaged or cut short: its checksum is wrong")]
    Damaged,
    /// They hold something that a later release added. The text says what.
    #[error("it holds something that this release of cruller does not know: {0}")]
    Unknown(String),
}

impl Format {
    /// The stored form of `value`.
    pub fn write(self, value: &impl Serialize) -> Vec<u8> {
        let body = encode(value);
        [&self.magic[..], &self.version.to_le_bytes(), &xxh3_128(&body).to_le_bytes(), &body]
            .concat()
    }

    /// Undoes [`Self::write`], in this release or an earlier one. It also gives the version read.
    pub fn read<T: DeserializeOwned>(self, bytes: &[u8]) -> Result<(T, u32), Unreadable> {
        let rest = bytes.strip_prefix(self.magic).ok_or(Unreadable::Foreign)?;
        let (version, rest) = rest.split_first_chunk().ok_or(Unreadable::Damaged)?;
        let found = u32::from_le_bytes(*version);
        if !(1..=self.version).contains(&found) {
            return Err(Unreadable::Version { found, known: self.version });
        }
        let (checksum, body) = rest.split_first_chunk().ok_or(Unreadable::Damaged)?;
        if u128::from_le_bytes(*checksum) != xxh3_128(body) {
            return Err(Unreadable::Damaged);
        }
        Ok((decode(body)?, found))
    }
}

/// `value` as CBOR, with no header.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("plain data can be written to memory");
    bytes
}

/// Undoes [`encode`].
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unreadable> {
    ciborium::de::from_reader_with_recursion_limit(bytes, MAX_DEPTH).map_err(|error| {
        Unreadable::Unknown(match error {
            ciborium::de::Error::Semantic(_, what) => what,
            other => other.to_string(),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: Format = Format { magic: b"CRULTEST", version: 1 };

    #[test]
    fn every_flipped_bit_and_every_cut_is_noticed() {
        let value = (String::from("kernel"), vec![1_u32, 2, 300]);
        let bytes = FORMAT.write(&value);
        let read = |bytes: &[u8]| FORMAT.read::<(String, Vec<u32>)>(bytes);
        assert_eq!(read(&bytes), Ok((value, 1)));
        for at in 0..bytes.len() {
            assert!(read(&bytes[..at]).is_err());
            for bit in 0..u8::BITS {
                let mut flipped = bytes.clone();
                flipped[at] ^= 1 << bit;
                assert!(read(&flipped).is_err());
            }
        }
    }
}
