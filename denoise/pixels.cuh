// The twin of pixels.py and inputs.py, with the vector arithmetic that the filters' kernels share.
// Indices are ints: a batch that overflowed one would not fit in any GPU's memory.

#define INLINE __device__ __forceinline__
// Left to itself, the compiler spends so many registers that few blocks fit in a multiprocessor.
#define KERNEL(blocks) extern "C" __global__ void __launch_bounds__(TILE_X * TILE_Y, blocks)

INLINE float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE float3 operator*(float3 a, float3 b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
INLINE float3 operator*(float3 a, float s) { return {a.x * s, a.y * s, a.z * s}; }
INLINE float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
INLINE float4 operator*(float4 a, float s) { return {a.x * s, a.y * s, a.z * s, a.w * s}; }
INLINE float3 xyz(float4 a) { return {a.x, a.y, a.z}; }
INLINE float4 with_w(float3 a, float w) { return {a.x, a.y, a.z, w}; }
INLINE float3 least(float3 a, float3 b) {
    return {fminf(a.x, b.x), fminf(a.y, b.y), fminf(a.z, b.z)};
}
INLINE float3 most(float3 a, float3 b) {
    return {fmaxf(a.x, b.x), fmaxf(a.y, b.y), fmaxf(a.z, b.z)};
}
template <class T> INLINE T mix(T a, T b, float share) { return a * (1 - share) + b * share; }

INLINE float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE float square(float x) { return x * x; }
INLINE float square(float3 a) { return dot(a, a); }
INLINE float over(float a, float b) {
#ifdef __CUDA_ARCH__
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));  // no divisor here is small enough to be flushed
    return a * b;
#else
    return a / b;
#endif
}
INLINE float root(float x) { return x > 1e-30f ? x * rsqrtf(x) : 1e-15f; }
INLINE float luminance(float3 c) { return dot(c, {0.2126f, 0.7152f, 0.0722f}); }
INLINE float falloff(float squared_distance) { return square(__saturatef(1 - squared_distance)); }
INLINE float share_of(float part, float whole) {
    return over(part + square(LEAST_SCALE), fmaxf(whole, part) + square(LEAST_SCALE));
}
INLINE float binomial_tap(int x, int y) { return x && y ? 1 / 16.f : 1 / 8.f; }
INLINE float undamaged(float x) { return fabsf(x) <= LARGEST ? x : 0; }

// Runs the next statement for the offsets (dx, dy) of a square, or of the ring around a pixel.
#define FOR_SQUARE(radius)                                        \
    _Pragma("unroll") for (int dy = -radius; dy <= radius; dy++) \
    _Pragma("unroll") for (int dx = -radius; dx <= radius; dx++)
#define FOR_RING FOR_SQUARE(1) if (dx || dy)
#define FOR_LOBES _Pragma("unroll") for (int lobe = 0; lobe < 2; lobe++)

struct Pixel {
    int view, x, y, width, height;

    INLINE bool is_inside() const { return unsigned(x) < width && unsigned(y) < height; }
    INLINE Pixel moved(int dx, int dy) const { return {view, x + dx, y + dy, width, height}; }
    // The step to a neighbour's index, or 0 if that is outside, so that no load waits on a branch.
    INLINE int step(int dx, int dy) const {
        return moved(dx, dy).is_inside() ? dy * width + dx : 0;
    }
    // Its index in a tensor [B, planes, H, W].
    INLINE int at(int plane = 0, int planes = 1) const {
        return ((view * planes + plane) * height + y) * width + x;
    }
    INLINE float3 planar(const float* buffer) const {
        return {buffer[at(0, 3)], buffer[at(1, 3)], buffer[at(2, 3)]};
    }
    INLINE float3 read(const float* buffer) const {
        float3 value = planar(buffer);
        return {undamaged(value.x), undamaged(value.y), undamaged(value.z)};
    }
};

// The nearest pixel that is inside the picture.
INLINE Pixel held(Pixel p) {
    int x = min(max(p.x, 0), p.width - 1), y = min(max(p.y, 0), p.height - 1);
    return {p.view, x, y, p.width, p.height};
}

INLINE void write(float* buffer, Pixel p, float3 a) {
    buffer[p.at(0, 3)] = a.x, buffer[p.at(1, 3)] = a.y, buffer[p.at(2, 3)] = a.z;
}

struct Surface {
    float3 position, normal;
    float depth, roughness;
    int id;
};

// This thread's pixel, which may be outside. A block is a tile, so that its taps share the cache.
// For taps that are `row_step` apart, so are the tile's rows.
INLINE Pixel own_pixel(int width, int height, unsigned row_step = 1) {
    unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, tile = thread / (TILE_X * TILE_Y);
    unsigned across = (width + TILE_X - 1) / TILE_X, band = TILE_Y * row_step;
    unsigned down = (height + band - 1) / band * row_step, row = tile / across % down;
    int x = tile % across * TILE_X + thread % TILE_X;
    int y = row / row_step * band + row % row_step + thread / TILE_X % TILE_Y * row_step;
    return {int(tile / across / down), x, y, width, height};
}
