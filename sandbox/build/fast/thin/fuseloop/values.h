// The small types that torch's functions take and return.
//
// Each has the name, size and calling convention of the real one, so a function declared here
// links to the real function. bridge/values.cpp checks the sizes, and supplies those functions
// that torch defines only inline. What is left out does not compile or does not link, and the
// stock build takes over: an omission is safe, a wrong declaration is not.
#pragma once

namespace c10 {

struct Half;
struct BFloat16;

enum class ScalarType : int8_t {
  Byte, Char, Short, Int, Long, Half, Float, Double, Bool = 11, BFloat16 = 15
};
constexpr ScalarType kByte = ScalarType::Byte, kChar = ScalarType::Char,
                     kShort = ScalarType::Short, kInt = ScalarType::Int, kLong = ScalarType::Long,
                     kHalf = ScalarType::Half, kFloat = ScalarType::Float,
                     kDouble = ScalarType::Double, kBool = ScalarType::Bool,
                     kBFloat16 = ScalarType::BFloat16;

enum class DeviceType : int8_t { CPU, CUDA };
constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA;

enum class Layout : int8_t { Strided };
constexpr Layout kStrided = Layout::Strided;

enum class MemoryFormat : int8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

using DeviceIndex = int8_t;

struct Device final {
  Device(DeviceType type, DeviceIndex index = -1);
  Device(const std::string& name);
  bool operator==(const Device& other) const noexcept;
  bool operator!=(const Device& other) const noexcept;
  DeviceType type() const noexcept;
  DeviceIndex index() const noexcept;
  bool is_cuda() const noexcept;
  bool is_cpu() const noexcept;

 private:
  int8_t opaque_[2];
};

}  // namespace c10

namespace caffe2 {

class TypeMeta final {
 public:
  c10::ScalarType toScalarType() const;
  size_t itemsize() const noexcept;

 private:
  TypeMeta();
  uint16_t opaque_;
};

bool operator==(const TypeMeta& a, const TypeMeta& b) noexcept;
inline bool operator!=(const TypeMeta& a, const TypeMeta& b) noexcept { return !(a == b); }

}  // namespace caffe2

namespace c10 {

bool operator==(ScalarType type, caffe2::TypeMeta meta);
inline bool operator==(caffe2::TypeMeta meta, ScalarType type) { return operator==(type, meta); }
inline bool operator!=(ScalarType type, caffe2::TypeMeta meta) { return !operator==(type, meta); }
inline bool operator!=(caffe2::TypeMeta meta, ScalarType type) { return !operator==(type, meta); }
ScalarType typeMetaToScalarType(caffe2::TypeMeta meta);
std::optional<ScalarType> optTypeMetaToScalarType(std::optional<caffe2::TypeMeta> meta);
const char* toString(ScalarType type);

template <typename T>
class ArrayRef {
 public:
  using value_type = T;
  using iterator = const T*;
  using const_iterator = const T*;

  constexpr ArrayRef() {}
  constexpr ArrayRef(const T& one) : data_(&one), size_(1) {}
  constexpr ArrayRef(const T* data, size_t size) : data_(data), size_(size) {}
  constexpr ArrayRef(const T* begin, const T* end) : data_(begin), size_(end - begin) {}
  template <size_t N>
  constexpr ArrayRef(const T (&array)[N]) : data_(array), size_(N) {}
  constexpr ArrayRef(const std::initializer_list<T>& list)
      : data_(list.size() ? list.begin() : nullptr), size_(list.size()) {}
  template <
      typename Container,
      typename Data = decltype(std::declval<Container>().data()),
      typename = std::enable_if_t<std::is_same_v<Data, T*> || std::is_same_v<Data, const T*>>>
  ArrayRef(const Container& container) : data_(container.data()), size_(container.size()) {}

  // Either would be left pointing at a temporary.
  template <typename U>
  std::enable_if_t<std::is_same_v<U, T>, ArrayRef>& operator=(U&&) = delete;
  template <typename U>
  std::enable_if_t<std::is_same_v<U, T>, ArrayRef>& operator=(std::initializer_list<U>) = delete;

  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }
  constexpr const T* data() const { return data_; }
  constexpr size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr const T& operator[](size_t index) const { return data_[index]; }
  const T& front() const;
  const T& back() const;
  const T& at(size_t index) const;
  ArrayRef slice(size_t start) const;
  ArrayRef slice(size_t start, size_t count) const;
  std::vector<T, std::allocator<T>> vec() const { return {begin(), end()}; }
  bool equals(ArrayRef other) const {
    return size_ == other.size_ && std::equal(begin(), end(), other.begin());
  }
  friend bool operator==(ArrayRef a, ArrayRef b) { return a.equals(b); }
  friend bool operator!=(ArrayRef a, ArrayRef b) { return !a.equals(b); }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

template <typename T>
class OptionalArrayRef final {
 public:
  constexpr OptionalArrayRef() noexcept = default;
  constexpr OptionalArrayRef(std::nullopt_t) noexcept {}
  constexpr OptionalArrayRef(const std::optional<ArrayRef<T>>& other) noexcept : value_(other) {}
  constexpr OptionalArrayRef(const T& one) noexcept : value_(one) {}
  constexpr OptionalArrayRef(const std::initializer_list<T>& list) : value_(ArrayRef<T>(list)) {}
  template <
      typename U = ArrayRef<T>,
      typename = std::enable_if_t<
          !std::is_same_v<std::decay_t<U>, OptionalArrayRef> &&
          std::is_convertible_v<U&&, ArrayRef<T>> && !std::is_convertible_v<U&&, T>>>
  constexpr OptionalArrayRef(U&& value) : value_(std::forward<U>(value)) {}

