// What an extension needs of the host compiler: C++20 and OpenMP.
#include <omp.h>

#include <concepts>

template <std::integral Count>
Count threads() {
  return omp_get_max_threads();
}

int probe() { return threads<int>(); }
