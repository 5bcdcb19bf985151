// Undoes a lens's distortion, with a linear sampler.
kernel void lens(read_only image2d_t in, write_only image2d_t out, float strength)
{
    const sampler_t smooth = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_CLAMP | CLK_FILTER_LINEAR;
    const int2 at = (int2)(get_global_id(0), get_global_id(1));
    const float2 p = (convert_float2(at) + 0.5f) / convert_float2(get_image_dim(out)) - 0.5f;
    write_imagef(out, at, read_imagef(in, smooth, p * (1 + strength * dot(p, p)) + 0.5f));
}
