// The AT_DISPATCH macros for real numbers.
#pragma once

namespace fuseloop {

template <at::ScalarType>
struct Element;
template <> struct Element<at::kByte> { using type = uint8_t; };
template <> struct Element<at::kChar> { using type = int8_t; };
template <> struct Element<at::kShort> { using type = int16_t; };
template <> struct Element<at::kInt> { using type = int; };
template <> struct Element<at::kLong> { using type = int64_t; };
template <> struct Element<at::kHalf> { using type = at::Half; };
template <> struct Element<at::kFloat> { using type = float; };
template <> struct Element<at::kDouble> { using type = double; };
template <> struct Element<at::kBool> { using type = bool; };
template <> struct Element<at::kBFloat16> { using type = at::BFloat16; };

}  // namespace fuseloop

#define FUSELOOP_SWITCH(TYPE, NAME, ...)                                              \
  [&] {                                                                               \
    constexpr const char* at_dispatch_name = NAME;                                    \
    const at::ScalarType _st = TYPE;                                                  \
    switch (_st) {                                                                    \
      __VA_ARGS__                                                                     \
      default:                                                                        \
        ::fuseloop::fail(                                                             \
            ::fuseloop::Failure::NotImplemented, FUSELOOP_PLACE, "", '"',             \
            at_dispatch_name, "\" not implemented for '", ::c10::toString(_st), "'"); \
    }                                                                                 \
  }()

#define FUSELOOP_CASE(TYPE, ...)                                                \
  case TYPE: {                                                                  \
    using scalar_t [[maybe_unused]] = typename ::fuseloop::Element<TYPE>::type; \
    return __VA_ARGS__();                                                       \
  }
#define FUSELOOP_FLOATS(...) \
  FUSELOOP_CASE(at::kDouble, __VA_ARGS__) FUSELOOP_CASE(at::kFloat, __VA_ARGS__)
#define FUSELOOP_INTEGERS(...)                                                \
  FUSELOOP_CASE(at::kByte, __VA_ARGS__) FUSELOOP_CASE(at::kChar, __VA_ARGS__) \
  FUSELOOP_CASE(at::kInt, __VA_ARGS__) FUSELOOP_CASE(at::kLong, __VA_ARGS__)  \
  FUSELOOP_CASE(at::kShort, __VA_ARGS__)

#define AT_DISPATCH_FLOATING_TYPES(TYPE, NAME, ...) \
  FUSELOOP_SWITCH(TYPE, NAME, FUSELOOP_FLOATS(__VA_ARGS__))
#define AT_DISPATCH_FLOATING_TYPES_AND(A, TYPE, NAME, ...) \
  FUSELOOP_SWITCH(TYPE, NAME, FUSELOOP_FLOATS(__VA_ARGS__) FUSELOOP_CASE(A, __VA_ARGS__))
#define AT_DISPATCH_FLOATING_TYPES_AND2(A, B, TYPE, NAME, ...) \
  FUSELOOP_SWITCH(                                             \
      TYPE, NAME,                                              \
      FUSELOOP_FLOATS(__VA_ARGS__) FUSELOOP_CASE(A, __VA_ARGS__) FUSELOOP_CASE(B, __VA_ARGS__))
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(TYPE, NAME, ...) \
  AT_DISPATCH_FLOATING_TYPES_AND(at::kHalf, TYPE, NAME, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES(TYPE, NAME, ...) \
  FUSELOOP_SWITCH(TYPE, NAME, FUSELOOP_INTEGERS(__VA_ARGS__))
#define AT_DISPATCH_ALL_TYPES(TYPE, NAME, ...) \
  FUSELOOP_SWITCH(TYPE, NAME, FUSELOOP_INTEGERS(__VA_ARGS__) FUSELOOP_FLOATS(__VA_ARGS__))
