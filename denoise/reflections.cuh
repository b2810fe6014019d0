// The twin of reflections.py. Include pixels.cuh first.

// One view of a Camera.
struct Lens {
    const float* to_world;
    float fov_y, pixel_aspect, ortho_height;

    INLINE float3 column(int i) const { return {to_world[i], to_world[4 + i], to_world[8 + i]}; }

    INLINE float3 view(float3 point) const {
        float3 through = point - column(3);
        return ortho_height > 0 ? column(2) * -1 : through * over(1, root(square(through)));
    }

    // Picture heights from the axis, right and down. What is behind lands far outside.
    INLINE float2 place(float3 point) const {
        float3 offset = point - column(3);
        float x = dot(offset, column(0)), y = dot(offset, column(1)), z = dot(offset, column(2));
        float nearest = 1e-4f * fmaxf(fmaxf(fabsf(x), fabsf(y)), fabsf(z)) + 1e-20f;
        float pinhole = 2 * __tanf(fov_y * (3.14159265f / 360)) * fmaxf(-z, nearest);
        float scale = over(1, ortho_height > 0 ? ortho_height : pinhole);
        return {z >= 0 && (ortho_height > 0 || x == 0) ? 1e6f : x * scale * pixel_aspect,
                -y * scale};
    }
};

#define LENS_ARGUMENTS(name)                                                             \
    const float *name##_to_world, const float *name##_fov_y, const float *name##_aspect, \
        const float *name##_ortho
#define LENS(name, i) \
    Lens{name##_to_world + 16 * i, name##_fov_y[i], name##_aspect[i], name##_ortho[i]}

// Radians by which the view of a point has turned, since it was at `before`.
INLINE float turn_of(float3 view, Lens previous, float3 before) {
    return fmaxf(root(square(view - previous.view(before))), LEAST_TURN);
}

struct Mirror {
    float remoteness, curvature;
};

// The two functions take a step from the pixel.
template <class SurfaceAt, class RemotenessAt>
INLINE Mirror survey_mirror(Pixel p, Surface here, SurfaceAt surface_at,
                            RemotenessAt remoteness_at) {
    float total = remoteness_at(0), count = total > 0, bend = 0, extent = LEAST_SCALE;
    FOR_RING {
        int step = p.step(dx, dy);
        Surface there = surface_at(step);
        float same = step && there.id == here.id, known = remoteness_at(step) * same;
        float3 span = (here.position - there.position) * same;
        total += known, count += known > 0;
        bend += dot(span, here.normal - there.normal), extent += square(span);
    }
    return {over(total, fmaxf(count, 1)), over(fabsf(bend), extent)};
}

// The reflection's motion less the surface's, in pixels.
INLINE float2 slide_of(Pixel p, Surface here, Mirror mirror, float3 before, float3 view,
                       Lens previous) {
    float remoteness = mirror.remoteness, curvature = mirror.curvature;
    float nearness =
        fmaxf(1 - remoteness + 2 * curvature * here.depth * remoteness, 1 / FARTHEST_IMAGE);
    float behind = over(here.depth * remoteness, nearness) * (1 - square(here.roughness));
    float3 shift = before - here.position,
           mirrored = here.normal * (2 * dot(shift, here.normal)) - shift;
    float3 image = before + view * behind + mirrored * over(1 - remoteness, nearness);
    float2 to = previous.place(image), from = previous.place(before);
    return {undamaged((to.x - from.x) * p.height), undamaged((to.y - from.y) * p.height)};
}
