//! Bit fields, lane masks and seeded noise.

/// A word whose fields are named as hardware manuals name them, highest bit first.
pub trait Fields: Copy + Into<u128> {
    /// Bits `high` down to `low`, at most 32 of them.
    #[inline]
    fn field(self, high: u32, low: u32) -> u32 {
        (self.into() >> low) as u32 & low_bits(high - low + 1)
    }

    /// Whether bit `index` is set.
    #[inline]
    fn bit(self, index: u32) -> bool {
        self.field(index, index) == 1
    }
}

impl Fields for u32 {}
impl Fields for u128 {}

/// A mask of the lowest `count` bits, up to 32.
#[inline]
pub const fn low_bits(count: u32) -> u32 {
    ((1u64 << count) - 1) as u32
}

/// `value` read as a two's complement number of `width` bits.
pub const fn sign_extend(value: u32, width: u32) -> i32 {
    (value << (32 - width)) as i32 >> (32 - width)
}

/// The indices of the set bits of a mask, rising.
pub struct Ones(pub u32);

impl Iterator for Ones {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.0 == 0 {
            return None;
        }
        let index = self.0.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(index as usize % 32)
    }
}

/// A seeded source of orders and of garbage (SplitMix64).
pub struct Noise(pub u64);

impl Noise {
    /// The next 64 bits.
    pub fn draw(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// A number under `limit`, which is not zero.
    pub fn below(&mut self, limit: u64) -> u64 {
        self.draw() % limit
    }

    /// Overwrites `bytes` with garbage.
    pub fn fill(&mut self, bytes: &mut [u8]) {
        let (words, rest) = bytes.as_chunks_mut();
        for word in words {
            *word = self.draw().to_le_bytes();
        }
        rest.fill(self.draw() as u8);
    }
}
