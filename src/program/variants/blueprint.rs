//! Variants that are described ahead of time, for a bundle.

use std::collections::BTreeMap;

use super::observe::{Observed, Traits};
use super::words::Words;
use crate::binary::block::{HEADER_BYTES, Slots};
use crate::binary::{Blueprint, CompiledKernel, Signature};
use crate::device::{Block, Range3};

/// The variant for usual buffers, this grid and these words of the arguments. `generic` is that
/// variant of the kernel.
pub fn blueprint_for(
    generic: &CompiledKernel,
    range: &Range3,
    arguments: &BTreeMap<u32, u32>,
) -> Blueprint {
    let (words, mut block) = (Words::of(generic), Block::new(&Slots::of(&generic.signature)));
    block.set_range(range);
    arguments.iter().for_each(|(&offset, word)| block.set(offset, &word.to_le_bytes()));
    let mut facts = words.exact(Observed { block: &block, traits: &Traits::new(range, &[]) });
    facts.words.retain(|offset, _| *offset < HEADER_BYTES || arguments.contains_key(offset));
    let example = if words.are_known(&facts) { facts.words.clone() } else { BTreeMap::new() };
    Blueprint { facts, choices: Vec::new(), example }
}

/// Whether a blueprint speaks only of words that a variant may depend on, and has its own example.
pub fn blueprint_fits(Blueprint { facts, example, .. }: &Blueprint, signature: &Signature) -> bool {
    let words = Words::new(signature, true);
    let holds =
        |&offset: &u32| example.get(&offset).is_some_and(|&it| facts.bounds(offset).contains(it));
    words.allow(facts)
        && example.keys().all(|&offset| words.has(offset))
        && facts.words.keys().chain(facts.bounds.keys()).all(holds)
}

/// The launch block of a blueprint's example, or nothing. The blueprint fits the kernel.
pub fn example_block(blueprint: &Blueprint, signature: &Signature) -> Vec<u8> {
    let mut block = Block::new(&Slots::of(signature));
    blueprint.example.iter().for_each(|(&offset, word)| block.set(offset, &word.to_le_bytes()));
    if blueprint.example.is_empty() { Vec::new() } else { block.bytes().into() }
}
