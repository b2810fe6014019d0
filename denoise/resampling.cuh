// The twin of resampling.py. Include pixels.cuh first.

// The weight of the texel at an offset of -1 to 2 from the one that a place is t past.
INLINE float catmull_rom(int offset, float t) {
    float s = 1 - t, bend = s * t / 2;
    if (offset < 0 || offset > 1) return -bend * (offset < 0 ? s : t);
    return offset ? t + bend * (2 - 3 * s) : s + bend * (2 - 3 * t);
}
