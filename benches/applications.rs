//! Whole applications whose sizes keep changing, each beside the same work at fixed sizes.
//!
//!     cargo bench --bench applications -- [SECONDS] [NAMES...]
//!
//! `CRULLER_DEVICE` chooses the device. Each application is built afresh for each column, runs for
//! twice `SECONDS` (2) to settle, and is then timed for `SECONDS`. None calls `optimised`. It fails
//! if a result is wrong.

use std::env;
use std::time::{Duration, Instant};

use cruller::{Context, Grid, In, InOut, Kernel, Local, Program, Queue, Result, Source, Svm};
use fastrand::Rng;

const SOURCE: &str = include_str!("applications.cl");
const SETTLING: u32 = 2;

/// What an application starts from.
struct Rig {
    ctx: Context,
    queue: Queue,
    program: Program,
    random: Rng,
    /// Whether its sizes change.
    varies: bool,
}

impl Rig {
    /// A size within a third of `usual`, or that itself.
    fn size(&mut self, usual: usize) -> usize {
        if self.varies { self.random.usize(usual - usual / 3..=usual + usual / 3) } else { usual }
    }

    fn floats(&mut self, len: usize, most: f32) -> Vec<f32> {
        (0..len).map(|_| (self.random.f32() * 2.0 - 1.0) * most).collect()
    }
}

/// Does some work, waits for it, and gives its size in units. If told to, it checks the result.
type Step = Box<dyn FnMut(bool) -> Result<usize>>;
type Application = fn(Rig) -> Result<Step>;

const APPLICATIONS: [(&str, &str, Application); 6] = [
    ("decoder", "token", decoder),
    ("images", "pixel", images),
    ("scan", "element", scan),
    ("sort", "key and pass", sort),
    ("hot_shape", "multiply-add", hot_shape),
    ("tiny", "launch", tiny),
];

fn main() -> Result<()> {
    let words: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let seconds =
        words.iter().find_map(|word| Duration::try_from_secs_f64(word.parse().ok()?).ok());
    let names: Vec<_> = words.iter().filter(|word| word.parse::<f64>().is_err()).collect();
    for name in &names {
        assert!(APPLICATIONS.iter().any(|it| it.0 == *name), "there is no application `{name}`");
    }
    let ctx = Context::new()?;
    println!("{}, in nanoseconds for each unit", ctx.info().model);
    println!("{:<12}{:>14}{:>14}{:>8}  unit", "application", "fixed", "changing", "ratio");
    for (name, unit, application) in APPLICATIONS {
        if names.is_empty() || names.iter().any(|it| *it == name) {
            let span = seconds.unwrap_or(Duration::from_secs(2));
            let time = |varies| measure(&ctx, application, varies, span);
            let (fixed, changing) = (time(false)?, time(true)?);
            println!("{name:<12}{fixed:>14.4}{changing:>14.4}{:>8.2}  {unit}", changing / fixed);
        }
    }
    Ok(())
}

/// The nanoseconds for each unit of work, once the application has settled.
fn measure(ctx: &Context, application: Application, varies: bool, span: Duration) -> Result<f64> {
    let source = Source::new(SOURCE).name("applications.cl").options("-cl-std=CL2.0").uncached();
    let (program, random) = (ctx.build(source).wait()?, Rng::with_seed(1));
    let mut step =
        application(Rig { ctx: ctx.clone(), queue: ctx.queue(), program, random, varies })?;
    let mut run_for = |span: Duration| -> Result<f64> {
        step(true)?;
        let (start, mut units) = (Instant::now(), 0);
        while units == 0 || start.elapsed() < span {
            units += step(false)?;
        }
        Ok(start.elapsed().as_secs_f64() * 1e9 / units as f64)
    };
    let nanoseconds = run_for(span * SETTLING).and_then(|_| run_for(span))?;
    step(true).map(|_| nanoseconds)
}

fn dot(a: &[f32], b: impl IntoIterator<Item = f32>) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[track_caller]
fn assert_close(found: f32, expected: f32) {
    assert!((found - expected).abs() <= 1e-3 * (1.0 + expected.abs()), "{found} is not {expected}");
}

