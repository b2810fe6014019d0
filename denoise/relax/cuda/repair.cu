// The twin of repair_young and estimate_variance in spatial.py. It changes `lighting` in place.
#include "denoise/relax/cuda/edges.cuh"

INLINE float4 repaired(Pixel p, int lobe, float youth, const Edges& edges, const float4* slows,
                       const float* lengths, float variance, const float* constants) {
    constexpr int spacings[] = REPAIR_STEPS, rings = REPAIR ? sizeof spacings / sizeof(int) : 1;
    float3 own = xyz(*slows), total = {};
    float borrowed = 0, differences = 0, weights = LEAST_WEIGHT;
#pragma unroll
    for (int ring = 0; ring < rings; ring++) {
        FOR_RING {
            int step = p.step(dx * spacings[ring], dy * spacings[ring]);
            float tap = step ? binomial_tap(dx, dy) / spacings[ring] : 0;
            Surface there = edges.at(step);
            float3 other = xyz(slows[step]);
            float alike = edges.alike(there, tap).of[lobe];
            float older = REPAIR ? fmaxf(lengths[step] - *lengths, 0) : 0;
            float weight = older * (ring ? alike : edges.near(there, tap).of[lobe]);
            total = total + other * weight, borrowed += weight;
            if (ring) continue;
            differences += alike * square(luminance(other) - luminance(own)), weights += alike;
        }
    }
    float trust = youth * constants[REPAIR_STRENGTH], frames = fmaxf(*lengths, 1);
    return with_w((own * frames + total * trust) * over(1, frames + trust * borrowed),
                  SPATIAL_VARIANCE ? mix(variance, over(differences, weights), youth) : variance);
}

KERNEL(3) repair(
    GUIDES, const float4* __restrict__ slows, const float* __restrict__ lengths,
    float4* __restrict__ lighting, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    float youth[2];
    FOR_LOBES {
        float age = fmaxf(lengths[p.at(lobe, 2)] - 1, 0);
        youth[lobe] = falloff(square(over(age, constants[YOUNG_FRAMES])));
    }
    if (youth[0] == 0 && youth[1] == 0) return;
    Edges edges = EDGES_AROUND(p);
    float4 results[2];
    FOR_LOBES {
        int own = p.at(lobe, 2);
        results[lobe] = repaired(p, lobe, youth[lobe], edges, slows + own, lengths + own,
                                 lighting[own].w, constants);
    }
    FOR_LOBES lighting[p.at(lobe, 2)] = results[lobe];
}
