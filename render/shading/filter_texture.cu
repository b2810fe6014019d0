// The twin of read_filtered in mipmaps.py. The compiler is given LEVELS, and BYTES for 8-bit texels.
#include "render/shading/atlas.cuh"

__device__ float channel(const void* texels, const float* byte_values, int texel, int index) {
    if (BYTES) return byte_values[static_cast<const int*>(texels)[texel] >> 8 * index & 255];
    return static_cast<const float*>(texels)[3ll * texel + index];
}

extern "C" __global__ void filter_texture(
    const void* __restrict__ texels, const int4* __restrict__ images,
    const float* __restrict__ byte_values, const int* __restrict__ textures,
    const float* center_u, const float* center_v, const float* a_u, const float* a_v,
    const float* b_u, const float* b_v, const float* scale, const int* most_taps,
    float* __restrict__ red, float* __restrict__ green, float* __restrict__ blue, int lookups) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= lookups) return;
    if (textures[i] < 0) {
        red[i] = green[i] = blue[i] = 1;
        return;
    }
    const int4* chain = images + textures[i] * LEVELS;
    float width = chain->y, height = chain->z;
    float ax = a_u[i] * width * *scale, ay = a_v[i] * height * *scale;
    float bx = b_u[i] * width * *scale, by = b_v[i] * height * *scale;
    float turn = hypotf(ax + by, ay - bx) / 2, flip = hypotf(ax - by, ay + bx) / 2;
    float major = turn + flip, minor = fabsf(turn - flip);
    float xx = ax * ax + bx * bx, yy = ay * ay + by * by, xy = ax * ay + bx * by;
    float axis_x = xx > yy ? xx - minor * minor : xy, axis_y = xx > yy ? xy : yy - minor * minor;

    float tap_size = fmaxf(fmaxf(minor, major / most_taps[i]), 1);
    int count = min(max((int)ceilf(major / tap_size - 0.05f), 1), most_taps[i]);
    float span = count > 1 ? (major - tap_size) / fmaxf(hypotf(axis_x, axis_y), 1e-15f) : 0;
    float level = fminf(log2f(tap_size), LEVELS - 1);
    int fine = min((int)level, LEVELS - 2);

    float sum[3] = {};
    for (int tap = 0; tap < count; ++tap) {
        float along = span * ((float)tap / max(count - 1, 1) - 0.5f);
        float u = center_u[i] + along * axis_x / width, v = center_v[i] + along * axis_y / height;
        for (int up = 0; up < 2; ++up) {
            int4 image = chain[fine + up];
            Bilinear at(image, u, v);
            float share = up ? level - fine : 1 - (level - fine);
            for (int c = 0; c < 3; ++c) {
                auto read = [&](int k) { return channel(texels, byte_values + (image.w & 256), at.texel[k], c); };
                sum[c] += share * at.blend(read(0), read(1), read(2), read(3));
            }
        }
    }
    red[i] = sum[0] / count, green[i] = sum[1] / count, blue[i] = sum[2] / count;
}
