// Which samples count, as is_present in inputs.py says.
#include "denoise/relax/cuda/edges.cuh"

INLINE bool is_present(float3 c) {
    return c.x >= 0 && c.y >= 0 && c.z >= 0 && c.x <= LARGEST && c.y <= LARGEST && c.z <= LARGEST;
}

INLINE float3 if_present(float3 c) { return is_present(c) ? c : float3{}; }
