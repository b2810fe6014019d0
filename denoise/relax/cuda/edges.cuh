// The twin of edges.py. Lighting is float4 [B, 2 lobes, H, W], and `constants` holds Constants.
#include "denoise/pixels.cuh"

// Position and tag; normal and depth; roughness. Each is [B, H, W].
#define GUIDES                                                             \
    const float4* __restrict__ places, const float4* __restrict__ facings, \
        const float* __restrict__ roughnesses, const float* __restrict__ constants
#define EDGES_AROUND(p) Edges(p.at(), places, facings, roughnesses, constants)

INLINE float luma(float4 color) { return (color.x + 2 * color.y + color.z) / 4; }

struct Weights {
    float of[2];
};

// Both lobes of an image, read at steps from one pixel.
struct Lobes {
    const float4* of[2];

    INLINE Lobes(Pixel p, const float4* image) : of{image + p.at(0, 2), image + p.at(1, 2)} {}
};

// The surfaces at steps from one pixel, and how they compare with its own.
struct Edges {
    const float4 *places, *facings;
    const float* roughnesses;
    Surface here;
    float plane_width, normal_width, smooth_width, turn_scale, finish_scale;

    INLINE Edges(int index, GUIDES)
        : places(places + index), facings(facings + index), roughnesses(roughnesses + index) {
        here = at(0);
        plane_width = constants[PLANE_WIDTH];
        normal_width = constants[NORMAL_WIDTH], smooth_width = constants[SMOOTH_NORMAL_WIDTH];
        turn_scale = over(1, square(normal_width));
        finish_scale = over(1, square(constants[ROUGHNESS_WIDTH]));
    }

    INLINE Surface at(int step) const {
        float4 place = places[step], facing = facings[step];
        return {xyz(place), xyz(facing), facing.w, roughnesses[step], __float_as_int(place.w)};
    }

    INLINE Weights near(Surface there, float tap) const {
        float weight = tap * falloff(apart(there));
        return of_one_kind(there, weight, weight);
    }

    INLINE Weights alike(Surface there, float tap) const {
        float growth = (normal_width - smooth_width) / 2;
        float glossy_width = smooth_width + growth * here.roughness + growth * there.roughness;
        float plane = apart(there), chord = square(here.normal - there.normal);
        float finish = square(here.roughness - there.roughness) * finish_scale;
        return of_one_kind(there, tap * falloff(plane + chord * turn_scale),
                           tap * falloff(plane + finish + over(chord, square(glossy_width))));
    }

    INLINE float apart(Surface there) const {
        float width = (here.depth + there.depth) * plane_width + 4 * LEAST_SCALE;
        return square(over(dot(here.position - there.position, here.normal + there.normal), width));
    }

    INLINE Weights of_one_kind(Surface there, float diffuse, float specular) const {
        int differing = here.id ^ there.id;  // a tag's six lowest bits are the lobes' kinds
        return {{differing & 070 ? 0 : diffuse, differing & 007 ? 0 : specular}};
    }
};
