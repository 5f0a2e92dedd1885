// `Tensor`, as declarations. See values.h for the rules.
#pragma once

#include <fuseloop/base.h>
#include <fuseloop/values.h>

namespace c10 {
using std::make_optional;
using std::nullopt;
using std::nullopt_t;
using std::optional;
namespace cuda {}
}  // namespace c10

namespace at {
using namespace c10;
namespace cuda {
using namespace c10::cuda;
}
}  // namespace at

#include <fuseloop/checks.h>
#ifdef FUSELOOP_ACCESSORS
#include <ATen/core/TensorAccessor.h>
#endif

namespace at {

class Tensor;
using TensorList = ArrayRef<Tensor>;
using ITensorListRef = IListRef<Tensor>;
using OptionalIntArrayRef = OptionalArrayRef<int64_t>;
using OptionalSymIntArrayRef = OptionalArrayRef<SymInt>;

// These two cannot be made. They let every overload of an operator be declared.
struct Dimname {
 private:
  Dimname();
};
using DimnameList = ArrayRef<Dimname>;

struct Generator {
  Generator(const Generator&);
  ~Generator() {}

 private:
  void* opaque_;
};

class DeprecatedTypeProperties {
 public:
  bool is_cuda() const;
  ScalarType scalarType() const;

 private:
  DeprecatedTypeProperties(const DeprecatedTypeProperties&);
};

// The functions in libtorch that this source's operators call.
#include <entry_points.inc>

class TensorBase {
 public:
  TensorBase();
  TensorBase(const TensorBase& other);
  TensorBase(TensorBase&& other) noexcept;
  ~TensorBase() noexcept;
  TensorBase& operator=(const TensorBase&) = delete;

  bool defined() const;
  int64_t dim() const;
  int64_t ndimension() const;
  int64_t numel() const;
  int64_t size(int64_t dim) const;
  int64_t stride(int64_t dim) const;
  int64_t storage_offset() const;
  int64_t element_size() const;
  size_t itemsize() const;
  size_t nbytes() const;
  IntArrayRef sizes() const;
  IntArrayRef strides() const;
  ScalarType scalar_type() const;
  caffe2::TypeMeta dtype() const;
  Device device() const;
  DeviceIndex get_device() const;
  Layout layout() const;
  TensorOptions options() const;
  bool is_cpu() const;
  bool is_cuda() const;
  bool is_floating_point() const;
  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  bool is_same(const TensorBase& other) const noexcept;
  bool requires_grad() const;
  int64_t _version() const;
  MemoryFormat suggest_memory_format(bool exact_match = false) const;

  void* data_ptr() const;
  void* mutable_data_ptr() const;
  const void* const_data_ptr() const;
  template <typename T>
  T* data_ptr() const;
  template <typename T>
  T* mutable_data_ptr() const;
  // Its real symbol differs between versions.
  template <typename T>
  const T* const_data_ptr() const {
    return fuseloop::const_data<std::remove_const_t<T>>(*this);
  }

#ifdef FUSELOOP_ACCESSORS
#include <fuseloop/accessors.inc>
#endif

 private:
  void* opaque_;
};

class Tensor : public TensorBase {
 public:
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  Tensor& operator=(const Tensor& other) & noexcept;
  Tensor& operator=(Tensor&& other) & noexcept;
  Tensor& operator=(const Scalar& value) &&;
  Tensor& operator=(const Tensor& other) &&;
  Tensor& operator=(Tensor&& other) &&;

  Tensor contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  Tensor cpu() const;
  Tensor cuda() const;
  Tensor toType(ScalarType type) const;
  Tensor to(caffe2::TypeMeta dtype, bool non_blocking = false, bool copy = false) const;
  Tensor to(Device, caffe2::TypeMeta, bool non_blocking = false, bool copy = false) const;
  Tensor var(int dim) const;
  Tensor std(int dim) const;
  DeprecatedTypeProperties& type() const;
  template <typename T>
  T item() const;
  using TensorBase::size;
  using TensorBase::stride;

  Tensor operator-() const;
  Tensor operator[](int64_t index) const;
  Tensor operator[](const Scalar& index) const;
  Tensor operator[](const Tensor& index) const;
#define FUSELOOP_IN_PLACE(op)               \
  Tensor& operator op(const Tensor& other); \
  Tensor& operator op(const Scalar& other);
  FUSELOOP_IN_PLACE(+=) FUSELOOP_IN_PLACE(-=) FUSELOOP_IN_PLACE(*=) FUSELOOP_IN_PLACE(/=)

  // The methods that this source names, copied from the installed torch's own header.
#include <methods.inc>
};

#define FUSELOOP_BINARY(op)                             \
  Tensor operator op(const Tensor& a, const Tensor& b); \
  Tensor operator op(const Tensor& a, const Scalar& b); \
  Tensor operator op(const Scalar& a, const Tensor& b);
FUSELOOP_BINARY(+) FUSELOOP_BINARY(-) FUSELOOP_BINARY(*) FUSELOOP_BINARY(/)
FUSELOOP_BINARY(<) FUSELOOP_BINARY(<=) FUSELOOP_BINARY(>) FUSELOOP_BINARY(>=)

std::optional<Device> device_of(const Tensor& tensor);

struct AutoDispatchBelowADInplaceOrView {
  AutoDispatchBelowADInplaceOrView();
  ~AutoDispatchBelowADInplaceOrView();

 private:
  fuseloop::Room room_;
};

struct NoTF32Guard {
  NoTF32Guard();
  NoTF32Guard(const NoTF32Guard&) = delete;
  NoTF32Guard& operator=(const NoTF32Guard&) = delete;
  ~NoTF32Guard();
  static bool should_disable_tf32();

 private:
  bool changed_;
};

}  // namespace at

namespace torch {
using namespace at;
using Dtype = at::ScalarType;
constexpr auto kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong,
               kFloat16 = kHalf, kFloat32 = kFloat, kFloat64 = kDouble;
constexpr auto kU8 = kByte, kI8 = kChar, kI16 = kShort, kI32 = kInt, kI64 = kLong, kF16 = kHalf,
               kF32 = kFloat, kF64 = kDouble;
}  // namespace torch
