// A dense layer with weights stored by output, and a smooth activation.
kernel void gelu_layer(global const float *in, global const float *weights, global float *out, int inputs, int outputs)
{
    const int unit = get_global_id(0), sample = get_global_id(1);
    float sum = 0;
    for (int i = 0; i < inputs; i++)
        sum += in[sample * inputs + i] * weights[unit * inputs + i];
    out[sample * outputs + unit] = 0.5f * sum * (1 + erf(sum * M_SQRT1_2_F)) + tanh(sum);
}