  constexpr bool has_value() const noexcept { return value_.has_value(); }
  constexpr const ArrayRef<T>& operator*() const& { return *value_; }

 private:
  std::optional<ArrayRef<T>> value_;
};

class SymInt {
 public:
  SymInt(int64_t value);
  SymInt(const SymInt& other);
  ~SymInt();
  SymInt& operator=(const SymInt&) = delete;

 private:
  int64_t opaque_;
};

using IntArrayRef = ArrayRef<int64_t>;
using SymIntArrayRef = ArrayRef<SymInt>;
SymIntArrayRef fromIntArrayRefSlow(IntArrayRef sizes);

class Scalar {
 public:
  Scalar();
  Scalar(int value);
  Scalar(unsigned value);
  Scalar(long value);
  Scalar(unsigned long value);
  Scalar(long long value);
  Scalar(float value);
  Scalar(double value);
  // Or a bool would be taken for an int.
  template <typename T, std::enable_if_t<std::is_same_v<T, bool>, bool>* = nullptr>
  Scalar(T) = delete;
  Scalar(const Scalar& other);
  ~Scalar();
  Scalar& operator=(const Scalar&) = delete;

  int toInt() const;
  int64_t toLong() const;
  float toFloat() const;
  double toDouble() const;

 private:
  alignas(16) int64_t opaque_[4];
};

struct TensorOptions {
  TensorOptions() : TensorOptions(blank()) {}
  TensorOptions(Layout layout);
  TensorOptions(caffe2::TypeMeta dtype);
  TensorOptions(ScalarType dtype);
  TensorOptions(MemoryFormat format);
  template <typename... A, typename = std::enable_if_t<std::is_constructible_v<Device, A&&...>>>
  TensorOptions(A&&... where) : TensorOptions(blank().device(std::forward<A>(where)...)) {}

  TensorOptions device(std::optional<Device> device) const noexcept;
  template <typename... A>
  TensorOptions device(A&&... where) const noexcept {
    return device(std::optional<Device>(std::in_place, std::forward<A>(where)...));
  }
  TensorOptions dtype(std::optional<caffe2::TypeMeta> dtype) const noexcept;
  TensorOptions dtype(std::optional<ScalarType> dtype) const noexcept;
  TensorOptions layout(std::optional<Layout> layout) const noexcept;
  TensorOptions requires_grad(std::optional<bool> requires_grad) const noexcept;
  TensorOptions pinned_memory(std::optional<bool> pinned) const noexcept;
  TensorOptions memory_format(std::optional<MemoryFormat> format) const noexcept;

  Device device() const noexcept;
  caffe2::TypeMeta dtype() const noexcept;
  bool requires_grad() const noexcept;
  std::optional<Device> device_opt() const noexcept;
  std::optional<caffe2::TypeMeta> dtype_opt() const noexcept;
  std::optional<Layout> layout_opt() const noexcept;
  std::optional<bool> pinned_memory_opt() const noexcept;

 private:
  // Some versions default the real constructor, which then has no symbol.
  static TensorOptions blank() { return TensorOptions(kStrided).layout(std::nullopt); }
  uint16_t opaque_[4];
};

TensorOptions dtype(caffe2::TypeMeta dtype);
TensorOptions dtype(ScalarType dtype);
TensorOptions device(Device device);

namespace impl {
std::optional<MemoryFormat> check_tensor_options_and_extract_memory_format(
    const TensorOptions& options, std::optional<MemoryFormat> format);
}

template <typename T>
class IListRef {
 public:
  IListRef(const ArrayRef<T>& items);
  IListRef(const std::initializer_list<T>& items) : IListRef(ArrayRef<T>(items)) {}
  template <typename A>
  IListRef(const std::vector<T, A>& items) : IListRef(ArrayRef<T>(items)) {}

 private:
  void* opaque_[3];
};

}  // namespace c10
