//! Images and samplers, against a model of the specification.

mod model;
mod refusals;

use cruller::ChannelOrder::*;
use cruller::ChannelType::{self, *};
use cruller::vector::Float4;
use cruller::{Addressing, Data, Image, In, InOut, Kernel, Parameters, Result, Sampler, Source};

use crate::support::{Rig, contents};
use model::{Colour, Format, Picture, REAL, SIGNED, Sampling, UNSIGNED};

on_every_device!(
    every_format_converts_both_ways,
    every_kind_is_sampled_in_every_way,
    every_kind_is_written_and_described,
    constant_samplers_take_integer_coordinates,
);

/// Each kind of image: its type, its coordinates out of a 4-vector, and some sizes.
const KINDS: [(&str, &str, &[usize]); 8] = [
    ("image1d_t", "x", &[5]),
    ("image1d_array_t", "xy", &[5, 3]),
    ("image2d_t", "xy", &[5, 3]),
    ("image2d_array_t", "xyzw", &[5, 3, 4]),
    ("image3d_t", "xyzw", &[5, 3, 4]),
    ("image2d_depth_t", "xy", &[5, 3]),
    ("image2d_array_depth_t", "xyzw", &[5, 3, 4]),
    ("image1d_buffer_t", "x", &[5]),
];

/// A kernel as its generic variant, and as one that is compiled for each launch.
struct Variants<P>([Kernel<P>; 2]);

impl<P: Parameters> Variants<P> {
    fn new(rig: &Rig, source: &str) -> Result<Self> {
        let kernel = |switch| rig.kernel(Source::new(source).debug(switch));
        Ok(Self([kernel("generic")?, kernel("specialised")?]))
    }

    /// The generic one, and for every `period`th case the other too.
    fn for_case(&self, case: usize, period: usize) -> &[Kernel<P>] {
        &self.0[..1 + usize::from(case.is_multiple_of(period))]
    }
}

#[track_caller]
fn assert_close(
    got: Colour,
    want: Colour,
    tolerance: impl Fn(f64) -> f64,
    what: impl Fn() -> String,
) {
    let agree = |(got, want): (f64, f64)| {
        got == want || got.is_nan() && want.is_nan() || (got - want).abs() <= tolerance(want)
    };
    assert!(got.into_iter().zip(want).all(agree), "{}: {got:?} is not {want:?}", what());
}

fn every_format_converts_both_ways(rig: Rig) -> Result<()> {
    let reals = [0.0, 1.0, -1.0, 0.5, -0.25, 1.5, -7.0, 0.1, 1e-6, 1e9, f32::INFINITY, 0.999, 0.3];
    let signed = [0, 1, -1, 127, 128, -128, -129, 32767, 32768, -40000, i32::MIN, i32::MAX, 77];
    let unsigned = [0, 1, 255, 256, 65535, 65536, u32::MAX, 1 << 31, 77];
    convert(&rig, "f", &REAL, &reals)?;
    convert(&rig, "i", &SIGNED, &signed)?;
    convert(&rig, "ui", &UNSIGNED, &unsigned)
}

/// Reads texels that have every byte in every channel, and writes `values` to each channel.
fn convert<T>(rig: &Rig, ending: &str, types: &[ChannelType], values: &[T]) -> Result<()>
where
    T: Data + Into<f64>,
{
    const TEXELS: usize = 256;
    let scalar = T::data_type().name;
    let kernels = Variants::<(In<Image>, InOut<T>, InOut<Image>)>::new(
        rig,
        &format!(
        "kernel void convert(image1d_t from, global {scalar} *colours, write_only image1d_t to) {{
            int i = get_global_id(0);
            write_image{ending}(to, i, vload4(i, colours));
            vstore4(read_image{ending}(from, i), i, colours);
        }}"),
    )?;
    let colours: Vec<T> = values.iter().copied().cycle().take(4 * TEXELS).collect();
    let widen = |colour: &[T]| std::array::from_fn(|part| colour[part].into());
    for (case, format) in Format::all(types).into_iter().enumerate() {
        let byte = |at: usize| (at / format.bytes() + 85 * (at % format.bytes())) as u8;
        let bytes: Vec<u8> = (0..TEXELS * format.bytes()).map(byte).collect();
        let written = if format.is_srgb() { Format(Rgba, UnormInt8) } else { format };
        let [read, write] =
            [format, written].map(|Format(order, channel)| Image::new(order, channel, TEXELS));
        for kernel in kernels.for_case(case, 5) {
            let (from, mut both) = (rig.ctx.svm_from(&bytes)?, rig.ctx.svm_from(&colours)?);
            let mut to = rig.ctx.svm::<u8>(bytes.len())?;
            rig.queue.launch(
                kernel,
                TEXELS,
                (read.view(&from)?, &mut both, write.view_mut(&mut to)?),
            )?;
            for (got, texel) in contents(&both)?.chunks(4).zip(bytes.chunks(format.bytes())) {
                let error = if format.is_srgb() { 1e-4 } else { 1.5 * f64::from(f32::EPSILON) };
                let tolerance =
                    |want: f64| if want.fract() == 0.0 { 0.0 } else { error * want.abs() };
                assert_close(widen(got), format.decode(texel), tolerance, || {
                    format!("{format:?} {texel:?}")
                });
            }
            let want: Vec<u8> =
                colours.chunks(4).flat_map(|colour| written.encode(widen(colour))).collect();
            assert_eq!(contents(&to)?, want, "{format:?}");
        }
    }
    Ok(())
}

