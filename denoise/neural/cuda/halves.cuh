// Half-precision numbers, moved by the widest loads and stores. NVRTC may lack cuda_fp16.h.
#include "denoise/pixels.cuh"

#define FOR_EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

#ifdef __CUDA_ARCH__
INLINE float half_to_float(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
INLINE unsigned float_to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif

template <int COUNT>
struct alignas(COUNT % 8 == 0 ? 16 : COUNT % 4 == 0 ? 8 : 4) Halves {
    unsigned pairs[COUNT / 2];

    INLINE float operator[](int i) const {
        return half_to_float(pairs[i / 2] >> i % 2 * 16 & 0xffff);
    }
};

template <int COUNT>
INLINE Halves<COUNT> rounded(const float (&values)[COUNT]) {
    Halves<COUNT> halves;
    FOR_EACH(i, COUNT / 2)
        halves.pairs[i] = float_to_half(values[2 * i]) | float_to_half(values[2 * i + 1]) << 16;
    return halves;
}
