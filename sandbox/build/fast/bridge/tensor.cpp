// The real definitions behind thin/fuseloop/tensor.h.
#define AT_PER_OPERATOR_HEADERS
#include <ATen/DeviceGuard.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <torch/csrc/autograd/variable.h>

#include "mirror.h"

using namespace at;

static_assert(sizeof(Tensor) == sizeof(void*) && sizeof(Generator) == sizeof(void*));
static_assert(sizeof(thin::c10::IListRef<Tensor>) == sizeof(ITensorListRef));
static_assert(std::is_trivially_destructible_v<ITensorListRef>);
static_assert(fits_room<AutoDispatchBelowADInplaceOrView>);
static_assert(sizeof(NoTF32Guard) == sizeof(bool));

EXPORTS_WHAT_IT_CALLS void base(TensorBase& t) {
  TensorBase{}, TensorBase{t}, TensorBase{std::move(t)};
  t.defined(), t.dim(), t.ndimension(), t.numel(), t.size(0), t.stride(0), t.storage_offset();
  t.element_size(), t.itemsize(), t.nbytes(), t.sizes(), t.strides();
  t.scalar_type(), t.dtype(), t.device(), t.get_device(), t.layout(), t.options();
  t.is_cpu(), t.is_cuda(), t.is_floating_point(), t.is_contiguous(), t.is_same(t);
  t.requires_grad(), t.suggest_memory_format();
  t.data_ptr(), t.mutable_data_ptr(), t.const_data_ptr();
}

EXPORTS_WHAT_IT_CALLS void tensor(Tensor& t, const Scalar& s, const TensorList& list) {
  t = t, t = Tensor(), Tensor() = s, Tensor() = t, Tensor() = Tensor();
  t.contiguous(), t.cpu(), t.cuda(), t.toType(kFloat), t.to(t.dtype()), t.to(t.device(), t.dtype());
  t.var(0), t.std(0), t.type().is_cuda(), t.type().scalarType();
  -t, t[0L], t[s], t[t];
  t += t, t -= t, t *= t, t /= t, t += s, t -= s, t *= s, t /= s;
#define BINARY(op) (t op t, t op s, s op t)
  BINARY(+), BINARY(-), BINARY(*), BINARY(/), BINARY(<), BINARY(<=), BINARY(>), BINARY(>=);
  device_of(t), ITensorListRef{list}, AutoDispatchBelowADInplaceOrView();
}

namespace fuseloop {

Tensor make_variable(Tensor data, bool requires_grad) {
  return torch::autograd::make_variable(std::move(data), requires_grad);
}

template <typename T>
const T* const_data(const TensorBase& tensor) {
  return tensor.const_data_ptr<T>();
}

#define READS(T, Name) template const T* const_data<T>(const TensorBase&);
AT_FORALL_SCALAR_TYPES_AND3(Bool, Half, BFloat16, READS)

}  // namespace fuseloop
