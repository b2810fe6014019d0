// The twin of atrous_pass in spatial.py. The LAST pass writes the image in place of its lighting.
#include "denoise/relax/cuda/edges.cuh"
#include "denoise/lobes.cuh"

constexpr int SPACING = 1 << (PASS > 0 ? PASS : 0);

INLINE float noise_of(float4 light) {
    return light.w + square(LEAST_DEVIATION * luminance(xyz(light)));
}

INLINE void filter(Pixel p, const Edges& edges, Lobes lighting, const float* constants,
                   float4 (&own)[2]) {
    float4 total[2] = {};
    float offered[2] = {CENTER_TAP, CENTER_TAP}, taken[2] = {}, scale[2], own_width[2];
    FOR_LOBES {
        scale[lobe] = square(constants[lobe ? SPECULAR_LUMINANCE_WIDTH : DIFFUSE_LUMINANCE_WIDTH]);
        for (int pass = 0; pass < PASS; pass++) scale[lobe] *= square(constants[LUMINANCE_GROWTH]);
        own_width[lobe] = noise_of(own[lobe]) * scale[lobe] + square(LEAST_SCALE);
    }
    FOR_RING {
        int step = p.step(dx * SPACING, dy * SPACING);
        Weights taps = edges.alike(edges.at(step), step ? binomial_tap(dx, dy) : 0);
        FOR_LOBES {
            float4 other = lighting.of[lobe][step];
            float width = own_width[lobe] + noise_of(other) * scale[lobe];
            float gap = luminance(xyz(own[lobe])) - luminance(xyz(other));
            float weight = taps.of[lobe] * falloff(over(square(gap), width));
            other.w *= weight;
            total[lobe] = total[lobe] + other * weight;
            offered[lobe] += taps.of[lobe], taken[lobe] += weight;
        }
    }
    FOR_LOBES {
        float center = offered[lobe] - taken[lobe], each = over(1, offered[lobe]);
        own[lobe].w *= center;
        own[lobe] = (total[lobe] + own[lobe] * center) * each;
        own[lobe].w *= each;
    }
}

KERNEL(4) atrous(
    GUIDES, const float4* __restrict__ lighting, const float* __restrict__ emission,
    const float* __restrict__ albedo, const float* __restrict__ specular_albedo,
    float* __restrict__ result, int width, int height) {
    Pixel p = own_pixel(width, height, SPACING);
    if (!p.is_inside()) return;
    float4 own[2] = {lighting[p.at(0, 2)], lighting[p.at(1, 2)]};
    if (PASS >= 0) filter(p, EDGES_AROUND(p), Lobes(p, lighting), constants, own);
    if (LAST) {
        write(result, p, shaded(p, xyz(own[0]), xyz(own[1]), emission, albedo, specular_albedo));
    } else {
        FOR_LOBES reinterpret_cast<float4*>(result)[p.at(lobe, 2)] = own[lobe];
    }
}
