// A head's outputs, in the order of _taps_first in half_network.py. FINE says which head it is.
#include "denoise/neural/cuda/memory.cuh"

enum { SHARE, KEEP, FIRST_HIDDEN };
constexpr int TAPS = (FINE ? FINE_LOGITS : COARSE_LOGITS) - 1;
constexpr int OTHERS = FINE ? FIRST_HIDDEN + HIDDEN : 1;

// For 2x2 pixels, each with two lobes. The head's bias is one more of these.
struct Block {
    Halves<2 * TAPS> taps[4];
    Halves<2 * OTHERS> others[4];
};

INLINE int place_in_block(Pixel p) { return p.y % 2 * 2 + p.x % 2; }

// One that overflowed counts as 0, so that no NaN reaches the light.
template <int COUNT>
INLINE void unpack(Halves<2 * COUNT> outputs, Halves<2 * COUNT> bias, float (&logits)[2][COUNT]) {
    FOR_EACH(i, 2 * COUNT) logits[i / COUNT][i % COUNT] = undamaged(outputs[i] + bias[i]);
}

// The mean of `light(i)` under the softmax of the logits.
template <int COUNT, class Light>
INLINE float3 softly_chosen(const float (&logits)[COUNT], Light light) {
    float top = logits[0], weights = 0;
    FOR_EACH(i, COUNT) top = fmaxf(top, logits[i]);
    float3 total = {};
    FOR_EACH(i, COUNT) {
        float weight = __expf(logits[i] - top);
        total = total + light(i) * weight, weights += weight;
    }
    return total * over(1, weights);
}
