// Members of TensorBase, for a source that uses accessors. The accessors themselves are torch's.
template <typename T, size_t N>
TensorAccessor<T, N> accessor() const& {
  return {accessed<T, N>(), sizes().data(), strides().data()};
}
template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits>
PackedTensorAccessor32<T, N, Traits> packed_accessor32() const& {
  TORCH_CHECK(
      numel() <= INT32_MAX, "numel needs to be smaller than int32_t max; otherwise, ",
      "please use packed_accessor64");
  return {accessed<T, N>(), sizes().data(), strides().data()};
}
template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits>
PackedTensorAccessor64<T, N, Traits> packed_accessor64() const& {
  return {accessed<T, N>(), sizes().data(), strides().data()};
}

template <typename T, size_t N>
void accessor() && = delete;
template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits>
void packed_accessor32() && = delete;
template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits>
void packed_accessor64() && = delete;

private:
template <typename T, size_t N>
T* accessed() const {
  static_assert(N > 0);
  TORCH_CHECK(dim() == N, "TensorAccessor expected ", N, " dims but tensor has ", dim());
  if constexpr (std::is_const_v<T>) {
    return const_data_ptr<T>();
  } else {
    return mutable_data_ptr<T>();
  }
}
