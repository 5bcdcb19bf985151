//! Debug switches, which steer ordinary programs down rare paths.

use std::env;

use super::variants::Policy;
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
            "pack" => self.settings.force_packing = true,
            "lanes1" | "lanes4" | "lanes8" | "lanes16" => {
                self.settings.lanes = word["lanes".len()..].parse().ok()
            }
            _ if let Some(sides) = tile_sides(word) => self.settings.tile = Some(sides),
            "generic" => self.policy = Policy::Generic,
            "specialised" => self.policy = Policy::Specialised,
            _ => {
                return Err(format!(
                    "unknown switch `{word}` in {}; the switches are simd8, simd16, simd32, spill, \
                     pack, lanes1, lanes4, lanes8, lanes16, tile1x1 to tile8x8, generic and specialised",
                    Self::VARIABLE
                ));
            }
        }
        Ok(())
    }
}

/// The sides in `tile2x4`.
fn tile_sides(word: &str) -> Option<[u32; 2]> {
    let (x, y) = word.strip_prefix("tile")?.split_once('x')?;
    let side = |text: &str| text.parse().ok().filter(|side| (1..=8).contains(side));
    Some([side(x)?, side(y)?])
}
