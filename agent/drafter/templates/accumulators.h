template <class Total>
struct Sum {
  using Result = float;
  Total total = 0;
  INLINE void add(float x) { total += x; }
  INLINE void add(Sum other) { total += other.total; }
  INLINE Result result(Total scale = 1) const { return total * scale; }
};

struct Max {
  using Result = float;
  float best = -INFINITY;
  INLINE void add(float x) { best = larger(x, best); }
  INLINE void add(Max other) { add(other.best); }
  INLINE Result result() const { return best; }
};

struct Min {
  using Result = float;
  float best = INFINITY;
  INLINE void add(float x) { best = smaller(x, best); }
  INLINE void add(Min other) { add(other.best); }
  INLINE Result result() const { return best; }
};

// In double precision, where the mean's square can be subtracted without losing the variance.
struct Moments {
  struct Result { float mean, rstd, variance; };
  double total = 0, squares = 0;
  INLINE void add(float x) { total += x, squares += double(x) * x; }
  INLINE void add(Moments other) { total += other.total, squares += other.squares; }
  INLINE Result result(double count, float eps, double correction) const {
    const double mean = total * (1 / count);
    const float spread = larger(squares * (1 / count) - mean * mean, 0.0f);
    return {float(mean), 1.0f / sqrtf(spread + eps), spread * float(count / (count - correction))};
  }
};

// The sum of exp(x - top), rescaled whenever a larger top turns up, so that nothing overflows.
struct Softmax {
  struct Result { float top, scale, log_total, logsumexp; };
  float top = -FLT_MAX, total = 0;
  INLINE void add(float x) { add(Softmax{x, 1.0f}); }
  INLINE void add(Softmax other) {
    const bool rises = other.top > top;
    const float ratio = fast_exp(-fabsf(other.top - top));
    total = (rises ? total : other.total) * ratio + (rises ? other.total : total);
    top = rises ? other.top : top;
  }
  INLINE Result result() const { return {top, 1.0f / total, logf(total), top + logf(total)}; }
};

// By halves, so that the additions of one round do not wait for each other.
template <int LANES, class Accumulator>
INLINE Accumulator merge(Accumulator* lanes) {
  if constexpr (LANES == 1) {
    return lanes[0];
  } else {
    VECTORISE
    for (int v = 0; v < LANES / 2; ++v) lanes[v].add(lanes[LANES - LANES / 2 + v]);
    return merge<LANES - LANES / 2>(lanes);
  }
}
