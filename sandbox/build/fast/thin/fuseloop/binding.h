// PYBIND11_MODULE for plain functions. Torch's own converters, compiled once, do the work.
#pragma once

#include <fuseloop/bridge.h>

namespace fuseloop {

template <typename T>
using Plain = std::remove_cv_t<std::remove_reference_t<T>>;

template <typename Result, typename... Parameters>
struct Bound {
  Result (*address)(Parameters...);
  bool handles_torch_errors;

  static bool invoke(Call& call, void (*address)()) {
    auto function = reinterpret_cast<Result (*)(Parameters...)>(address);
    return convert_and_call(call, function, std::index_sequence_for<Parameters...>());
  }

  template <size_t... I>
  static bool convert_and_call(
      Call& call, Result (*function)(Parameters...), std::index_sequence<I...>) {
    [[maybe_unused]] void* values[sizeof...(I) + 1];
    if (!(... && (values[I] = argument<Plain<Parameters>>(call, I)))) {
      return false;
    }
    auto run = [&]() -> Result {
      return function(static_cast<Parameters&&>(*static_cast<Plain<Parameters>*>(values[I]))...);
    };
    if constexpr (std::is_void_v<Result>) {
      run();
    } else {
      give<Plain<Result>>(call, Plain<Result>(run()));
    }
    return true;
  }
};

struct Module {
  PythonModule& python;

  template <typename Result, typename... Parameters>
  Module& def(const char* name, Bound<Result, Parameters...> bound, const char* doc = "") {
    auto address = reinterpret_cast<void (*)()>(bound.address);
    define(
        python, name, doc, {address, bound.invoke, bound.handles_torch_errors},
        {python_type<Plain<Result>>(), python_type<Plain<Parameters>>()...});
    return *this;
  }

  template <typename Result, typename... Parameters>
  Module& def(const char* name, Result (*address)(Parameters...), const char* doc = "") {
    return def(name, Bound<Result, Parameters...>{address, false}, doc);
  }
};

}  // namespace fuseloop

namespace torch {
template <typename Result, typename... Parameters>
fuseloop::Bound<Result, Parameters...> wrap_pybind_function(Result (*address)(Parameters...)) {
  return {address, true};
}
}  // namespace torch

// In two steps, so that TORCH_EXTENSION_NAME is expanded before it is pasted.
#define PYBIND11_MODULE(name, variable) FUSELOOP_MODULE(name, variable)
#define FUSELOOP_MODULE(name, variable)                                      \
  static void fuseloop_fill(::fuseloop::Module&);                            \
  extern "C" __attribute__((visibility("default"))) void* PyInit_##name() {  \
    return ::fuseloop::create_module(#name, [](::fuseloop::PythonModule& python) { \
      ::fuseloop::Module filled{python};                                     \
      fuseloop_fill(filled);                                                 \
    });                                                                      \
  }                                                                          \
  static void fuseloop_fill(::fuseloop::Module& variable)