/// Attention over a cache that grows by one token at a time. A step decodes a whole sequence, and at
/// fixed sizes each token is the middle one.
fn decoder(mut rig: Rig) -> Result<Step> {
    const LAYERS: usize = 2;
    const WIDTH: usize = 256;
    const HEADS: usize = 8;
    const HEAD: usize = WIDTH / HEADS;
    const TOKENS: usize = 768;
    const GROUP: usize = 64;
    type Attention = Kernel<(In<f32>, In<f32>, i32, InOut<f32>, i32, i32, i32)>;
    let matvec = rig.program.kernel::<(In<f32>, i32, In<f32>, InOut<f32>, i32, i32)>("matvec")?;
    let score: Attention = rig.program.kernel("attention_scores")?;
    let softmax = rig.program.kernel::<(InOut<f32>, i32)>("softmax")?;
    let mix: Attention = rig.program.kernel("attention_values")?;
    let weights = rig.floats(LAYERS * 4 * WIDTH * WIDTH, 0.1);
    let (token, cache) = (rig.floats(WIDTH, 1.0), rig.floats(LAYERS * TOKENS * WIDTH, 1.0));
    let Rig { ctx, queue, varies, .. } = rig;
    let (matrices, embedded) = (ctx.svm_from(&weights)?, ctx.svm_from(&token)?);
    let (mut keys, mut values) = (ctx.svm_from(&cache)?, ctx.svm_from(&cache)?);
    let (mut x, mut query, mut mixed) = (ctx.svm(WIDTH)?, ctx.svm(WIDTH)?, ctx.svm(WIDTH)?);
    let mut scores = ctx.svm(HEADS * TOKENS)?;
    let length_at = move |position: usize| if varies { position + 1 } else { TOKENS / 2 };
    Ok(Box::new(move |checks| {
        let (width, head) = (WIDTH as i32, HEAD as i32);
        for length in (0..TOKENS).map(length_at) {
            queue.copy(&embedded, &mut x)?;
            for layer in 0..LAYERS {
                let matrix = |number| ((layer * 4 + number) * WIDTH * WIDTH) as i32;
                let (first, n) = ((layer * TOKENS * WIDTH) as i32, length as i32);
                let row = first + (n - 1) * width;
                queue.launch(&matvec, WIDTH, (&matrices, matrix(0), &x, &mut query, 0, width))?;
                queue.launch(&matvec, WIDTH, (&matrices, matrix(1), &x, &mut keys, row, width))?;
                queue.launch(
                    &matvec,
                    WIDTH,
                    (&matrices, matrix(2), &x, &mut values, row, width),
                )?;
                queue.launch(
                    &score,
                    [length, HEADS],
                    (&query, &keys, first, &mut scores, n, width, head),
                )?;
                queue.launch(&softmax, Grid::new(HEADS * GROUP).group(GROUP), (&mut scores, n))?;
                queue.launch(
                    &mix,
                    [HEAD, HEADS],
                    (&scores, &values, first, &mut mixed, n, width, head),
                )?;
                queue.launch(&matvec, WIDTH, (&matrices, matrix(3), &mixed, &mut x, 0, width))?;
            }
            // The host picks the next token from this.
            x.read().wait()?;
        }
        if checks {
            let (length, mut expected) = (length_at(TOKENS - 1), token.clone());
            for layer in 0..LAYERS {
                let apply = |number: usize, x: &[f32]| -> Vec<f32> {
                    let rows = weights.chunks(WIDTH).skip((layer * 4 + number) * WIDTH).take(WIDTH);
                    rows.map(|row| dot(row, x.iter().copied())).collect()
                };
                let cached = |cache: &Svm<f32>, number| -> Result<Vec<f32>> {
                    let earlier =
                        &cache.read().wait()?[layer * TOKENS * WIDTH..][..(length - 1) * WIDTH];
                    Ok([earlier, &apply(number, &expected)].concat())
                };
                let (query, keys, values) =
                    (apply(0, &expected), cached(&keys, 1)?, cached(&values, 2)?);
                let attend = |first: usize| {
                    let score =
                        |key: &[f32]| dot(&query[first..][..HEAD], key[first..].iter().copied());
                    let shares =
                        keys.chunks(WIDTH).map(|key| (score(key) / (HEAD as f32).sqrt()).exp());
                    let (shares, values) = (shares.collect::<Vec<_>>(), &values);
                    let total: f32 = shares.iter().sum();
                    (first..first + HEAD)
                        .map(move |k| dot(&shares, values.chunks(WIDTH).map(|it| it[k])) / total)
                };
                expected = apply(3, &(0..WIDTH).step_by(HEAD).flat_map(attend).collect::<Vec<_>>());
            }
            x.read().wait()?.iter().zip(expected).for_each(|(&found, it)| assert_close(found, it));
        }
        Ok(TOKENS)
    }))
}

