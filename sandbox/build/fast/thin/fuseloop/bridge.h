// What the bridge libraries offer besides torch's own functions. Both sides include this file.
// The templates are defined only in a bridge, for a list of types: any other does not link.
#pragma once

#include <cstdint>
#include <initializer_list>

struct cublasContext;

namespace at {
class Tensor;
class TensorBase;
}  // namespace at

namespace fuseloop {

// Stands for the members of a class that is only ever handled by address.
struct alignas(16) Room {
  char bytes[128];
};

template <typename T>
const T* const_data(const at::TensorBase& tensor);
at::Tensor make_variable(at::Tensor data, bool requires_grad);

enum class Failure { Runtime, Value, Type, Index, NotImplemented };
struct Place {
  const char* function;
  const char* file;
  uint32_t line;
};
struct Message;
Message& new_message();
template <typename T>
void append(Message& message, const T& value);
[[noreturn]] void raise(Failure failure, Place place, Message& message);

void check_cuda(int32_t error, Place place);
cublasContext* blas_handle();

struct Call;
struct PythonModule;
struct Function {
  void (*address)();
  // Converts the arguments and calls `address`. False if one does not convert.
  bool (*invoke)(Call& call, void (*address)());
  bool handles_torch_errors;
};
// Null if the argument does not convert.
template <typename T>
T* argument(Call& call, int index);
template <typename T>
void give(Call& call, T&& result);
template <typename T>
const char* python_type();
// `types` has the result's first, and then each parameter's.
void define(
    PythonModule& module, const char* name, const char* doc, Function function,
    std::initializer_list<const char*> types);
void* create_module(const char* name, void (*fill)(PythonModule&));

}  // namespace fuseloop
