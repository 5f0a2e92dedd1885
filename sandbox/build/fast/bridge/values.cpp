// The real definitions behind thin/fuseloop/values.h and checks.h.
#include <ATen/core/CheckMemoryFormat.h>
#include <c10/core/Scalar.h>
#include <c10/core/SymIntArrayRef.h>
#include <c10/core/TensorOptions.h>
#include <c10/util/OptionalArrayRef.h>

#include <memory>
#include <sstream>

#include "mirror.h"

using namespace c10;

#define ALIKE(Type) static_assert(alike<thin::Type, ::Type>)
ALIKE(caffe2::TypeMeta);
ALIKE(c10::Device);
ALIKE(c10::IntArrayRef);
ALIKE(c10::OptionalArrayRef<int64_t>);
ALIKE(c10::Scalar);
ALIKE(c10::SymInt);
ALIKE(c10::TensorOptions);

#define EQUAL(Enum, Value) \
  static_assert(sizeof(Enum) == 1 && int(thin::c10::Enum::Value) == int(Enum::Value));
EQUAL(ScalarType, Byte) EQUAL(ScalarType, Char) EQUAL(ScalarType, Short) EQUAL(ScalarType, Int)
EQUAL(ScalarType, Long) EQUAL(ScalarType, Half) EQUAL(ScalarType, Float) EQUAL(ScalarType, Double)
EQUAL(ScalarType, Bool) EQUAL(ScalarType, BFloat16)
EQUAL(DeviceType, CPU) EQUAL(DeviceType, CUDA) EQUAL(Layout, Strided)
EQUAL(MemoryFormat, Contiguous) EQUAL(MemoryFormat, Preserve)
EQUAL(MemoryFormat, ChannelsLast) EQUAL(MemoryFormat, ChannelsLast3d)

EXPORTS_WHAT_IT_CALLS void types(Device device, caffe2::TypeMeta meta, ScalarType type) {
  Device{kCPU, -1}, device == device, device != device;
  device.type(), device.index(), device.is_cuda(), device.is_cpu();
  meta.toScalarType(), meta.itemsize(), caffe2::operator==(meta, meta), c10::operator==(type, meta);
  typeMetaToScalarType(meta), optTypeMetaToScalarType(meta), toString(type);
}

EXPORTS_WHAT_IT_CALLS void numbers(IntArrayRef sizes, const SymInt& size, const Scalar& scalar) {
  sizes.front(), sizes.back(), sizes.at(0), sizes.slice(0), sizes.slice(0, 0);
  fromIntArrayRefSlow(sizes), SymInt{0L}, SymInt{size};
  Scalar{}, Scalar{0}, Scalar{0U}, Scalar{0L}, Scalar{0UL}, Scalar{0LL}, Scalar{0.F}, Scalar{0.};
  Scalar{scalar}, scalar.toInt(), scalar.toLong(), scalar.toFloat(), scalar.toDouble();
}

EXPORTS_WHAT_IT_CALLS void options(TensorOptions it, caffe2::TypeMeta meta) {
  TensorOptions{kStrided}, TensorOptions{meta}, TensorOptions{kFloat};
  TensorOptions{MemoryFormat::Preserve};
  it.device(std::optional<Device>()), it.dtype(meta), it.dtype(kFloat), it.layout(kStrided);
  it.requires_grad(true), it.pinned_memory(true), it.memory_format(std::nullopt);
  it.device(), it.dtype(), it.requires_grad();
  it.device_opt(), it.dtype_opt(), it.layout_opt(), it.pinned_memory_opt();
  dtype(meta), dtype(kFloat), device(kCPU);
  impl::check_tensor_options_and_extract_memory_format(it, std::nullopt);
}

namespace fuseloop {

struct Message {
  std::ostringstream text;
};

Message& new_message() { return *new Message; }

template <typename T>
void append(Message& message, const T& value) {
  message.text << c10::str(value);
}

void raise(Failure failure, Place place, Message& message) {
  std::string text = std::unique_ptr<Message>(&message)->text.str();
  SourceLocation location{place.function, place.file, place.line};
  switch (failure) {
    case Failure::Value: throw ValueError(location, text);
    case Failure::Type: throw TypeError(location, text);
    case Failure::Index: throw IndexError(location, text);
    case Failure::NotImplemented: throw NotImplementedError(location, text);
    default: throw Error(location, text);
  }
}

#define PRINTS(T) template void append<T>(Message&, T const&);
PRINTS(const char*) PRINTS(std::string) PRINTS(char) PRINTS(signed char) PRINTS(bool)
PRINTS(int) PRINTS(unsigned) PRINTS(long) PRINTS(unsigned long) PRINTS(long long)
PRINTS(unsigned long long) PRINTS(float) PRINTS(double) PRINTS(IntArrayRef)
PRINTS(ScalarType) PRINTS(caffe2::TypeMeta) PRINTS(Device) PRINTS(DeviceType)

}  // namespace fuseloop
