#include <cfloat>
#include <cmath>
#include <cstring>

#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define VECTORISE _Pragma("GCC ivdep")

// Within 3e-7, and free of calls and branches, so that a loop around it vectorises.
INLINE float fast_exp(float x) {
  const float limited = x < -86.5f ? -86.5f : x > 89.0f ? 89.0f : x;
  const float rounder = fmaf(limited, 1.44269504f, 12582912.0f);  // its low bits hold the power of 2
  const float power = rounder - 12582912.0f;
  const float r = fmaf(power, 2.12194440e-4f, fmaf(power, -0.693359375f, limited));
  const float tail = fmaf(r, fmaf(r, fmaf(r, 1 / 360.0f, 1 / 60.0f), 1 / 12.0f), 1 / 3.0f);
  const float twice = fmaf(r, fmaf(r, fmaf(r, tail, 1.0f), 2.0f), 2.0f);
  const unsigned bits = (__builtin_bit_cast(unsigned, rounder) + 126) << 23;
  return x < -86.5f ? 0.0f : twice * __builtin_bit_cast(float, bits);
}

// Near zero the usual form cancels, so a series takes over.
INLINE float fast_tanh(float x) {
  const float s = x * x, usual = 1.0f - 2.0f / (fast_exp(2.0f * x) + 1.0f);
  const float series = x + x * s * (-1 / 3.0f + s * (2 / 15.0f + s * (-17 / 315.0f)));
  return s < 0.0625f ? series : usual;
}