/// An unsharp mask on photographs, no two of which have the same size.
fn images(mut rig: Rig) -> Result<Step> {
    const USUAL: [usize; 2] = [1200, 900];
    const ROOM: usize = 2 * USUAL[0] * USUAL[1];
    const RADIUS: i32 = 2;
    const AMOUNT: f32 = 0.5;
    let blur = rig.program.kernel::<(In<f32>, InOut<f32>, i32, i32, i32)>("blur")?;
    let sharpen = rig.program.kernel::<(In<f32>, In<f32>, InOut<u8>, i32, f32)>("sharpen")?;
    let pixels: Vec<_> = rig.floats(ROOM, 1.0).into_iter().map(f32::abs).collect();
    let (photo, mut blurred, mut out) =
        (rig.ctx.svm_from(&pixels)?, rig.ctx.svm(ROOM)?, rig.ctx.svm(ROOM)?);
    Ok(Box::new(move |checks| {
        let size = USUAL.map(|side| rig.size(side));
        let ([width, height], area) = (size.map(|side| side as i32), size[0] * size[1]);
        let photo = || photo.slice(..area);
        rig.queue.launch(
            &blur,
            size,
            (photo()?, blurred.slice_mut(..area)?, width, height, RADIUS),
        )?;
        let arguments = (photo()?, blurred.slice(..area)?, out.slice_mut(..area)?, width, AMOUNT);
        rig.queue.launch(&sharpen, size, arguments)?.wait()?;
        if checks {
            let pixel = |x: i32, y: i32| {
                pixels[(y.clamp(0, height - 1) * width + x.clamp(0, width - 1)) as usize]
            };
            for (at, &found) in out.read().wait()?[..area].iter().enumerate() {
                let (x, y, near) = (at as i32 % width, at as i32 / width, || -RADIUS..=RADIUS);
                let sum: f32 =
                    near().flat_map(|dy| near().map(move |dx| pixel(x + dx, y + dy))).sum();
                let mean = sum / near().count().pow(2) as f32;
                let expected = (255.0 * (pixel(x, y) + AMOUNT * (pixel(x, y) - mean))) as u8;
                assert!(found.abs_diff(expected) <= 1, "pixel {x}, {y} is {found}, not {expected}");
            }
        }
        Ok(area)
    }))
}

/// Running sums, by scanning groups and then their totals.
fn scan(mut rig: Rig) -> Result<Step> {
    const USUAL: usize = 1 << 20;
    const GROUP: usize = 256;
    let scan = rig.program.kernel::<(InOut<u32>, InOut<u32>, Local<u32>, i32)>("scan_groups")?;
    let add = rig.program.kernel::<(InOut<u32>, In<u32>, i32)>("add_totals")?;
    let numbers: Vec<_> = (0..2 * USUAL).map(|_| rig.random.u32(..100)).collect();
    let input = rig.ctx.svm_from(&numbers)?;
    let rooms = (0..4).map(|level| rig.ctx.svm(numbers.len().div_ceil(GROUP.pow(level))));
    let mut levels: Vec<Svm<u32>> = rooms.collect::<Result<_>>()?;
    Ok(Box::new(move |checks| {
        let (length, queue) = (rig.size(USUAL), &rig.queue);
        let length_of = |level: usize| length.div_ceil(GROUP.pow(level as u32));
        let grid = |level| Grid::new(length_of(level + 1) * GROUP).group(GROUP);
        let mut last = queue.copy(input.slice(..length)?, levels[0].slice_mut(..length)?)?;
        let depth = levels.len() - 1;
        let upwards = (0..depth).map(|level| (level, true));
        for (level, goes_up) in upwards.chain((0..depth - 1).rev().map(|level| (level, false))) {
            let [data, totals] = levels.get_disjoint_mut([level, level + 1]).expect("they differ");
            let (n, groups) = (length_of(level), length_of(level + 1));
            let data = data.slice_mut(..n)?;
            last = if goes_up {
                let arguments = (data, totals.slice_mut(..groups)?, Local::new(GROUP), n as i32);
                queue.launch(&scan, grid(level), arguments)?
            } else {
                queue.launch(&add, grid(level), (data, totals.slice(..groups)?, n as i32))?
            };
        }
        last.wait()?;
        if checks {
            let sums =
                numbers[..length].iter().scan(0, |sum, it| Some(std::mem::replace(sum, *sum + it)));
            assert!(sums.eq(levels[0].read().wait()?[..length].iter().copied()), "a sum is wrong");
        }
        Ok(length)
    }))
}

