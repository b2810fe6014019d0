// The twin of read_filtered in mipmaps.py. The compiler is given BYTES for 8-bit texels.
#include "render/shading/taps.cuh"

__device__ float channel(const void* texels, const float* byte_values, int texel, int index) {
    if (BYTES) return byte_values[static_cast<const int*>(texels)[texel] >> 8 * index & 255];
    return static_cast<const float*>(texels)[3ll * texel + index];
}

extern "C" __global__ void filter_texture(
    const void* __restrict__ texels, const float* __restrict__ byte_values, LOOKUPS,
    float* __restrict__ red, float* __restrict__ green, float* __restrict__ blue, int lookups) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= lookups) return;
    if (textures[i] < 0) {
        red[i] = green[i] = blue[i] = 1;
        return;
    }
    float sum[3] = {};
    for_each_tap(LOOKUP(i), [&](int4 image, const Bilinear& at, float share) {
        for (int c = 0; c < 3; ++c) {
            auto read = [&](int k) { return channel(texels, byte_values + (image.w & 256), at.texel[k], c); };
            sum[c] += share * at.blend(read(0), read(1), read(2), read(3));
        }
    });
    red[i] = sum[0], green[i] = sum[1], blue[i] = sum[2];
}
