//! Ray-traces some spheres into `raytrace.png`, or the file given. The scene is an array of structs.
#![forbid(unsafe_code)]

use cruller::vector::{Float3, Uchar4};
use cruller::{Context, In, InOut, bytemuck};

const WIDTH: usize = 960;
const HEIGHT: usize = 540;

cruller::c_struct! {
    /// The twin of `Sphere` in the source. A wrong size, offset or type is an error.
    struct Sphere {
        centre: Float3,
        colour: Float3,
        radius: f32,
        shine: f32,
        padding: [u8; 8],
    }
}

fn sphere(centre: [f32; 3], radius: f32, colour: [f32; 3], shine: f32) -> Sphere {
    Sphere { centre: centre.into(), colour: colour.into(), radius, shine, padding: [0; 8] }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).unwrap_or("raytrace.png".into());
    let ctx = Context::new()?;
    let program = ctx.build(include_str!("raytrace.cl")).wait()?;
    let trace = program.kernel::<(In<Sphere>, i32, InOut<Uchar4>)>("trace")?;

    let scene = ctx.svm_from(&[
        sphere([0.0, -101.0, 6.0], 100.0, [0.7, 0.7, 0.7], 0.15),
        sphere([-2.2, 0.0, 6.0], 1.0, [0.9, 0.1, 0.1], 0.1),
        sphere([0.0, 0.0, 7.0], 1.0, [0.9, 0.9, 0.9], 0.9),
        sphere([2.2, 0.0, 6.0], 1.0, [0.1, 0.7, 0.2], 0.1),
    ])?;
    let mut pixels = ctx.svm(WIDTH * HEIGHT)?;
    ctx.queue().launch(&trace, [WIDTH, HEIGHT], (&scene, scene.len() as i32, &mut pixels))?;

    let bytes = bytemuck::cast_slice(pixels.read().wait()?);
    image::save_buffer(&path, bytes, WIDTH as u32, HEIGHT as u32, image::ColorType::Rgba8)
        .map_err(|error| format!("could not write {}: {error}", path.display()))?;
    println!("wrote {}", path.display());
    Ok(())
}
