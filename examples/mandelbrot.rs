//! Draws part of the Mandelbrot set into `mandelbrot.png`, or the file given, with no executor.
#![forbid(unsafe_code)]

use std::error::Error;
use std::path::PathBuf;

use cruller::vector::{Float2, Uchar4};
use cruller::{Context, InOut, bytemuck};

const WIDTH: usize = 1920;
const HEIGHT: usize = 1080;
const CENTRE: [f32; 2] = [-0.7453, 0.1127];
const SPAN: f32 = 0.02;
const MAX_STEPS: i32 = 1000;

fn main() -> Result<(), Box<dyn Error>> {
    let path = PathBuf::from(std::env::args_os().nth(1).unwrap_or("mandelbrot.png".into()));
    let ctx = Context::new()?;
    println!("device: {} ({})", ctx.info().name, ctx.info().model);

    let program = ctx.build(include_str!("mandelbrot.cl")).wait()?;
    let draw = program.kernel::<(InOut<Uchar4>, Float2, f32, i32)>("mandelbrot")?;
    let mut pixels = ctx.svm(WIDTH * HEIGHT)?;
    let arguments = (&mut pixels, Float2::from(CENTRE), SPAN, MAX_STEPS);
    let drawn = ctx.queue().launch(&draw, [WIDTH, HEIGHT], arguments)?;
    drawn.wait()?;
    println!("drew {WIDTH} x {HEIGHT} in {:.1?}", drawn.timings().duration().unwrap_or_default());

    let bytes = bytemuck::cast_slice(pixels.read().wait()?);
    image::save_buffer(&path, bytes, WIDTH as u32, HEIGHT as u32, image::ColorType::Rgba8)
        .map_err(|error| format!("could not write {}: {error}", path.display()))?;
    println!("wrote {}", path.display());
    Ok(())
}
