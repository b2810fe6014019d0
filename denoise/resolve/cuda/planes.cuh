// What the resolve's kernels share. A Survey is float4 [B, SURVEY_PLANES, h, w].
#include "denoise/pixels.cuh"
#include "denoise/resampling.cuh"


enum {
    COLOR_PRESENT,
    LOW_LEVEL,
    HIGH_SLIPPING,
    MOTION_PAST_DEPTHS,
    DEPTHS_THINNESS,
    SURVEY_PLANES
};

INLINE float largest(float3 a) { return fmaxf(fmaxf(a.x, a.y), a.z); }
INLINE float3 grey(float level) { return {level, level, level}; }
INLINE float within(float x, float low, float high) { return fminf(fmaxf(x, low), high); }
INLINE float3 within(float3 a, float3 low, float3 high) { return least(most(a, low), high); }

// The nearest pixel that is inside the picture.
INLINE Pixel held(Pixel p) {
    int x = min(max(p.x, 0), p.width - 1), y = min(max(p.y, 0), p.height - 1);
    return {p.view, x, y, p.width, p.height};
}

INLINE void write(float* buffer, Pixel p, float3 a) {
    buffer[p.at(0, 3)] = a.x, buffer[p.at(1, 3)] = a.y, buffer[p.at(2, 3)] = a.z;
}
