// The twin of reflections.py.
#include "denoise/reflections.cuh"

struct Reflection {
    float2 slide;  // its motion less the surface's
    float gloss, surface_frames;
};

// `remotenesses` points at the pixel's own.
INLINE Reflection follow_reflection(Pixel p, const Edges& edges, float3 before, Lens lens,
                                    Lens previous, const float2* remotenesses,
                                    const float* constants) {
    Surface here = edges.here;
    float3 view = lens.view(here.position);
    float turn = turn_of(view, previous, before);
    float frames = over(constants[SLIDE_LOBES] * (square(here.roughness) + LEAST_LOBE), turn);
    float gloss = falloff(square(square(over(here.roughness, constants[VIRTUAL_ROUGHNESS]))));
    if (gloss == 0) return {{}, 0, frames};

    Mirror mirror = survey_mirror(
        p, here, [&](int step) { return edges.at(step); },
        [&](int step) { return remotenesses[step].y; });
    if (mirror.remoteness == 0) return {{}, 0, frames};
    return {slide_of(p, here, mirror, before, view, previous), gloss, frames};
}
