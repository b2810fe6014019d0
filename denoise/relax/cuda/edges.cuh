// The twin of edges.py. Lighting is float4 [B, 2 lobes, H, W], and `constants` holds Constants.
#include "denoise/pixels.cuh"

#define KERNEL extern "C" __global__ void __launch_bounds__(TILE_X * TILE_Y)
#define FOR_LOBES _Pragma("unroll") for (int lobe = 0; lobe < 2; lobe++)

// Position and id; normal and depth; roughness. Each is [B, H, W].
#define GUIDES                                                             \
    const float4* __restrict__ places, const float4* __restrict__ facings, \
        const float* __restrict__ roughnesses, const float* __restrict__ constants
#define EDGES \
    Edges { places, facings, roughnesses, constants }

INLINE float luma(float4 color) { return (color.x + 2 * color.y + color.z) / 4; }

struct Surface {
    float3 position, normal;
    float depth, roughness;
    int id;  // its six lowest bits are the lobes' kinds
};

struct Weights {
    float of[2];
};

struct Edges {
    const float4 *places, *facings;
    const float *roughnesses, *constants;

    INLINE Surface at(Pixel p) const {
        float4 place = places[p.at()], facing = facings[p.at()];
        return {xyz(place), xyz(facing), facing.w, roughnesses[p.at()], __float_as_int(place.w)};
    }

    INLINE Weights near(Surface a, Surface b) const {
        float weight = falloff(apart(a, b));
        return of_one_kind(a, b, weight, weight);
    }

    INLINE Weights alike(Surface a, Surface b) const {
        float rough = constants[NORMAL_WIDTH], plane = apart(a, b);
        float glossy = mix(constants[SMOOTH_NORMAL_WIDTH], rough, (a.roughness + b.roughness) / 2);
        float chord = square(a.normal - b.normal);
        float finish = square(over(a.roughness - b.roughness, constants[ROUGHNESS_WIDTH]));
        return of_one_kind(a, b, falloff(plane + over(chord, square(rough))),
                           falloff(plane + over(chord, square(glossy)) + finish));
    }

    INLINE float apart(Surface a, Surface b) const {
        float width = (a.depth + b.depth) * constants[PLANE_WIDTH] + 4 * LEAST_SCALE;
        return square(over(dot(a.position - b.position, a.normal + b.normal), width));
    }

    INLINE Weights of_one_kind(Surface a, Surface b, float diffuse, float specular) const {
        int differing = a.id ^ b.id;
        return {{differing & 070 ? 0 : diffuse, differing & 007 ? 0 : specular}};
    }
};
