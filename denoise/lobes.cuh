// The twin of lobes.py. Include pixels.cuh first.

INLINE float remoteness_of(float distance, float depth) {
    distance = fmaxf(undamaged(distance), 0);
    return over(distance, distance + depth + LEAST_SCALE);
}

INLINE float3 shaded(Pixel p, float3 diffuse, float3 specular, const float* emission,
                     const float* albedo, const float* specular_albedo) {
    return most(p.read(emission), {}) + most(p.read(albedo), {}) * diffuse +
           most(p.read(specular_albedo), {}) * specular;
}
