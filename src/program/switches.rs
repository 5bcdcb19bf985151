//! Debug switches, which steer ordinary programs down rare paths.

use std::env;

use super::variants::Policy;
use crate::binary::Choice;
use crate::compiler::Settings;

/// The choices that a comma-separated list of switches makes.
#[derive(Clone, Debug, Default)]
pub struct Switches {
    /// What the compiler is told.
    pub settings: Settings,
    /// When variants are made.
    pub policy: Policy,
}

impl Switches {
    const VARIABLE: &str = "CRULLER_DEBUG";

    /// Reads the environment's switches, and then those in `extra`.
    pub fn read(extra: &str) -> Result<Self, String> {
        let environment = env::var_os(Self::VARIABLE).unwrap_or_default();
        let environment = environment.to_string_lossy();
        let mut switches = Self::default();
        for word in environment.split(',').chain(extra.split(',')) {
            switches.set(word.trim())?;
        }
        Ok(switches)
    }

    fn set(&mut self, word: &str) -> Result<(), String> {
        match word {
            "" => {}
            "simd8" => self.settings.simd_width = Some(8),
            "simd16" => self.settings.simd_width = Some(16),
            "simd32" => self.settings.simd_width = Some(32),
            "spill" => self.settings.force_spills = true,
            "hasty" => self.settings.hasty = true,
            "pack" => self.settings.force_packing = true,
            _ if let Some(choice) = choice(word) => self.settings.choices.push(choice),
            "untuned" => self.policy = Policy::Untuned,
            "generic" => self.policy = Policy::Generic,
            "specialised" => self.policy = Policy::Specialised,
            _ => {
                return Err(format!(
                    "unknown switch `{word}` in {}; the switches are simd8, simd16, simd32, spill, \
                     hasty, pack, lanesN, tileXxY, groupXxY, unrollN, adjacent, apart, stream, prefetch, \
                     tally, no-tally, gather, no-gather, interleave, in-step, untuned, generic and specialised",
                    Self::VARIABLE
                ));
            }
        }
        Ok(())
    }
}

/// The choice that a word such as `tile2x4` forces.
fn choice(word: &str) -> Option<Choice> {
    const MAX_SIDE: u32 = 16;
    let (name, numbers) =
        word.split_at(word.find(|c: char| c.is_ascii_digit()).unwrap_or(word.len()));
    let side = |text: &str| text.parse().ok().filter(|side| (1..=MAX_SIDE).contains(side));
    let numbers: Vec<u32> = numbers.split_terminator('x').map(side).collect::<Option<_>>()?;
    Some(match (name, &numbers[..]) {
        ("lanes", &[lanes @ (1 | 4 | 8 | 16)]) => Choice::Lanes(lanes),
        ("tile", &[x, y]) => Choice::Tile([x, y, 1]),
        ("tile", &[x, y, z]) => Choice::Tile([x, y, z]),
        ("group", &[x, y]) => Choice::Group([x, y, 1]),
        ("unroll", &[trips]) => Choice::Unroll(trips),
        ("adjacent" | "apart", []) => Choice::Adjacent(name == "adjacent"),
        ("stream", []) => Choice::Stream(true),
        ("prefetch", []) => Choice::Prefetch(true),
        ("tally" | "no-tally", []) => Choice::Tally(name == "tally"),
        ("gather" | "no-gather", []) => Choice::Gather(name == "gather"),
        ("interleave", []) => Choice::Interleave(true),
        ("in-step", []) => Choice::InStep(true),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mutated_switches_are_read_or_refused() {
        let sample = "simd8, lanes4,tile2x4,tile1x2x3,group4x1,unroll16,in-step,generic";
        crate::mutate::fuzz_text(&[sample], |text| Switches::read(text).is_ok());
    }
}