fn picture_for(kind: &str, size: &[usize], case: usize) -> Picture {
    let formats = [
        Format(Rgba, Float),
        Format(Bgra, UnormInt8),
        Format(Rg, SnormInt16),
        Format(R, HalfFloat),
    ];
    let format =
        if kind.contains("depth") { Format(Depth, Float) } else { formats[case % formats.len()] };
    Picture::new(format, size, kind.contains("array"))
}

fn every_kind_is_sampled_in_every_way(rig: Rig) -> Result<()> {
    // A buffer has no sampler.
    for (number, (kind, place, size)) in KINDS.into_iter().enumerate().take(KINDS.len() - 1) {
        let kernels = Variants::<(In<Image>, Sampler, InOut<Float4>)>::new(
            &rig,
            &format!(
                "kernel void sample({kind} image, sampler_t how, global float4 *data) {{
                data[get_global_id(0)] = read_imagef(image, how, data[get_global_id(0)].{place});
            }}"
            ),
        )?;
        for (case, how) in Sampling::all().into_iter().enumerate() {
            let picture = picture_for(kind, size, number + case / 2);
            let texels = rig.ctx.svm_from(&picture.bytes)?;
            // Sixteenths are exact, and land on the centres and the edges of texels.
            let scale = if how.normalised { 1.0 / 16.0 } else { 0.25 };
            let coordinate = |at: usize| ((at * at + 7 * at) % 67) as f32 * scale - 24.0 * scale;
            let places: Vec<f32> = (0..4 * 64).map(coordinate).collect();
            let mut results = Vec::new();
            for kernel in kernels.for_case(case + number, 5) {
                let mut data =
                    rig.ctx.svm_from(&bytemuck::pod_collect_to_vec::<_, Float4>(&places))?;
                rig.queue.launch(
                    kernel,
                    data.len(),
                    (picture.image().view(&texels)?, how.sampler(), &mut data),
                )?;
                results.push(bytemuck::pod_collect_to_vec::<_, [f32; 4]>(data.read().wait()?));
            }
            assert_eq!(results.first(), results.last(), "the variants differ on {kind} {how:?}");
            for (got, at) in results[0].iter().zip(places.chunks(4)) {
                let at: Vec<f64> = at.iter().map(|&at| at.into()).collect();
                let want = picture.sample(how, &at);
                let want = if kind.contains("depth") { [want[0]; 4] } else { want };
                assert_close(
                    got.map(f64::from),
                    want,
                    |_| 1e-6,
                    || format!("{kind} {how:?} at {at:?}"),
                );
            }
        }
    }
    Ok(())
}

fn every_kind_is_written_and_described(rig: Rig) -> Result<()> {
    for (case, (kind, place, size)) in KINDS.into_iter().enumerate() {
        let is_array = kind.contains("array");
        let names =
            ["width", "height", "depth"].into_iter().take(size.len() - usize::from(is_array));
        let names = names.chain(is_array.then_some("array_size"));
        let queries = names.chain(["channel_order", "channel_data_type"]);
        let queries: String =
            queries.map(|name| format!("*facts++ = get_image_{name}(image);")).collect();
        let negate = rig.kernel::<(InOut<Image>, InOut<u32>)>(format!(
            "kernel void negate(read_write {kind} image, global uint *facts) {{
                int4 at = (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 99);
                write_imagef(image, at.{place}, -read_imagef(image, at.{place}));
                if (get_global_linear_id() == 0) {{ {queries} }}
            }}"
        ))?;
        let picture = picture_for(kind, size, case);
        let (mut texels, mut facts) =
            (rig.ctx.svm_from(&picture.bytes)?, rig.ctx.svm(size.len() + 2)?);
        rig.queue.launch(&negate, size, (picture.image().view_mut(&mut texels)?, &mut facts))?;

        let (format, mut want) = (picture.format, picture.bytes.clone());
        let places = (0..125).map(|at| [at % 5, at / 5 % 5, at / 25]);
        for offset in places.filter_map(|at| picture.offset(&at)) {
            let negated = format.encode(format.decode(&picture.bytes[offset..]).map(|part| -part));
            want[offset..][..negated.len()].copy_from_slice(&negated);
        }
        assert_eq!(contents(&texels)?, want, "{kind}");
        let sizes = size.iter().map(|&side| side as u32);
        assert_eq!(
            contents(&facts)?,
            Vec::from_iter(sizes.chain([format.0 as u32, format.1 as u32]))
        );
    }
    Ok(())
}

fn constant_samplers_take_integer_coordinates(rig: Rig) -> Result<()> {
    let kernels = Variants::<(In<Image>, Sampler, InOut<u32>)>::new(&rig, "
        constant sampler_t EDGE = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
        uint look(image2d_t image, sampler_t how, int2 at) { return read_imageui(image, how, at).x; }
        kernel void row(image2d_t image, sampler_t given, global uint *out) {
            const sampler_t none = CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
            int2 at = (int2)(get_global_id(0) - 1, get_image_dim(image).y - 1);
            out[get_global_id(0)] = look(image, EDGE, at) * 100 + look(image, none, at) * 10 + look(image, given, at);
        }")?;
    let (texels, mut out) = (rig.ctx.svm_from(&[9u8, 9, 1, 2])?, rig.ctx.svm(4)?);
    let image = Image::new(R, UnsignedInt8, [2, 2]).view(&texels)?;
    for kernel in &kernels.0 {
        rig.queue.launch(kernel, 4, (image, Sampler::nearest(Addressing::Border), &mut out))?;
        assert_eq!(contents(&out)?, [110, 111, 222, 220]);
    }
    Ok(())
}
