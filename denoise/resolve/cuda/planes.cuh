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
