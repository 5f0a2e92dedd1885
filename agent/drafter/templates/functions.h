// A NaN wins, as in PyTorch.
INLINE float larger(float a, float b) { return a > b || a != a ? a : b; }
INLINE float smaller(float a, float b) { return a < b || a != a ? a : b; }

INLINE float square(float x) { return x * x; }

INLINE float leaky_relu(float x, float slope) { return x > 0.0f ? x : x * slope; }

INLINE float sigmoid(float x) { return 1.0f / (1.0f + fast_exp(-x)); }

INLINE float silu(float x) { return x * sigmoid(x); }

INLINE float hardsigmoid(float x) { return smaller(larger(x + 3.0f, 0.0f), 6.0f) * (1 / 6.0f); }

INLINE float hardswish(float x) { return x * hardsigmoid(x); }

// The exact form, with the normal tail of Abramowitz and Stegun's 7.1.26, good to 1e-7.
INLINE float gelu(float x) {
  const float t = 1.0f / (1.0f + 0.231641888f * fabsf(x));
  const float high = 0.710706871f + t * (-0.726576014f + t * 0.530702715f);
  const float tail = t * (0.127414796f + t * (-0.142248368f + t * high)) * fast_exp(-0.5f * x * x);
  return x * (x > 0.0f ? 1.0f - tail : tail);
}

INLINE float tanh_gelu(float x) { return x * sigmoid(1.59576912f * (x + 0.044715f * x * x * x)); }

// tanh(log(1 + e)) is n / (n + 2), where n = e (e + 2).
INLINE float mish(float x) {
  const float e = fast_exp(x < 20.0f ? x : 20.0f), n = e * (e + 2.0f);
  return x * (n / (n + 2.0f));
}

// log(1 + e) is 2 atanh(e / (e + 2)), whose series is short for e up to 1.
INLINE float softplus(float x, float threshold) {
  const float e = fast_exp(-fabsf(x)), z = e / (e + 2.0f), s = z * z;
  const float high = 1 / 7.0f + s * (1 / 9.0f + s * (1 / 11.0f + s * (1 / 13.0f)));
  const float series = 1.0f + s * (1 / 3.0f + s * (1 / 5.0f + s * high));
  return (x < 0.0f && x <= threshold ? 0.0f : x) + (x > threshold ? 0.0f : 2.0f) * z * series;
}

// exp(x) - 1 by way of tanh, which does not cancel near zero.
INLINE float elu(float x, float alpha, float input_scale) {
  const float t = fast_tanh(0.5f * input_scale * x);
  return x > 0.0f ? x : alpha * 2.0f * t / (1.0f - t);
}

INLINE float huber(float x, float delta) {
  return fabsf(x) < delta ? 0.5f * x * x : delta * (fabsf(x) - 0.5f * delta);
}

INLINE bool within(int position, int size) { return unsigned(position) < unsigned(size); }

INLINE int nearest(int position, int size) {
  return position < 0 ? 0 : position < size ? position : size - 1;
}

INLINE int pick(int, int last) { return last; }
template <class... Rest>
INLINE int pick(int which, int first, Rest... rest) {
  return which == 0 ? first : pick(which - 1, rest...);
}
