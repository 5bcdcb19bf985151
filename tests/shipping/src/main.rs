//! The generated code for awkward declarations compiles without warnings, and passes what it should.
#![forbid(unsafe_code)]
#![deny(warnings)]

use cruller::{Addressing, ChannelOrder, ChannelType, Context, Image, Local, Result, Sampler};

cruller::include_kernels!("corners");

fn main() -> Result<()> {
    let ctx = Context::open("cpu")?;
    let (queue, kernels) = (ctx.queue(), Kernels::try_from(ctx.load(&BUNDLE).wait()?)?);

    let inner = Kernels__inner { self_: [1, 2, 3, 4, 5, 6] };
    let given = Kernels_ { type_: 1, inner, either: [7; 4], ..Default::default() };
    let mut copied = ctx.svm(1)?;
    kernels.match_(&queue, 1, given, &mut copied, Local::new(1), [0, 0, 2].into())?;
    assert_eq!(copied.read().wait()?, [Kernels_ { type_: 3, ..given }]);

    let (packed, mut word) = (ctx.svm_from(&[0_u8, 9, 0, 0, 0])?, ctx.svm::<i32>(1)?);
    kernels.try_from_(&queue, 1, &packed, &mut word)?;
    assert_eq!(word.read().wait()?, [9]);
    kernels.many(&queue, 1, &mut word, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16)?;
    assert_eq!(word.read().wait()?, [136]);

    let (texels, mut texel) = (ctx.svm_from(&[1.5_f32, 2.5])?, ctx.svm(1)?);
    let image = Image::new(ChannelOrder::R, ChannelType::Float, [2, 1]).view(&texels)?;
    kernels.copy(&queue, 1, image, Sampler::nearest(Addressing::ClampToEdge), &mut texel)?;
    assert_eq!(texel.read().wait()?, [2.5]);

    let mut arena = ctx.arena(64)?;
    let mut nodes = arena.write().wait()?;
    let weight = nodes.push(4.0)?;
    let next = nodes.push(Link { weight, ..Default::default() })?;
    let first = nodes.push(Link { next, ..Default::default() })?;
    queue.launch(&kernels.second, 1, arena.lend((first, &mut texel)))?;
    assert_eq!(texel.read().wait()?, [4.0]);
    kernels.nothing(&queue, 1)?.wait()
}
