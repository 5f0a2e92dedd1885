// Puts the thin declarations beside the real ones, in the namespace `thin`, to compare them.
#pragma once

#include <fuseloop/base.h>
#include <fuseloop/bridge.h>

namespace thin {
#include <fuseloop/values.h>
}

// Then the two are laid out alike, and passed in the same registers or the same memory.
template <typename Thin, typename Real>
constexpr bool alike = sizeof(Thin) == sizeof(Real) && alignof(Thin) == alignof(Real) &&
    std::is_trivially_copy_constructible_v<Thin> == std::is_trivially_copy_constructible_v<Real> &&
    std::is_trivially_destructible_v<Thin> == std::is_trivially_destructible_v<Real>;

template <typename Real>
constexpr bool fits_room = sizeof(Real) <= sizeof(fuseloop::Room);

// Such a function is never run. As it is not optimised, the inline functions that it calls are
// not inlined into it, so the library exports a copy of each for thin code to link to.
#define EXPORTS_WHAT_IT_CALLS [[gnu::optimize("O0"), gnu::used]] static
