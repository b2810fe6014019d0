// What the pre-blur needs of each pixel's 3x3: fill_remoteness, and each lobe's mean and variance.
#include "denoise/relax/cuda/edges.cuh"

KERNEL survey(GUIDES, const float4* __restrict__ samples, float2* __restrict__ remotenesses,
            float4* __restrict__ noises, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    Edges edges = EDGES;
    Surface here = edges.at(p);
    float own[2], filled[2] = {}, weights[2] = {}, sum[2] = {}, squares[2] = {}, count = 0;
    FOR_SQUARE (1) {
        Pixel q = p.moved(dx, dy);
        if (!q.is_inside()) continue;
        Weights alike = FILL_DISTANCES && (dx || dy) ? edges.alike(here, edges.at(q)) : Weights{};
        count++;
        FOR_LOBES {
            float4 sample = samples[q.at(lobe, 2)];
            float remoteness = fabsf(sample.w), brightness = luminance(xyz(sample));
            float weight = remoteness > 0 ? alike.of[lobe] * binomial_tap(dx, dy) : 0;
            if (!dx && !dy) own[lobe] = remoteness;
            filled[lobe] += weight * remoteness, weights[lobe] += weight;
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
