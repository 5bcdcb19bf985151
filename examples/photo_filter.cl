// Turns the picture clockwise about its centre.
kernel void turn(read_only image2d_t from, sampler_t sampler, float angle, write_only image2d_t to)
{
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float2 size = convert_float2(get_image_dim(from));
    float2 arm = convert_float2(at) + 0.5f - size / 2;
    float2 source = cos(angle) * arm + sin(angle) * (float2)(arm.y, -arm.x);
    write_imagef(to, at, read_imagef(from, sampler, source / size + 0.5f));
}

constant sampler_t EDGE = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;

// Doubles each pixel's difference from the mean of its neighbours.
kernel void sharpen(read_only image2d_t from, write_only image2d_t to)
{
    int2 at = (int2)(get_global_id(0), get_global_id(1)), x = (int2)(1, 0), y = (int2)(0, 1);
    float4 around = read_imagef(from, EDGE, at - x) + read_imagef(from, EDGE, at + x)
                  + read_imagef(from, EDGE, at - y) + read_imagef(from, EDGE, at + y);
    write_imagef(to, at, 2 * read_imagef(from, at) - around / 4);
}
