// The twin of repair_young and estimate_variance in spatial.py. It writes the colour and its
// variance.
#include "denoise/relax/cuda/edges.cuh"

KERNEL repair(GUIDES, const float4* __restrict__ slows, const float4* __restrict__ fasts,
            float4* __restrict__ lighting, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    float4 slow[2];
    float length[2], youth[2];
    FOR_LOBES {
        slow[lobe] = slows[p.at(lobe, 2)], length[lobe] = fasts[p.at(lobe, 2)].w;
        youth[lobe] = falloff(square(over(fmaxf(length[lobe] - 1, 0), constants[YOUNG_FRAMES])));
    }

    float3 total[2] = {};
    float borrowed[2] = {}, differences[2] = {}, weights[2] = {LEAST_WEIGHT, LEAST_WEIGHT};
    if (youth[0] > 0 || youth[1] > 0) {
        constexpr int steps[] = REPAIR_STEPS, rings = REPAIR ? sizeof steps / sizeof *steps : 1;
        Edges edges = EDGES;
        Surface here = edges.at(p);
#pragma unroll
        for (int ring = 0; ring < rings; ring++)
            FOR_RING {
                int step = steps[ring];
                Pixel q = p.moved(dx * step, dy * step);
                if (!q.is_inside()) continue;
                Surface there = edges.at(q);
                Weights alike = edges.alike(here, there),
                        near = ring ? alike : edges.near(here, there);
                FOR_LOBES {
                    if (youth[lobe] == 0) continue;
                    float3 other = xyz(slows[q.at(lobe, 2)]);
                    float older = fmaxf(fasts[q.at(lobe, 2)].w - length[lobe], 0);
                    float weight =
                        REPAIR ? near.of[lobe] * older * (binomial_tap(dx, dy) / step) : 0;
                    total[lobe] = total[lobe] + other * weight, borrowed[lobe] += weight;
                    if (ring) continue;
                    weight = alike.of[lobe] * binomial_tap(dx, dy);
                    differences[lobe] +=
                        weight * square(luminance(other) - luminance(xyz(slow[lobe])));
                    weights[lobe] += weight;
                }
            }
    }

    FOR_LOBES {
        float trust = youth[lobe] * constants[REPAIR_STRENGTH], own = fmaxf(length[lobe], 1);
        float3 color =
            (xyz(slow[lobe]) * own + total[lobe] * trust) * over(1, own + trust * borrowed[lobe]);
        float variance = over(slow[lobe].w, fmaxf(length[lobe] - 1, 1));
        if (SPATIAL_VARIANCE)
            variance = mix(variance, over(differences[lobe], weights[lobe]), youth[lobe]);
        lighting[p.at(lobe, 2)] = with_w(color, variance);
    }
}
