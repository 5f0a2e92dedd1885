// TORCH_CHECK and its kin. They throw torch's own exceptions, with torch's own messages.
#pragma once

#include <fuseloop/bridge.h>

namespace fuseloop {

template <typename T>
void add(Message& message, const T& value) {
  if constexpr (std::is_convertible_v<const T&, const char*>) {
    append<const char*>(message, value);
  } else if constexpr (std::is_enum_v<T> && std::is_convertible_v<T, long>) {
    append<long>(message, value);
  } else {
    append<T>(message, value);
  }
}

template <typename... Parts>
[[noreturn]] void fail(Failure failure, Place place, const char* otherwise, const Parts&... parts) {
  Message& message = new_message();
  if constexpr (sizeof...(Parts) == 0) {
    add(message, otherwise);
  }
  (add(message, parts), ...);
  raise(failure, place, message);
}

}  // namespace fuseloop

#define FUSELOOP_PLACE (::fuseloop::Place{__func__, __FILE__, __LINE__})

// A bare `if`, as torch's is: that decides where a semicolon may be left out.
#define FUSELOOP_CHECK(failure, condition, otherwise, ...)                                    \
  if (__builtin_expect(static_cast<bool>(!(condition)), 0)) {                                 \
    ::fuseloop::fail(::fuseloop::Failure::failure, FUSELOOP_PLACE, otherwise, ##__VA_ARGS__); \
  }
#define FUSELOOP_EXPECTED(condition)                                                \
  "Expected " #condition " to be true, but got false.  (Could this error message " \
  "be improved?  If so, please report an enhancement request to PyTorch.)"

#define TORCH_CHECK(c, ...) FUSELOOP_CHECK(Runtime, c, FUSELOOP_EXPECTED(c), ##__VA_ARGS__)
#define TORCH_CHECK_VALUE(c, ...) FUSELOOP_CHECK(Value, c, FUSELOOP_EXPECTED(c), ##__VA_ARGS__)
#define TORCH_CHECK_TYPE(c, ...) FUSELOOP_CHECK(Type, c, FUSELOOP_EXPECTED(c), ##__VA_ARGS__)
#define TORCH_CHECK_INDEX(c, ...) FUSELOOP_CHECK(Index, c, FUSELOOP_EXPECTED(c), ##__VA_ARGS__)

#define TORCH_INTERNAL_ASSERT(c, ...)                                                    \
  FUSELOOP_CHECK(                                                                        \
      Runtime, c, "", #c " INTERNAL ASSERT FAILED at \"" __FILE__ "\":", __LINE__,       \
      ", please report a bug to PyTorch. ", ##__VA_ARGS__)
#ifdef NDEBUG
#define TORCH_INTERNAL_ASSERT_DEBUG_ONLY(...) while (false) TORCH_INTERNAL_ASSERT(__VA_ARGS__)
#else
#define TORCH_INTERNAL_ASSERT_DEBUG_ONLY(...) TORCH_INTERNAL_ASSERT(__VA_ARGS__)
#endif

#define AT_ASSERT(...) do { TORCH_INTERNAL_ASSERT(__VA_ARGS__); } while (false)
#define AT_ASSERTM(c, ...) do { TORCH_INTERNAL_ASSERT(c, __VA_ARGS__); } while (false)
#define AT_ERROR(...) do { TORCH_CHECK(false, __VA_ARGS__); } while (false)
