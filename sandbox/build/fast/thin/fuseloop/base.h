// The standard headers that torch's own bring with them, and that cost little to read.
#pragma once

#include <bits/stl_algobase.h>
#include <math.h>
#include <stdlib.h>

#include <cassert>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>

// Enough to declare functions with. The real header is added where a source names it.
namespace std {
template <typename, typename>
class vector;
}
