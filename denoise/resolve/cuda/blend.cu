// The twin of blend() in blend.py. With COPY it writes the output too.
#include "denoise/resolve/cuda/planes.cuh"

struct Canvas {
    const float *color, *weight, *depths, *slack, *peak, *level;
};

// The light of a pixel, or a weighted sum of it.
struct Light {
    float3 color;
    float weight, slack, peak, level;
};

// A place in a picture: the texel before it, and how far past that it is.
struct Place {
    Pixel corner;
    float x, y;
};

INLINE Place place_of(int view, float x, float y, int width, int height) {
    x = within(x, -2, width + 1), y = within(y, -2, height + 1);
    return {{view, int(floorf(x)), int(floorf(y)), width, height}, x - floorf(x), y - floorf(y)};
}

struct Bicubic {
    float3 color, low, high;
};

template <class Read> INLINE Bicubic bicubic(Place place, Read read) {
    float3 total = {}, low = grey(1e30f), high = {};
#pragma unroll
    for (int tap = 0; tap < 16; tap++) {
        int dx = tap % 4 - 1, dy = tap / 4 - 1;
        float3 value = read(held(place.corner.moved(dx, dy)));
        total = total + value * (catmull_rom(dx, place.x) * catmull_rom(dy, place.y));
        if (unsigned(dx) < 2 && unsigned(dy) < 2) low = least(low, value), high = most(high, value);
    }
    return {within(total, low, high), low, high};
}

INLINE float box(float distance) { return __saturatef((0.5f - distance) / RIM + 0.5f); }

INLINE Light gather(const float4* found, Place place, float scale) {
    auto sample = [=](Pixel q) { return found[q.at(COLOR_PRESENT, SURVEY_PLANES)]; };
    float guess = GUESS_WEIGHT / square(scale);
    float3 smooth = bicubic(place, [=](Pixel q) { return xyz(sample(q)); }).color;
    Light sum = {smooth * guess, guess, 0, 0, 0};
#pragma unroll
    for (int tap = 0; tap < 4; tap++) {
        int dx = tap % 2, dy = tap / 2;
        Pixel q = place.corner.moved(dx, dy);
        float share = box(fabsf(dx - place.x) * scale) * box(fabsf(dy - place.y) * scale);
        if (share == 0 || !q.is_inside()) continue;
        float4 own = sample(q);
        share *= own.w;
        sum.color = sum.color + xyz(own) * share, sum.weight += share;
        sum.slack = fmaxf(sum.slack, found[q.at(DEPTHS_THINNESS, SURVEY_PLANES)].z * share);
    }
    sum.peak = sum.slack;
    return sum;
}

INLINE Light carry_over(Canvas last, Place place, float nearest, float farthest) {
    Light sum = {};
    float coverage = 0;
#pragma unroll
    for (int tap = 0; tap < 4; tap++) {
        int dx = tap % 2, dy = tap / 2;
        Pixel q = place.corner.moved(dx, dy);
        if (!q.is_inside()) continue;
        bool overlaps = (last.depths[q.at(0, 2)] <= farthest * (1 + DEPTH_TOLERANCE))
                        & (nearest <= last.depths[q.at(1, 2)] * (1 + DEPTH_TOLERANCE));
        float share = (dx ? place.x : 1 - place.x) * (dy ? place.y : 1 - place.y) * overlaps;
        coverage += share;
        sum.color = sum.color + q.planar(last.color) * share;
        sum.weight += last.weight[q.at()] * share;
        sum.slack += last.slack[q.at()] * share;
        sum.peak += last.peak[q.at()] * share;
        sum.level += last.level[q.at()] * share;
    }
    if (coverage <= LEAST_COVERAGE) return {};
    float each = 1 / coverage, blur = place.x * (1 - place.x) + place.y * (1 - place.y);
    float3 color = sum.color * each;
    if (coverage > 1 - LEAST_COVERAGE) {
        Bicubic sharp = bicubic(place, [=](Pixel q) { return q.planar(last.color); });
        float3 room = most(sharp.low, sharp.high - grey(sum.slack * each));
        color = color + within(sharp.color - color, room * -1, room);
    }
    float weight = over(sum.weight, 1 + sum.weight * each * blur * BLUR_COST);
    return {color, weight, sum.slack * each, sum.peak * each, sum.level * each};
}

INLINE Light rectify(Light past, float3 low, float3 high, float level, float slipping) {
    float change = fabsf(level - past.level), share = change / (past.slack + LEAST_SCALE);
    float steady = __saturatef((CHANGED_SHARE - share) * (1 / (CHANGED_SHARE - THIN_SHARE)));
    float slack = past.slack * steady * (1 - slipping);
    float3 color = within(past.color, low - grey(slack), high + grey(slack));
    float gap = fminf(largest(most(color - past.color, past.color - color)), change);
    float spread = largest(high - low) + slack + LEAST_SPREAD * level + LEAST_SCALE;
    float weight = past.weight * over(spread, spread + SHORTENING * gap);
    return {color, weight, slack, past.peak, past.level};
}

INLINE float faded(Light past, float scale) {
    float lowest = -past.peak / (expf(SLACK_FRAMES / (SLACK_SAMPLES * scale)) - 1);
    return past.slack + (lowest - past.slack) / (SLACK_SAMPLES * square(scale));
}

KERNEL(2) blend(
    const float4* __restrict__ found, int columns, int rows, const float* __restrict__ xs,
    const float* __restrict__ ys, int has_history, const float* __restrict__ last_color,
    const float* __restrict__ last_weight, const float* __restrict__ last_depths,
    const float* __restrict__ last_slack, const float* __restrict__ last_peak,
    const float* __restrict__ last_level, float* __restrict__ color, float* __restrict__ weight,
    float* __restrict__ depths, float* __restrict__ slack, float* __restrict__ peak,
    float* __restrict__ level, float* __restrict__ output, int width, int height) {
    Pixel p = own_pixel(width, height);
    if (!p.is_inside()) return;
    float x = xs[p.view * width + p.x], y = ys[p.view * height + p.y], scale = float(height) / rows;
    Pixel near = held({p.view, int(floorf(x + 0.5f)), int(floorf(y + 0.5f)), columns, rows});
    auto surveyed = [=](int plane) { return found[near.at(plane, SURVEY_PLANES)]; };
    float4 low = surveyed(LOW_LEVEL), spans = surveyed(DEPTHS_THINNESS);
    Light sum = gather(found, place_of(p.view, x, y, columns, rows), scale);
    if (has_history) {
        float4 moves = surveyed(MOTION_PAST_DEPTHS), high = surveyed(HIGH_SLIPPING);
        Place was = place_of(p.view, moves.x * scale + p.x, moves.y * scale + p.y, width, height);
        Canvas last = {last_color, last_weight, last_depths, last_slack, last_peak, last_level};
        Light past = carry_over(last, was, moves.z, moves.w);
        past = rectify(past, xyz(low), xyz(high), low.w, high.w);
        float kept = fminf(past.weight, (high.w > 0 ? SLIPPING_SAMPLES : MOST_SAMPLES) / scale);
        sum.color = sum.color + past.color * kept, sum.weight += kept;
        float left = faded(past, scale);
        if (left > sum.slack) sum.slack = left, sum.peak = past.peak;
    }
    float3 mean = sum.color * (1 / sum.weight);
    write(color, p, mean);
    if (COPY) write(output, p, mean);
    weight[p.at()] = sum.weight, level[p.at()] = low.w;
    slack[p.at()] = sum.slack, peak[p.at()] = sum.peak;
    depths[p.at(0, 2)] = spans.x, depths[p.at(1, 2)] = spans.y;
}
