// The real pybind11 and torch converters behind thin/fuseloop/binding.h.
#include <fuseloop/bridge.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

namespace fuseloop {

struct PythonModule {
  py::module_ module;
};

struct Call {
  const py::args& arguments;
  // A converter owns the value that it made.
  std::vector<std::shared_ptr<void>> converters;
  py::object result = py::none();
};

template <typename T>
T* argument(Call& call, int index) {
  auto converter = std::make_shared<py::detail::make_caster<T>>();
  call.converters.emplace_back(converter);
  bool converted = converter->load(PyTuple_GET_ITEM(call.arguments.ptr(), index), true);
  return converted ? &static_cast<T&>(*converter) : nullptr;
}

template <typename T>
void give(Call& call, T&& result) {
  py::handle value =
      py::detail::make_caster<T>::cast(std::move(result), py::return_value_policy::move, {});
  if (!value) {
    throw py::error_already_set();
  }
  call.result = py::reinterpret_steal<py::object>(value);
}

template <typename T>
const char* python_type() {
  static constexpr auto name = py::detail::make_caster<T>::name;
  return name.text;
}

template <>
const char* python_type<void>() {
  return "None";
}

namespace {

// pybind11 writes "@as a parameter@as a result@", and "@^", "@$" and "@!" to nest those.
std::string spelled(std::string_view text, bool as_result) {
  std::string name;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '@') {
      name += text[at];
    } else if (text.find_first_of("^$!", at) == at + 1) {
      ++at;
    } else {
      size_t middle = text.find('@', at + 1), end = text.find('@', middle + 1);
      name += as_result ? text.substr(middle + 1, end - middle - 1)
                        : text.substr(at + 1, middle - at - 1);
      at = std::min(end, text.size());
    }
  }
  return name;
}

std::string signature(std::initializer_list<const char*> types) {
  std::string text = "(";
  for (size_t i = 1; i < types.size(); ++i) {
    text += (i > 1 ? ", arg" : "arg") + std::to_string(i - 1) + ": ";
    text += spelled(types.begin()[i], false);
  }
  return text + ") -> " + spelled(*types.begin(), true);
}

std::string shown(const py::args& arguments, const py::kwargs& keywords) {
  std::string text;
  for (py::handle value : arguments) {
    text += (text.empty() ? "" : ", ") + std::string(py::repr(value));
  }
  const char* separator = text.empty() ? "kwargs: " : "; kwargs: ";
  for (auto [name, value] : keywords) {
    text += separator + std::string(py::str(name)) + "=" + std::string(py::repr(value));
    separator = ", ";
  }
  return text;
}

bool run(const Function& function, Call& call) { return function.invoke(call, function.address); }

}  // namespace

void define(
    PythonModule& python, const char* name, const char* doc, Function function,
    std::initializer_list<const char*> types) {
  size_t count = types.size() - 1;
  std::string refusal = std::string(name) +
      "(): incompatible function arguments. The following argument types are supported:\n    1. " +
      signature(types) + "\n\nInvoked with: ";
  auto call_it = [=](const py::args& arguments, const py::kwargs& keywords) {
    Call call{arguments};
    call.converters.reserve(count);
    auto run_it = function.handles_torch_errors
        ? +[](const Function& f, Call& c) { return torch::wrap_pybind_function(run)(f, c); }
        : run;
    if (arguments.size() != count || !keywords.empty() || !run_it(function, call)) {
      throw py::type_error(refusal + shown(arguments, keywords));
    }
    return call.result;
  };
  python.module.attr(name) =
      py::cpp_function(call_it, py::name(name), py::scope(python.module), doc);
}

void* create_module(const char* name, void (*fill)(PythonModule&)) {
  try {
    py::detail::get_internals();
    PythonModule python{py::module_::create_extension_module(name, nullptr, new PyModuleDef())};
    fill(python);
    return python.module.release().ptr();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_ImportError, error.what());
    return nullptr;
  }
}

#define RETURNS(...)                                     \
  template void give<__VA_ARGS__>(Call&, __VA_ARGS__&&); \
  template const char* python_type<__VA_ARGS__>();
#define CONVERTS(...)  \
  RETURNS(__VA_ARGS__) \
  template __VA_ARGS__* argument<__VA_ARGS__>(Call&, int);

using at::Tensor;
CONVERTS(Tensor) CONVERTS(std::optional<Tensor>) CONVERTS(std::vector<Tensor>)
CONVERTS(bool) CONVERTS(float) CONVERTS(double) CONVERTS(std::optional<double>)
CONVERTS(int) CONVERTS(long) CONVERTS(long long) CONVERTS(unsigned) CONVERTS(unsigned long)
CONVERTS(unsigned long long) CONVERTS(std::optional<int>) CONVERTS(std::optional<long>)
CONVERTS(std::string) CONVERTS(at::IntArrayRef)
CONVERTS(std::vector<int>) CONVERTS(std::vector<long>)
CONVERTS(std::vector<float>) CONVERTS(std::vector<double>)
RETURNS(std::tuple<Tensor, Tensor>) RETURNS(std::tuple<Tensor, Tensor, Tensor>)

}  // namespace fuseloop