/// A merge sort, with a launch for each pass.
fn sort(mut rig: Rig) -> Result<Step> {
    const USUAL: usize = 200_000;
    let merge = rig.program.kernel::<(In<u32>, InOut<u32>, i32, i32)>("merge_runs")?;
    let numbers: Vec<_> = (0..2 * USUAL).map(|_| rig.random.u32(..)).collect();
    let input = rig.ctx.svm_from(&numbers)?;
    let (mut keys, mut spare) = (rig.ctx.svm(numbers.len())?, rig.ctx.svm(numbers.len())?);
    Ok(Box::new(move |checks| {
        let (n, queue) = (rig.size(USUAL), &rig.queue);
        let mut last = queue.copy(input.slice(..n)?, keys.slice_mut(..n)?)?;
        let passes = n.next_power_of_two().ilog2();
        for pass in 0..passes {
            last = queue.launch(
                &merge,
                n,
                (keys.slice(..n)?, spare.slice_mut(..n)?, n as i32, 1 << pass),
            )?;
            std::mem::swap(&mut keys, &mut spare);
        }
        last.wait()?;
        if checks {
            let mut expected = numbers[..n].to_vec();
            expected.sort_unstable();
            assert!(keys.read().wait()?[..n] == expected, "the keys are out of order");
        }
        Ok(n * passes as usize)
    }))
}

/// One matrix product again and again, after a thousand of other shapes or after none.
fn hot_shape(mut rig: Rig) -> Result<Step> {
    const SIDE: usize = 384;
    const ROOM: usize = SIDE * SIDE;
    const OTHERS: usize = 1000;
    const REPEATS: usize = 6;
    let matmul = rig.program.kernel::<(In<f32>, In<f32>, InOut<f32>, i32, i32)>("matmul")?;
    let (left, right) = (rig.floats(ROOM, 1.0), rig.floats(ROOM, 1.0));
    let (a, b, mut c) = (rig.ctx.svm_from(&left)?, rig.ctx.svm_from(&right)?, rig.ctx.svm(ROOM)?);
    let queue = rig.queue.clone();
    let mut multiply = move |[rows, columns, depth]: [usize; 3], checks: bool| {
        let (a, b) = (a.slice(..rows * depth)?, b.slice(..depth * columns)?);
        let arguments = (a, b, c.slice_mut(..rows * columns)?, columns as i32, depth as i32);
        queue.launch(&matmul, [columns, rows], arguments)?.wait()?;
        if checks {
            for (at, &found) in c.read().wait()?[..rows * columns].iter().enumerate() {
                let column = right[at % columns..].iter().step_by(columns).copied();
                assert_close(found, dot(&left[at / columns * depth..][..depth], column));
            }
        }
        Ok(rows * columns * depth)
    };
    for other in 0..if rig.varies { OTHERS } else { 0 } {
        let shape = [SIDE / 4; 3].map(|side| rig.size(side));
        (0..REPEATS).try_for_each(|repeat| multiply(shape, other % 100 + repeat == 0).map(drop))?;
    }
    Ok(Box::new(move |checks| multiply([SIDE; 3], checks)))
}

/// Launches of one item, which show what it costs to find and test a variant for sizes that are new.
fn tiny(mut rig: Rig) -> Result<Step> {
    const USUAL: usize = 3000;
    const LAUNCHES: usize = 100;
    let blur = rig.program.kernel::<(In<f32>, InOut<f32>, i32, i32, i32)>("blur")?;
    let pixels = rig.floats(2 * USUAL, 1.0);
    let (input, mut output) = (rig.ctx.svm_from(&pixels)?, rig.ctx.svm(1)?);
    Ok(Box::new(move |checks| {
        for _ in 0..LAUNCHES {
            let width = rig.size(USUAL) as i32;
            rig.queue.launch(&blur, [1, 1], (&input, &mut output, width, 1, 0))?;
        }
        let blurred = output.read().wait()?[0];
        if checks {
            assert_close(blurred, pixels[0]);
        }
        Ok(LAUNCHES)
    }))
}
