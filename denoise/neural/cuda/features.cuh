// What the levels share of features.py. A pooled level is float [B, 2 lobes, LIGHTS, h, w].
#include "denoise/neural/cuda/memory.cuh"

enum { SAMPLE, MIXED, MEAN, OUTPUT, FAST, LIGHTS };

// One lobe's luminances.
struct Lights {
    float of[LIGHTS];
};

INLINE Lights lights_of(float4 sample, float4 mean, float4 output) {
    float3 mixed = xyz(accumulated(mean, xyz(sample), 1));
    return {{luminance(xyz(sample)), luminance(mixed), luminance(xyz(mean)),
             luminance(xyz(output)), output.w}};
}

INLINE float stops(float light) { return __logf(light + DARKEST) / 2; }
INLINE float contrast(float light, float other) {
    return over(light - other, light + other + DARKEST);
}
INLINE float size_of(float length) { return __logf(1 + fminf(length, 50)) / 2; }
INLINE float size_of(float2 step) { return size_of(root(square(step.x) + square(step.y))); }

// Each lobe's light around the pixels of the last level, [B, 2, rows, columns].
struct Surroundings {
    const float* lights;
    int columns, rows;

    // One over that light, at a pixel of a level.
    INLINE float gain(Pixel p, int level, int lobe) const {
        float ratio = over(1, 1 << (LEVELS - 1 - level));
        float x = fmaxf((p.x + 0.5f) * ratio - 0.5f, 0), y = fmaxf((p.y + 0.5f) * ratio - 0.5f, 0);
        Pixel corner = {p.view, int(x), int(y), columns, rows};
        auto at = [&](int dx, int dy) { return lights[held(corner.moved(dx, dy)).at(lobe, 2)]; };
        float across = x - corner.x, down = y - corner.y;
        return over(1, mix(mix(at(0, 0), at(1, 0), across), mix(at(0, 1), at(1, 1), across), down));
    }
};

// Appends channels. Unrolled, it leaves each in a register.
template <int COUNT>
struct Channels {
    float values[COUNT];
    int count = 0;

    template <class... Floats>
    INLINE void add(Floats... more) {
        ((values[count++] = more), ...);
    }

    INLINE void add_changes(Lights lights, float gain, int level) {
        float output = lights.of[OUTPUT] * gain, factor = level + 2;
        auto change = [&](int light) { return contrast(lights.of[light] * gain, output); };
        add(stops(lights.of[MIXED] * gain), change(SAMPLE) * factor / 2, change(MEAN) * factor,
            change(FAST) * factor);
    }
};
