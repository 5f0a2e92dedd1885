// ATen/Parallel.h brings this with it.
#pragma once

#ifdef _OPENMP
#include <omp.h>
#endif
