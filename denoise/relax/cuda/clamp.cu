// The twin of clamp_to_fast in clamping.py. It changes `slows` in place.
#include "denoise/relax/cuda/edges.cuh"

INLINE float kept_share(float squared_mean, float mean_square, float rounding, float deviations) {
    float allowed = deviations * root(mean_square - squared_mean) + rounding;
    float gap = root(squared_mean);
    return gap > allowed ? fmaxf(over(allowed, gap), LEAST_KEPT) : 1;
}

INLINE float local_kept(Pixel p, int lobe, const float4* gaps, float rounding, float deviations) {
    float3 sum = {};
    float lumas = 0, chromas = 0, count = 0;
    FOR_SQUARE (CLAMP_RADIUS) {
        Pixel q = p.moved(dx, dy);
        if (!q.is_inside()) continue;
        float4 gap = gaps[q.at(lobe, 2)];
        float grey = luma(gap), orange = (gap.x - gap.z) / 2, green = gap.y - grey;
        sum = sum + float3{grey, orange, green}, count++;
        lumas += square(grey), chromas += square(orange) + square(green);
    }
    float each = over(1, count);
    float3 mean = sum * each;
    return fminf(kept_share(square(mean.x), lumas * each, rounding, deviations),
                 kept_share(square(mean.y) + square(mean.z), chromas * each, rounding, deviations));
}

INLINE float wide_kept(Pixel p, int lobe, const float4* blocks, float rounding, float deviations) {
    int columns = (p.width - 1) / CLAMP_BLOCK + 1, rows = (p.height - 1) / CLAMP_BLOCK + 1;
    float x = fmaxf((p.x + 0.5f) * (1.f / CLAMP_BLOCK) - 0.5f, 0);
    float y = fmaxf((p.y + 0.5f) * (1.f / CLAMP_BLOCK) - 0.5f, 0);
    Pixel corner = {p.view, int(x), int(y), columns, rows};
    const float4* above = blocks + corner.at(lobe, 2);
    const float4* below = above + (corner.y + 1 < rows ? columns : 0);
    int right = corner.x + 1 < columns;
    float4 sums = mix(mix(above[0], above[right], x - corner.x),
                      mix(below[0], below[right], x - corner.x), y - corner.y);
    return kept_share(square(over(sums.x, sums.z)), over(sums.y, sums.z), rounding, deviations);
}

KERNEL clamp(const float* __restrict__ constants, const float4* __restrict__ gaps,
           const float4* __restrict__ blocks, float4* __restrict__ slows,
           float4* __restrict__ fasts, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    FOR_LOBES {
        float4 slow = slows[p.at(lobe, 2)], gap = gaps[p.at(lobe, 2)];
        float3 fast = most(xyz(slow) - xyz(gap), {});
        float rounding = LEAST_GAP * luminance(xyz(slow)) + LEAST_SCALE, length = gap.w;
        float kept = 1;
        if (CLAMP)
            kept = fminf(local_kept(p, lobe, gaps, rounding, constants[CLAMP_DEVIATIONS]),
                         wide_kept(p, lobe, blocks, rounding, constants[WIDE_CLAMP_DEVIATIONS]));
        if (kept < 1) {
            length *= exp2f(constants[SHORTENING] * log2f(kept));
            slows[p.at(lobe, 2)] = with_w(mix(fast, xyz(slow), kept), slow.w);
        }
        fasts[p.at(lobe, 2)] = with_w(fast, length);
    }
}
