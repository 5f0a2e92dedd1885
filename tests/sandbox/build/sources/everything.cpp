// Uses all that the thin headers declare, and includes none of what torch brings with it.
using torch::Tensor;

Tensor doubled(Tensor x) {
  TORCH_CHECK(x.dim() == 2, "expected 2D, got ", x.dim(), ": ", x.sizes(), " ", x.dtype());
  x = x.contiguous();
  auto y = torch::empty({x.size(0), x.size(1)}, x.options());
  const float* in = x.const_data_ptr<float>();
  float* out = y.data_ptr<float>();
#pragma omp parallel for
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = 2 * in[i];
  return y;
}

std::vector<int64_t> facts(const Tensor& x) {
  at::IntArrayRef sizes = x.sizes();
  return {
      x.defined(), Tensor().defined(), x.ndimension(), x.stride(-1), x.storage_offset(),
      x.element_size(), int64_t(x.itemsize()), int64_t(x.nbytes()), x.get_device(), x.is_cpu(),
      x.is_cuda(), x.is_floating_point(), x.is_contiguous(), x.is_same(x), x.requires_grad(),
      x._version(), sizes.front(), sizes.back(), sizes.at(1), sizes.slice(1)[0],
      int64_t(sizes.slice(0, 1).vec().size()), sizes == x.strides(), x.layout() == at::kStrided,
      x.dtype() == torch::kFloat32, torch::kHalf != x.dtype(), x.dtype() == x.options().dtype(),
      x.dtype().toScalarType() == x.scalar_type(), int64_t(x.dtype().itemsize()),
      x.device() == torch::kCPU, x.device() != x.options().device(), x.device().index(),
      x.device().is_cuda(), x.device().is_cpu(), x.device().type() == at::kCPU,
      x.type().is_cuda(), x.type().scalarType() == at::kFloat, at::device_of(x).has_value(),
      x.suggest_memory_format() == at::MemoryFormat::Contiguous,
      x.data_ptr() == x.const_data_ptr(), x.mutable_data_ptr() == x.mutable_data_ptr<float>()};
}

bool without_tf32() {
  at::NoTF32Guard guard;
  return at::NoTF32Guard::should_disable_tf32();
}

std::vector<Tensor> made(Tensor like) {
  return {
      torch::zeros({2}), torch::ones(3, torch::kInt32), torch::zeros_like(like, torch::kHalf),
      torch::full({1}, 7, torch::dtype(torch::kLong).device(torch::kCPU)),
      at::ones({1}, at::TensorOptions().device("cpu").dtype(like.dtype()).pinned_memory(false)),
      torch::ones({1}, torch::device(torch::kCPU).requires_grad(true)),
      at::zeros({1}, at::dtype(like.dtype()).layout(at::kStrided)), at::zeros({1}, like.dtype()),
      at::zeros({1}, like.device()), at::zeros_like(like, at::MemoryFormat::Preserve),
      at::empty({1, 2, 3, 4}, like.options().memory_format(at::MemoryFormat::ChannelsLast)).zero_(),
      torch::arange(3U), torch::arange(3UL), torch::arange(3LL), torch::arange(0.5F, 2.0)};
}

std::vector<Tensor> computed(Tensor x) {
  Tensor changed = x.clone();
  changed += x, changed -= 1, changed *= x, changed /= 2, changed[0] = 5, changed[1] = x[0];
  return {
      changed, -x + x * 2 - 1 / x, x > 2, x.sum({0}, true), x.mean(1), x.var(1), x.std(1),
      x.view({-1}).narrow(0, 1, 2), torch::matmul(x, x.t()), at::cat({x, x}, 1),
      x.to(torch::kDouble).to(x.dtype()).cpu().toType(at::kInt), std::get<1>(at::max(x, 1)),
      torch::conv2d(x.view({1, 1, 2, 3}), x.view({1, 1, 2, 3}), {}, 1, 1), at::gelu(x, "tanh"),
      torch::full({}, x.sum().item<float>() + x.max().item().toDouble())};
}

Tensor dispatched(Tensor x) {
  auto y = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "dispatched", ([&] {
    auto in = x.accessor<scalar_t, 1>();
    scalar_t* out = y.data_ptr<scalar_t>();
    at::parallel_for(0, x.numel(), 1, [&](int64_t begin, int64_t end) {
      for (auto i : c10::irange(begin, end)) out[i] = std::exp(in[i]) + sizeof(scalar_t);
    });
  }));
  return y;
}

std::string converted(
    int a, int64_t b, float c, double d, bool e, std::vector<int64_t> f, at::IntArrayRef g,
    c10::optional<Tensor> h, const std::string& i) {
  double sum = a + b + c + d + e + f.size() + g[0] + (h.has_value() ? h->numel() : -1);
  return i + std::to_string(sum);
}

std::tuple<Tensor, Tensor> swapped(Tensor a, Tensor b) { return {b, a}; }

void fails(int how) {
  TORCH_CHECK(how != 0)
  TORCH_CHECK_VALUE(how != 1, "value ", 1.5F, ' ', true, ' ', at::kHalf, ' ', at::Device(at::kCPU));
  if (how == 2) AT_ERROR("error ", how);
  if (how == 3) throw std::invalid_argument("argument");
  if (how == 4) torch::ones({2}).size(5);
  if (how == 5) torch::ones({2}).data_ptr<int>();
}

int threads() { return omp_get_max_threads(); }
