//! The examples, run as a user runs them, each checked for its result.

use std::path::Path;
use std::process::Command;

use image::{Rgb, RgbImage, imageops};

use crate::{Folder, assert_has};

impl Folder {
    /// What an example prints, which `cargo test` builds beside the command.
    #[track_caller]
    fn example(&self, launcher: &[&str], name: &str, arguments: &[&str]) -> String {
        let path = Path::new(env!("CARGO_BIN_EXE_cruller")).with_file_name("examples").join(name);
        assert!(path.exists(), "first run `cargo build --examples` with the same features");
        let mut command = Command::new("timeout");
        command.arg("300").args(launcher).arg(path).args(arguments);
        let output =
            command.current_dir(self.0.path()).env("CRULLER_DEVICE", "cpu").output().unwrap();
        assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn picture(&self, name: &str) -> RgbImage {
        image::load_from_memory(&self.read(name)).unwrap().into_rgb8()
    }
}

#[track_caller]
fn printed_by(name: &str, arguments: &[&str]) -> String {
    Folder::with(&[]).example(&[], name, arguments)
}

/// The number on the line `label: number`.
#[track_caller]
fn figure(text: &str, label: &str) -> f64 {
    let number = text.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix(": "));
    number.unwrap_or_else(|| panic!("no `{label}` in:\n{text}")).parse().unwrap()
}

#[test]
fn vector_add_and_saxpy() {
    assert_eq!(printed_by("vector_add", &[]), "[11, 22, 33, 44]\n");
    assert_eq!(printed_by("saxpy", &[]), "[12.0, 24.0, 36.0, 48.0]\n");
}

#[test]
fn tree() {
    assert_has(&printed_by("tree", &[]), &["9801 is 99 squared"]);
}

#[test]
fn mandelbrot() {
    let folder = Folder::with(&[]);
    folder.example(&[], "mandelbrot", &[]);
    let picture = folder.picture("mandelbrot.png");
    let colours = std::collections::HashSet::<_>::from_iter(picture.pixels().step_by(101));
    assert!(picture.dimensions() == (1920, 1080) && colours.len() > 100);
}

#[test]
fn raytrace() {
    let folder = Folder::with(&[]);
    folder.example(&[], "raytrace", &["my scene.png"]);
    let picture = folder.picture("my scene.png");
    let strongest = |x, y| (0..3).max_by_key(|&channel| picture[(x, y)][channel]).unwrap();
    // The red sphere, the green one, the sky, and the sky in the mirror.
    let places = [(222, 270), (738, 270), (480, 10), (480, 230)];
    assert_eq!(places.map(|(x, y)| strongest(x, y)), [0, 1, 2, 2]);
    // The floor in the red sphere's shadow, and in the sun.
    assert!(picture[(300, 385)][1] + 40 < picture[(300, 500)][1]);
}

#[test]
fn photo_filter() {
    const SIDE: u32 = 37;
    let folder = Folder::with(&[]);
    let photo =
        RgbImage::from_fn(SIDE, SIDE, |x, y| Rgb([7 * x, x * y, 3 * (x ^ y)].map(|v| v as u8)));
    photo.save(folder.0.path().join("in.png")).unwrap();
    folder.example(&[], "photo_filter", &["in.png", "out.png", "90"]);

    let turned = imageops::rotate90(&photo);
    for (x, y, pixel) in folder.picture("out.png").enumerate_pixels() {
        for channel in 0..3 {
            let at =
                |x: u32, y: u32| f32::from(turned[(x.min(SIDE - 1), y.min(SIDE - 1))][channel]);
            let around = at(x.max(1) - 1, y) + at(x + 1, y) + at(x, y.max(1) - 1) + at(x, y + 1);
            let sharp = (2.0 * at(x, y) - around / 4.0).clamp(0.0, 255.0);
            assert!((f32::from(pixel[channel]) - sharp).abs() < 0.55, "{pixel:?} at {x}, {y}");
        }
    }
}

#[test]
fn conjugate_gradient() {
    let text = printed_by("conjugate_gradient", &[]);
    assert!(figure(&text, "steps") < 200.0 && figure(&text, "largest residual") < 1e-3, "{text}");
}

#[test]
fn service() {
    let text = printed_by("service", &[]);
    assert_has(&text, &["from 2: 2 links\n", "from 4: 4 links\n", "from 3: 3 links\n"]);
    let line = |start: &str| text.lines().find(|line| line.starts_with(start)).unwrap();
    assert_has(line("from 5:"), &["deadline"]);
    assert_has(line("from 99:"), &["links.cl:2", "`next[99]` (length 7)"]);
}

#[test]
fn out_of_bounds() {
    let text = printed_by("out_of_bounds", &[]);
    let report = "the launch failed: differences.cl:3: kernel `differences`: out-of-bounds read";
    assert_has(&text, &[report, "`values[5]`", "reading failed", "fewer: [3, 5, 7, 9]"]);
}

#[test]
fn two_devices() {
    let total = "6542 primes below 65536";
    assert_has(&printed_by("two_devices", &[]), &[total]);
    assert_has(
        &printed_by("two_devices", &["sim-gen9", "cpu"]),
        &["sim-gen9 took", "cpu took", total],
    );
}

#[test]
#[cfg_attr(not(feature = "mpi-example"), ignore = "needs the feature `mpi-example` and Open MPI")]
fn heat() {
    // After 200 steps of this random walk, the chance of being back at the start.
    let wave =
        |k: u32, side: u32| 2.0 * (std::f64::consts::TAU * f64::from(k) / f64::from(side)).cos();
    let modes =
        (0..128 * 120).map(|k| (0.2 * (1.0 + wave(k % 128, 128) + wave(k / 128, 120))).powi(200));
    let chance = modes.sum::<f64>() / (128.0 * 120.0);
    for processes in ["1", "3"] {
        let mpirun = "mpirun --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader \
            --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 -n";
        let launcher = Vec::from_iter(mpirun.split_whitespace().chain([processes]));
        let text = Folder::with(&[]).example(&launcher, "heat", &[]);
        assert_eq!(figure(&text, "total heat"), 1000.0);
        assert!((figure(&text, "hottest point") - 1000.0 * chance).abs() < 1e-3, "{text}");
    }
}
