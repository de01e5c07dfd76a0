// The CPU build of the kernels that a GPU shares, and the operator that launches a kernel on either device. Because it is
// an operator, a launch shows in traces and on tapes. The CPU build's signature also checks the arguments on a GPU.
#include "kernels.h"
#include "../cpu/pool.h"
#include "cpu_kernels.h"

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <cmath>
#include <functional>
#include <map>
#include <tuple>

namespace host {
#include "../kernels/prelude.cuh"
#include "../kernels/eight.cuh"
#include "../kernels/dual.cuh"
#include "../kernels/boxes.cuh"
#include "../kernels/assign.cu"
#include "../kernels/loss.cu"
#include "../kernels/mask.cu"
#include "../kernels/flow.cu"
#include "../kernels/keypoints.cu"
#include "../kernels/newton_schulz.cu"
#include "../kernels/render.cu"
#include "../kernels/update.cu"
namespace norm_f32 {
typedef float Activation;
#include "../kernels/norm.cu"
} // namespace norm_f32
namespace norm_bf16 {
typedef Bf16 Activation;
#include "../kernels/norm.cu"
} // namespace norm_bf16
} // namespace host

using namespace plumbline;

namespace {

template <class T> constexpr at::ScalarType kind_of = c10::CppTypeToScalarType<T>::value;
template <> constexpr at::ScalarType kind_of<host::Bf16> = at::kBFloat16;
template <> constexpr at::ScalarType kind_of<host::i64> = at::kLong;
template <> constexpr at::ScalarType kind_of<host::u64> = at::kLong;

struct Launch {
  std::string module, name;
  int64_t blocks, threads;
  // Each parameter takes the next entry of the list of its type. An undefined tensor is a null pointer.
  at::TensorList tensors;
  at::IntArrayRef integers;
  at::ArrayRef<double> reals;
  at::Device device;

  template <class T> T take(at::ArrayRef<T> &list) {
    TORCH_CHECK(!list.empty(), name, " has too few arguments");
    T first = list.front();
    list = list.slice(1);
    return first;
  }

  template <class Parameter> Parameter next() {
    if constexpr (std::is_same_v<Parameter, double>) {
      return take(reals);
    } else if constexpr (std::is_same_v<Parameter, host::i64>) {
      return take(integers);
    } else {
      at::Tensor tensor = take(tensors);
      if (!tensor.defined()) return nullptr;
      constexpr auto kind = kind_of<std::remove_cv_t<std::remove_pointer_t<Parameter>>>;
      TORCH_CHECK(tensor.scalar_type() == kind && tensor.device() == device, name, " needs ", kind, " on ", device,
                  ", not ", tensor.scalar_type(), " on ", tensor.device());
      return static_cast<Parameter>(tensor.data_ptr());
    }
  }

  template <class... Parameters> void run(void (*kernel)(host::Place, Parameters...)) {
    // Braces evaluate from left to right.
    std::tuple<Parameters...> values{next<Parameters>()...};
    TORCH_CHECK(tensors.empty() && integers.empty() && reals.empty(), name, " has too many arguments");
    if (blocks == 0) return;
    if (device.is_cuda()) {
      auto on_gpu = [&](Parameters &...value) {
        void *addresses[] = {&value...};
        launch_on_gpu(module, name, device.index(), blocks, threads, addresses);
      };
      return std::apply(on_gpu, values);
    }
    // Blocks may be tiny, so a task is several.
    const int64_t tasks = std::min<int64_t>(blocks, 32 * at::get_num_threads());
    cpu::for_each_index(at::get_num_threads(), tasks, [&](int64_t task) {
      const cpu::Range own = cpu::Range{0, blocks}.part(task, tasks);
      for (auto block = own.first; block < own.end; block++) {
        std::apply([&](Parameters... value) { kernel({block, static_cast<int>(threads)}, value...); }, values);
      }
    });
  }
};

#define ENTRY(module, space, kernel) {{module, #kernel}, [](Launch &launch) { launch.run(&space::kernel); }}
#define NORM_ENTRIES(module)                                                           \
  ENTRY(#module, host::module, norm_sums), ENTRY(#module, host::module, norm_apply),   \
      ENTRY(#module, host::module, norm_grad_sums), ENTRY(#module, host::module, norm_grad_apply)

const std::map<std::pair<std::string, std::string>, void (*)(Launch &)> kKernels = {
    NORM_ENTRIES(norm_f32),
    NORM_ENTRIES(norm_bf16),
    ENTRY("loss", host, assign_pick),
    ENTRY("loss", host, assign_keep),
    ENTRY("loss", host, loss_terms),
    ENTRY("loss", host, mask_gather),
    ENTRY("loss", host, mask_slots),
    ENTRY("loss", host, mask_prototypes),
    ENTRY("loss", host, mask_scatter),
    ENTRY("loss", host, semantic_loss),
    ENTRY("keypoints", host, keypoint_residuals),
    ENTRY("keypoints", host, flow_loss),
    ENTRY("keypoints", host, keypoint_terms),
    ENTRY("render", host, render),
    ENTRY("update", host, update_squares),
    ENTRY("update", host, update_decide),
    ENTRY("update", host, update_direction),
    ENTRY("update", host, newton_squares),
    ENTRY("update", host, newton_begin),
    ENTRY("update", host, newton_product),
    ENTRY("update", host, newton_end),
    ENTRY("update", host, update_weights),
    ENTRY("update", host, update_statistics),
};

void launch(c10::string_view module, c10::string_view name, int64_t blocks, int64_t threads, at::TensorList tensors,
            at::IntArrayRef integers, at::ArrayRef<double> reals) {
  TORCH_CHECK(blocks >= 0 && blocks <= INT32_MAX && threads > 0 && threads <= MOST_THREADS, "cannot launch ", blocks,
              " blocks of ", threads, " threads");
  if (module == "cpu") return run_cpu_kernel(std::string(name), at::get_num_threads(), tensors, integers, reals);
  Launch launch{std::string(module), std::string(name), blocks, threads, tensors, integers, reals, tensors.at(0).device()};
  kKernels.at({launch.module, launch.name})(launch);
}

const c10::TypedOperatorHandle<decltype(launch)> &launch_operator() {
  static const auto handle = [] {
    auto *library = new torch::Library(torch::Library::DEF, "plumbline", std::nullopt, __FILE__, __LINE__);
    library->def("launch(str module, str name, int blocks, int threads, Tensor[] tensors, int[] integers, float[] reals) -> ()",
                 torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd, &launch));
    // Autograd ignores a launch: the caller computes the gradients.
    library->impl("launch", torch::dispatch(c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough()));
    return c10::Dispatcher::singleton().findSchemaOrThrow("plumbline::launch", "").typed<decltype(launch)>();
  }();
  return handle;
}

} // namespace

extern "C" {

Failure plumbline_kernel_launch(const char *module, const char *name, int64_t blocks, int64_t threads,
                                const at::Tensor *const *tensors, size_t tensor_count, const int64_t *integers,
                                size_t integer_count, const double *reals, size_t real_count) {
  return guarded([&] {
    std::vector<at::Tensor> list;
    for (size_t i = 0; i < tensor_count; i++) list.push_back(tensors[i] ? *tensors[i] : at::Tensor());
    launch_operator().call(module, name, blocks, threads, list, {integers, integer_count}, {reals, real_count});
  });
}
}
