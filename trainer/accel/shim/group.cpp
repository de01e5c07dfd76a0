// Several processes, on libtorch's c10d: a key-value store to meet at, and collectives by Gloo or NCCL.
#include "gloo_names.h"
#include "shim.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <torch/library.h>
#ifdef USE_C10D_NCCL
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#endif

#include <cstdlib>
#include <unistd.h>

using namespace plumbline;
using std::chrono::milliseconds;

namespace {

using Store = c10::intrusive_ptr<c10d::Store>;

// NCCL returns no work for a collective on the current stream.
void finish(const c10::intrusive_ptr<c10d::Work> &work) {
  if (work) work->wait();
}

void sum(int64_t group, const at::Tensor &tensor) {
  std::vector<at::Tensor> tensors{tensor};
  c10d::AllreduceOptions options;
  // On the current stream, so that a capture holds it as it holds any kernel.
  options.asyncOp = false;
  finish(reinterpret_cast<c10d::Backend *>(group)->allreduce(tensors, options));
}

// As an operator, a sum shows in traces and on tapes.
const c10::TypedOperatorHandle<decltype(sum)> &sum_operator() {
  static const auto handle = [] {
    auto *library = new torch::Library(torch::Library::DEF, "plumbline_group", std::nullopt, __FILE__, __LINE__);
    library->def("sum(int group, Tensor tensor) -> ()", torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd, &sum));
    library->impl("sum", torch::dispatch(c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough()));
    return c10::Dispatcher::singleton().findSchemaOrThrow("plumbline_group::sum", "").typed<decltype(sum)>();
  }();
  return handle;
}

} // namespace

extern "C" {

Failure plumbline_store_open(const char *host, uint16_t port, int listener, int64_t timeout_ms, const char *prefix,
                             Store **store) {
  return guarded([&] {
    // c10d logs a C++ stack for each failure that it also throws.
    if (!std::getenv("TORCH_CPP_LOG_LEVEL")) FLAGS_caffe2_log_level = c10::GLOG_FATAL;
    c10d::TCPStoreOptions options;
    options.port = port;
    options.isServer = listener >= 0;
    if (options.isServer) options.masterListenFd = listener;
    options.waitWorkers = false;
    options.timeout = milliseconds(timeout_ms);
    *store = new Store(c10::make_intrusive<c10d::PrefixStore>(prefix, c10::make_intrusive<c10d::TCPStore>(host, options)));
  });
}

Failure plumbline_store_set(Store *store, const char *key, const char *text) {
  return guarded([&] { (*store)->set(key, std::string(text)); });
}

Failure plumbline_store_get(Store *store, const char *key, const char **text) {
  return guarded([&] { *text = (*store)->check({key}) ? lend((*store)->get_to_str(key)) : nullptr; });
}

Failure plumbline_store_add(Store *store, const char *key, int64_t amount, int64_t *total) {
  return guarded([&] { *total = (*store)->add(key, amount); });
}

Failure plumbline_group_gloo(Store *store, int rank, int size, const char *address, int64_t connect_ms, int64_t timeout_ms,
                             c10d::Backend **group) {
  return guarded([&] {
    using Gloo = c10d::ProcessGroupGloo;
    // By default Gloo listens where the host's name resolves to, which is often the loopback.
    bool named = std::getenv("GLOO_SOCKET_IFNAME");
    auto options = named ? Gloo::Options::create_default(milliseconds(connect_ms)) : Gloo::Options::create(milliseconds(connect_ms));
    if (!named) options->devices.push_back(Gloo::createDeviceForHostname(address));
    *group = c10::make_intrusive<Gloo>(c10::make_intrusive<c10d::PrefixStore>("gloo", *store), rank, size, options).release();
    (*group)->setTimeout(milliseconds(timeout_ms));
  });
}

Failure plumbline_group_nccl(Store *store, int rank, int size, int device, int64_t timeout_ms, c10d::Backend **group) {
  return guarded([&] {
#ifdef USE_C10D_NCCL
    using Nccl = c10d::ProcessGroupNCCL;
    auto options = Nccl::Options::create();
    options->timeout = milliseconds(timeout_ms);
    *group = c10::make_intrusive<Nccl>(c10::make_intrusive<c10d::PrefixStore>("nccl", *store), rank, size, options).release();
    (*group)->eagerConnectSingleDevice(at::Device(at::kCUDA, device));
#else
    TORCH_CHECK(false, "this binary was built without NCCL's header");
#endif
  });
}

Failure plumbline_group_sum(c10d::Backend *group, const at::Tensor *tensor) {
  return guarded([&] { sum_operator().call(reinterpret_cast<int64_t>(group), *tensor); });
}

Failure plumbline_group_broadcast(c10d::Backend *group, const at::Tensor *tensor) {
  return guarded([&] {
    std::vector<at::Tensor> tensors{*tensor};
    finish(group->broadcast(tensors));
  });
}

Failure plumbline_group_gather(c10d::Backend *group, const at::Tensor *part, const at::Tensor *rows) {
  return guarded([&] {
    std::vector<at::Tensor> parts{*part};
    std::vector<std::vector<at::Tensor>> all;
    if (rows) all.push_back(rows->unbind(0));
    finish(group->gather(all, parts));
  });
}

void plumbline_exit_now(int status) { _exit(status); }
}
