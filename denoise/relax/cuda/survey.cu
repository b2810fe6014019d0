// What the pre-blur needs of each pixel's 3x3: fill_remoteness, and each lobe's mean and variance.
#include "denoise/relax/cuda/edges.cuh"

KERNEL(4) survey(
    GUIDES, const float4* __restrict__ samples, float2* __restrict__ remotenesses,
    float4* __restrict__ noises, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    Edges edges = EDGES_AROUND(p);
    Lobes fresh(p, samples);
    float own[2], filled[2] = {}, weights[2] = {}, sum[2], squares[2], count = 1;
    FOR_LOBES {
        own[lobe] = fabsf(fresh.of[lobe]->w);
        sum[lobe] = luminance(xyz(*fresh.of[lobe])), squares[lobe] = square(sum[lobe]);
    }
    FOR_RING {
        int step = p.step(dx, dy);
        Weights alike = {};
        if (FILL_DISTANCES) alike = edges.alike(edges.at(step), step ? binomial_tap(dx, dy) : 0);
        count += step != 0;
        FOR_LOBES {
            float4 sample = fresh.of[lobe][step];
            float brightness = step ? luminance(xyz(sample)) : 0;
            filled[lobe] += alike.of[lobe] * fabsf(sample.w);
            weights[lobe] += sample.w != 0 ? alike.of[lobe] : 0;
            sum[lobe] += brightness, squares[lobe] += square(brightness);
        }
    }
    FOR_LOBES {
        if (own[lobe] == 0) own[lobe] = over(filled[lobe], fmaxf(weights[lobe], LEAST_WEIGHT));
        sum[lobe] = over(sum[lobe], count);
        squares[lobe] = fmaxf(over(squares[lobe], count) - square(sum[lobe]), 0);
    }
    remotenesses[p.at()] = {own[0], own[1]};
    noises[p.at()] = {sum[0], squares[0], sum[1], squares[1]};
}
