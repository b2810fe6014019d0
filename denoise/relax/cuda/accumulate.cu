// The pre-blur, both reprojections and accumulate in temporal.py. For the clamp it writes the slow
// mean less the fast one in the latter's place.
#include "denoise/relax/cuda/edges.cuh"
#include "denoise/relax/cuda/carry_over.cuh"
#include "denoise/relax/cuda/pre_blur.cuh"
#include "denoise/relax/cuda/reflections.cuh"

INLINE Means blend_reflection(Means surface, Means image, float trust, Reflection reflection) {
    float virtual_frames = reflection.gloss * image.fast.w;
    float surface_frames = fminf(surface.fast.w, reflection.surface_frames);
    float length = virtual_frames + (1 - reflection.gloss * trust) * surface_frames;
    float share = over(virtual_frames, fmaxf(length, LEAST_LENGTH));
    return {mix(surface.slow, image.slow, share),
            with_w(xyz(mix(surface.fast, image.fast, share)), length)};
}

INLINE Means with_sample(Means past, float3 sample, bool present, const float* constants) {
    float length = fminf(past.fast.w + present, constants[SLOW_FRAMES]);
    float counts = present || past.fast.w < LEAST_LENGTH,
          slow_share = over(counts, fmaxf(length, 1));
    float fast_share = over(counts, fmaxf(fminf(length, constants[FAST_FRAMES]), 1));
    float surprise = square(luminance(sample - xyz(past.slow)));
    float variance = fmaxf(1 - slow_share, 0) * (past.slow.w + slow_share * surprise);
    return {with_w(mix(xyz(past.slow), sample, slow_share), variance),
            with_w(mix(xyz(past.fast), sample, fast_share), length)};
}

KERNEL(2) accumulate(
    GUIDES, const float4* __restrict__ samples, const float2* __restrict__ remotenesses,
    const float4* __restrict__ noises, const float* __restrict__ motion,
    const float* __restrict__ previous_position, const float* __restrict__ jitter, int has_history,
    const float4* __restrict__ last_places, const float4* __restrict__ last_facings,
    const float4* __restrict__ last_slows, const float4* __restrict__ last_fasts,
    const float* __restrict__ last_jitter, LENS_ARGUMENTS(camera), LENS_ARGUMENTS(previous),
    float4* __restrict__ slows, float4* __restrict__ gaps, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    Edges edges = EDGES_AROUND(p);
    Lobes fresh(p, samples);
    remotenesses += p.at();

    float3 color[2] = {xyz(*fresh.of[0]), xyz(*fresh.of[1])};
    if (PRE_BLUR) pre_blur(p, edges, fresh, remotenesses, noises + p.at(), constants, color);

    Means past[2] = {};
    if (has_history && !REPROJECT) {
        FOR_LOBES past[lobe] = {last_slows[p.at(lobe, 2)], last_fasts[p.at(lobe, 2)]};
    } else if (has_history) {
        Lookup last = {last_places, last_facings, last_slows, last_fasts, edges.here};
        float3 before = last.wanted.position = p.read(previous_position);
        float2 move = motion_of(p, motion, jitter, last_jitter);
        carry_over(p, p.x + move.x, p.y + move.y, last, past);
        if (VIRTUAL_MOTION) {
            Reflection reflection =
                follow_reflection(p, edges, before, LENS(camera, p.view), LENS(previous, p.view),
                                  remotenesses, constants);
            Means image[1] = {};
            float x = p.x + (move.x + reflection.slide.x), y = p.y + (move.y + reflection.slide.y);
            float trust = reflection.gloss > 0 ? carry_over(p, x, y, last, image) : 0;
            past[1] = blend_reflection(past[1], image[0], trust, reflection);
        }
    }

    FOR_LOBES {
        Means now = with_sample(past[lobe], color[lobe], was_present(*fresh.of[lobe]), constants);
        slows[p.at(lobe, 2)] = now.slow;
        gaps[p.at(lobe, 2)] = with_w(xyz(now.slow) - xyz(now.fast), now.fast.w);
    }
}
