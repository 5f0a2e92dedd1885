#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <cfloat>
#include <cmath>
#include <cstring>

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define VECTORISE UNROLL

INLINE float fast_exp(float x) { return __expf(x); }

INLINE float fast_tanh(float x) { return tanhf(x); }

struct Quad {
  float lanes[4];
  INLINE float& operator[](int v) { return lanes[v]; }
};

INLINE Quad load4(const float* address) {
  const float4 q = __ldg(reinterpret_cast<const float4*>(address));
  return {{q.x, q.y, q.z, q.w}};
}

INLINE void store4(float* address, Quad q) {
  *reinterpret_cast<float4*>(address) = make_float4(q[0], q[1], q[2], q[3]);
}

// Gives every thread of a team the accumulator of the whole team. Its threads are ABREAST apart.
template <int ABREAST, int TEAM, int BLOCK, class Accumulator>
INLINE Accumulator combine(Accumulator own) {
  constexpr int WORDS = sizeof(Accumulator) / sizeof(int), SPAN = ABREAST * TEAM;
  int words[WORDS];
  Accumulator other;
  UNROLL
  for (int gap = ABREAST; gap < SPAN && gap < 32; gap *= 2) {
    memcpy(words, &own, sizeof(own));
    UNROLL
    for (int i = 0; i < WORDS; ++i) words[i] = __shfl_xor_sync(0xffffffffu, words[i], gap);
    memcpy(&other, words, sizeof(other));
    own.add(other);
  }
  if constexpr (SPAN > 32) {
    __shared__ int posted[WORDS][BLOCK];
    memcpy(words, &own, sizeof(own));
    UNROLL
    for (int i = 0; i < WORDS; ++i) posted[i][threadIdx.x] = words[i];
    __syncthreads();
    own = Accumulator();
    UNROLL
    for (int warp = 0; warp < SPAN / 32; ++warp) {
      const int mate = threadIdx.x / SPAN * SPAN + warp * 32 + threadIdx.x % 32;
      UNROLL
      for (int i = 0; i < WORDS; ++i) words[i] = posted[i][mate];
      memcpy(&other, words, sizeof(other));
      own.add(other);
    }
    __syncthreads();
  }
  return own;
}
