// The tensor as the kernels index it. It is copied only if it lies otherwise, or is misaligned.
static at::Tensor dense(const at::Tensor& t, at::IntArrayRef sizes, at::IntArrayRef strides) {
  TORCH_CHECK(t.sizes() == sizes, "expected a tensor of shape ", sizes, ", not ", t.sizes());
  bool fits = reinterpret_cast<uintptr_t>(t.data_ptr()) % 16 == 0;
  for (size_t d = 0; d < sizes.size(); ++d) fits &= sizes[d] == 1 || t.stride(d) == strides[d];
  return fits ? t : at::empty_strided(sizes, strides, t.options()).copy_(t);
}
