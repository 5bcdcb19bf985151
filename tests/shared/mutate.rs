//! Feeds a parser seeded mutations of good input. It must answer each, without a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use fastrand::Rng;

/// `CRULLER_FUZZ_ROUNDS` asks for another number.
const ROUNDS: u64 = 2000;
/// A parser that takes this long over one input has hung.
const PATIENCE: Duration = Duration::from_secs(60);

/// What parsers of text and of binary formats trip over.
const AWKWARD: [&[u8]; 22] = [
    b"0",
    b"-1",
    b"255",
    b"65536",
    b"2147483648",
    b"4294967295",
    b"9223372036854775807",
    b"18446744073709551615",
    b"99999999999999999999999999999999999999999",
    b"1e999",
    b"0x1p-32768",
    b"nan",
    "é\u{feff}😀".as_bytes(),
    b"\r\n",
    b"\\\n",
    b"\"",
    b"%",
    b"\0\0\0\0",
    b"\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\xff\xff\xff\xff\xff\xff\xff\x7f",
    b"\0\0\0\0\0\0\0\x80",
    b"\x9b\xff\xff\xff\xff",
];

/// `accepts` says whether it took the input, as it must each sample and some mutants, but not all.
pub fn fuzz(samples: &[impl AsRef<[u8]>], accepts: impl Fn(&[u8]) -> bool + Send + 'static) {
    let rounds = env::var("CRULLER_FUZZ_ROUNDS").map_or(ROUNDS, |rounds| rounds.parse().unwrap());
    let samples: Vec<Vec<u8>> = samples.iter().map(|sample| sample.as_ref().to_vec()).collect();
    assert!(samples.iter().all(|sample| accepts(sample)), "a sample is refused");
    let (sender, answers) = mpsc::channel();
    let originals = samples.clone();
    thread::spawn(move || {
        let answer = |seed| catch_unwind(AssertUnwindSafe(|| accepts(&mutant(&originals, seed))));
        (0..rounds).try_for_each(|seed| sender.send(answer(seed).ok()))
    });
    let is_accepted = |&seed: &u64| {
        let answer = answers.recv_timeout(PATIENCE).ok().flatten();
        let input = || mutant(&samples, seed).escape_ascii().to_string();
        answer.unwrap_or_else(|| panic!("seed {seed} made it panic or hang: {}", input()))
    };
    let accepted = (0..rounds).filter(is_accepted).count() as u64;
    assert!((1..rounds).contains(&accepted), "{accepted} of {rounds} mutants were accepted");
}

/// [`fuzz`], for a parser of text.
pub fn fuzz_text(samples: &[&str], accepts: impl Fn(&str) -> bool + Send + 'static) {
    fuzz(samples, move |bytes| accepts(&String::from_utf8_lossy(bytes)));
}

fn mutant(samples: &[Vec<u8>], seed: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    let mut bytes = samples[rng.usize(..samples.len())].clone();
    for _ in 0..1 + rng.u32(..2) * rng.u32(..4) {
        let awkward = AWKWARD[rng.usize(..AWKWARD.len())];
        let donor = &samples[rng.usize(..samples.len())];
        let (piece, word) = (stretch(donor, &mut rng), stretch(&bytes, &mut rng));
        let at = rng.usize(..=bytes.len());
        let (replaced, with) = match rng.u32(..8) {
            0 if at < bytes.len() => (at..at + 1, vec![bytes[at] ^ 1 << rng.u32(..8)]),
            1 if at < bytes.len() => (at..at + 1, vec![rng.u8(..)]),
            2 => (at..bytes.len().min(at + awkward.len()), awkward.into()),
            3 => (word, donor[piece].into()),
            4 => (at..at, donor[piece].repeat(rng.usize(1..40))),
            5 => (if rng.bool() { word } else { at..bytes.len() }, Vec::new()),
            _ => (run_from(&bytes, at, u8::is_ascii_digit), awkward.into()),
        };
        bytes.splice(replaced, with);
    }
    bytes
}

/// A word, or a few bytes.
fn stretch(bytes: &[u8], rng: &mut Rng) -> std::ops::Range<usize> {
    let at = rng.usize(..=bytes.len());
    match rng.bool() {
        true => run_from(bytes, at, u8::is_ascii_alphanumeric),
        false => at..bytes.len().min(at + rng.usize(..24)),
    }
}

/// The next run of bytes of one class.
fn run_from(bytes: &[u8], at: usize, class: fn(&u8) -> bool) -> std::ops::Range<usize> {
    let start = at + bytes[at..].iter().take_while(|byte| !class(byte)).count();
    start..start + bytes[start..].iter().take_while(|byte| class(byte)).count()
}
