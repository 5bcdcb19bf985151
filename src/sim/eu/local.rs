//! A work-group's shared local memory.

use crate::sim::bits::Noise;
use crate::sim::violation::{Checked, require};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Hardware ignores an offset's top bits. Intel's compiler sets one, to tell pointers from null.
const OFFSET_MASK: u64 = (1 << 28) - 1;

pub struct LocalMemory {
    bytes: Vec<u8>,
    /// For each thread, the dwords that it has written since its last fence. Empty on Gen9,
    /// where a barrier needs no fence.
    unfenced: Vec<Vec<usize>>,
    /// Dwords whose writer, given here, reached a barrier without a fence.
    in_flight: FxHashMap<usize, usize>,
}

impl LocalMemory {
    /// Memory full of garbage, in which the writes of `fenced_threads` threads are tracked.
    pub fn new(bytes: usize, fenced_threads: usize, noise: &mut Noise) -> Self {
        let mut bytes = vec![0; bytes];
        noise.fill(&mut bytes);
        Self { bytes, unfenced: vec![Vec::new(); fenced_threads], in_flight: FxHashMap::default() }
    }

    fn range(&self, offset: u64, length: usize) -> Checked<Range<usize>> {
        let (start, size) = ((offset & OFFSET_MASK) as usize, self.bytes.len());
        require!(
            start + length <= size,
            "offset {offset:#x} is outside {size} bytes of local memory"
        );
        Ok(start..start + length)
    }

    pub fn load(&self, thread: usize, offset: u64, bytes: &mut [u8]) -> Checked {
        let range = self.range(offset, bytes.len())?;
        require!(
            self.in_flight.get(&(range.start / 4)).is_none_or(|writer| *writer == thread),
            "local offset {offset:#x} was written before a barrier with no awaited SLM fence"
        );
        bytes.copy_from_slice(&self.bytes[range]);
        Ok(())
    }

    pub fn store(&mut self, thread: usize, offset: u64, bytes: &[u8]) -> Checked {
        let range = self.range(offset, bytes.len())?;
        let most = self.bytes.len();
        if let Some(unfenced) = self.unfenced.get_mut(thread) {
            if unfenced.len() > most {
                unfenced.sort_unstable();
                unfenced.dedup();
            }
            unfenced.push(range.start / 4);
        }
        self.bytes[range].copy_from_slice(bytes);
        Ok(())
    }

    /// Notes that everything `thread` has written has landed.
    pub fn fence(&mut self, thread: usize) {
        if let Some(unfenced) = self.unfenced.get_mut(thread) {
            unfenced.clear();
            self.in_flight.retain(|_, writer| *writer != thread);
        }
    }

    /// Notes that `thread` has reached a barrier.
    pub fn barrier(&mut self, thread: usize) {
        if let Some(unfenced) = self.unfenced.get_mut(thread) {
            self.in_flight.extend(unfenced.drain(..).map(|dword| (dword, thread)));
        }
    }
}
