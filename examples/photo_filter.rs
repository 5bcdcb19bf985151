//! Straightens and sharpens a photo: `photo_filter IN.jpg OUT.png DEGREES`.
#![forbid(unsafe_code)]

use cruller::{Addressing, ChannelOrder, ChannelType, Context, Image, In, InOut, Sampler};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, from, to, degrees] = &Vec::from_iter(std::env::args_os())[..] else {
        return Err("usage: photo_filter IN OUT DEGREES".into());
    };
    let degrees: f32 = degrees.to_string_lossy().parse().map_err(|_| "DEGREES must be a number")?;
    let photo = image::open(from).map_err(|error| format!("{}: {error}", from.display()))?;
    let (width, height) = (photo.width(), photo.height());
    let size = [width as usize, height as usize];

    let ctx = Context::new()?;
    let queue = ctx.queue();
    let program = ctx.build(include_str!("photo_filter.cl")).wait()?;
    let turn = program.kernel::<(In<Image>, Sampler, f32, InOut<Image>)>("turn")?;
    let sharpen = program.kernel::<(In<Image>, InOut<Image>)>("sharpen")?;

    // An image is a way of looking at plain memory. The step between the kernels keeps fractions.
    let bytes = Image::new(ChannelOrder::Rgba, ChannelType::UnormInt8, size);
    let floats = Image::new(ChannelOrder::Rgba, ChannelType::Float, size);
    let mut pixels = ctx.adopt(photo.into_rgba8().into_raw())?;
    let mut turned = ctx.svm::<f32>(pixels.len())?;

    // Mirroring fills the corners that turning would leave empty.
    let sampler = Sampler::linear(Addressing::MirroredRepeat);
    let angle = degrees.to_radians();
    queue.launch(
        &turn,
        size,
        (bytes.view(&pixels)?, sampler, angle, floats.view_mut(&mut turned)?),
    )?;
    queue.launch(&sharpen, size, (floats.view(&turned)?, bytes.view_mut(&mut pixels)?))?;

    image::save_buffer(to, pixels.read().wait()?, width, height, image::ColorType::Rgba8)
        .map_err(|error| format!("{}: {error}", to.display()))?;
    println!("wrote {}", to.display());
    Ok(())
}
