// The operator's schema and CPU form, and the functions that Rust calls.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

static at::Tensor twice_cpu(const at::Tensor &input) { return input.mul(2); }

TORCH_LIBRARY(example, library) { library.def("twice(Tensor input) -> Tensor"); }
TORCH_LIBRARY_IMPL(example, CPU, library) { library.impl("twice", &twice_cpu); }

static c10::OperatorHandle twice_operator() { return c10::Dispatcher::singleton().findSchemaOrThrow("example::twice", ""); }

// A tch::Tensor is a pointer to an at::Tensor, which it owns.
extern "C" at::Tensor *twice(const at::Tensor *input) noexcept {
    return new at::Tensor(twice_operator().typed<at::Tensor(const at::Tensor &)>().call(*input));
}

extern "C" bool twice_has_cuda_form() noexcept { return twice_operator().hasKernelForDispatchKey(c10::DispatchKey::CUDA); }
