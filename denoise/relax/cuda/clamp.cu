// The twin of clamp_to_fast in temporal.py. It changes `slows` in place.
#include "denoise/relax/cuda/edges.cuh"

INLINE float kept_share(float squared_mean, float mean_square, float rounding, float deviations) {
    float allowed = deviations * root(mean_square - squared_mean) + rounding;
    float gap = root(squared_mean);
    return gap > allowed ? fmaxf(over(allowed, gap), LEAST_KEPT) : 1;
}

INLINE float local_kept(Pixel p, int lobe, const float4* gaps, float rounding, float deviations) {
    float3 sum = {};
    float lumas = 0, chromas = 0, count = 0;
    FOR_SQUARE(CLAMP_RADIUS) {
        Pixel q = p.moved(dx, dy);
        if (!q.is_inside()) continue;
        float4 gap = gaps[q.at(lobe, 2)];
        float luma = (gap.x + 2 * gap.y + gap.z) / 4, orange = (gap.x - gap.z) / 2, green = gap.y - luma;
        sum = sum + float3{luma, orange, green}, count++;
        lumas += square(luma), chromas += square(orange) + square(green);
    }
    float each = over(1, count);
    float3 mean = sum * each;
    return fminf(kept_share(square(mean.x), lumas * each, rounding, deviations),
                 kept_share(square(mean.y) + square(mean.z), chromas * each, rounding, deviations));
}

KERNEL clamp(
    const float* __restrict__ constants, const float4* __restrict__ gaps, float4* __restrict__ slows,
    float4* __restrict__ fasts, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    FOR_LOBES {
        float4 slow = slows[p.at(lobe, 2)], gap = gaps[p.at(lobe, 2)];
        float3 fast = most(xyz(slow) - xyz(gap), {});
        float rounding = LEAST_GAP * luminance(xyz(slow)) + LEAST_SCALE, length = gap.w;
        float kept = CLAMP ? local_kept(p, lobe, gaps, rounding, constants[CLAMP_DEVIATIONS]) : 1;
        if (kept < 1) {
            length = mix(fminf(length, 1), length, exp2f(constants[SHORTENING] * log2f(kept)));
            slows[p.at(lobe, 2)] = with_w(mix(fast, xyz(slow), kept), slow.w);
        }
        fasts[p.at(lobe, 2)] = with_w(fast, length);
    }
}
