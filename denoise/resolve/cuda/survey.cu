// The twin of survey.py.
#include "denoise/resolve/cuda/planes.cuh"

// A point's depth under a camera's row-major matrix.
INLINE float depth_of(float3 point, const float* to_world) {
    float3 eye = {to_world[3], to_world[7], to_world[11]};
    return -dot(point - eye, {to_world[2], to_world[6], to_world[10]});
}

INLINE float median(float a, float b, float c) { return within(c, fminf(a, b), fmaxf(a, b)); }

KERNEL(2) survey(
    const float* __restrict__ image, const float* __restrict__ depth,
    const float* __restrict__ motion, int has_cameras, const float* __restrict__ position,
    const float* __restrict__ previous_position, const float* __restrict__ camera,
    const float* __restrict__ previous_camera, float4* __restrict__ found, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    float3 colors[9], motions[9], low = grey(LARGEST), high = {}, lead = {};
    float depths[9], nearest = 2 * LARGEST, was_nearest = 1e30f, was_farthest = -1e30f;
#pragma unroll
    for (int i = 0; i < 9; i++) {
        Pixel q = held(p.moved(i % 3 - 1, i / 3 - 1));
        colors[i] = most(q.read(image), {});
        low = least(low, colors[i]), high = most(high, colors[i]);
        motions[i] = {undamaged(motion[q.at(0, 2)]), undamaged(motion[q.at(1, 2)]), 0};
        float now = fabsf(undamaged(depth[q.at()])), past = now;
        if (has_cameras)
            past += depth_of(q.read(previous_position), previous_camera + 16 * p.view)
                    - depth_of(q.read(position), camera + 16 * p.view);
        if (now == 0) now = past = LARGEST;
        depths[i] = now;
        was_nearest = fminf(was_nearest, past), was_farthest = fmaxf(was_farthest, past);
        if (now < nearest) nearest = now, lead = motions[i];
    }

    float farthest = 0, slipping = 0, thinness = 0;
    float allowed = square(SLIP_PIXELS) + square(SLIP_SHARE) * square(lead);
#pragma unroll
    for (int i = 0; i < 9; i++) {
        if (square(motions[i] - lead) <= allowed) farthest = fmaxf(farthest, depths[i]);
        else slipping = 1;
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float3 own = colors[4], before = colors[i], after = colors[8 - i];
        float3 apart = most(own - most(before, after), least(before, after) - own);
        thinness = fmaxf(thinness, largest(apart));
    }
    float rows[3];
#pragma unroll
    for (int i = 0; i < 9; i += 3)
        rows[i / 3] = median(largest(colors[i]), largest(colors[i + 1]), largest(colors[i + 2]));
    float3 raw = p.planar(image);
    bool present = fabsf(raw.x) <= LARGEST && fabsf(raw.y) <= LARGEST && fabsf(raw.z) <= LARGEST;
    found[p.at(COLOR_PRESENT, SURVEY_PLANES)] = with_w(colors[4], present);
    found[p.at(LOW_LEVEL, SURVEY_PLANES)] = with_w(low, median(rows[0], rows[1], rows[2]));
    found[p.at(HIGH_SLIPPING, SURVEY_PLANES)] = with_w(high, slipping);
    found[p.at(MOTION_PAST_DEPTHS, SURVEY_PLANES)] = {lead.x, lead.y, was_nearest, was_farthest};
    found[p.at(DEPTHS_THINNESS, SURVEY_PLANES)] = {nearest, farthest, thinness, 0};
}
