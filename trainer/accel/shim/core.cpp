// The parts that compile without CUDA's headers: global switches, gradients, uploads, and calls on a recording.
#include "shim.h"

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/api/include/torch/version.h>
#include <torch/csrc/autograd/autograd.h>

#include <cstring>
#include <optional>
#ifdef __GLIBC__
#include <malloc.h>
#endif

using namespace plumbline;

namespace {

// The first bytes of a byte buffer, with the type and shape of `target`.
at::Tensor viewed_like(const at::Tensor &buffer, const at::Tensor &target) {
  return buffer.narrow(0, 0, target.nbytes()).view(target.scalar_type()).view(target.sizes());
}

// Uploads in two hops, so that the slow one overlaps the step that is running: from pinned memory to a buffer on the
// GPU, on a stream of its own, and from there to the target, on the compute stream.
struct Uplink {
  c10::impl::VirtualGuardImpl cuda{at::kCUDA};
  c10::Stream upload_stream;
  at::Tensor buffer;
  // Recorded at the end of the first hop, and of the second.
  c10::Event uploaded{at::kCUDA}, delivered{at::kCUDA};

  // The stream is from the high-priority pool, so that it is never the compute stream.
  explicit Uplink(at::Device gpu) : upload_stream(cuda.getStreamFromGlobalPool(gpu, /*isHighPriority=*/true)) {}

  void send(const at::Tensor &pinned, const at::Tensor &target) {
    TORCH_CHECK(target.device() == upload_stream.device(), "this staging buffer belongs to ", upload_stream.device());
    c10::Stream compute_stream = cuda.getStream(target.device());
    if (!buffer.defined() || buffer.numel() < pinned.numel()) {
      buffer = at::empty({pinned.numel()}, target.options().dtype(at::kByte));
      // Work that is still queued may use this memory for the tensor that had it before.
      delivered.record(compute_stream);
    }
    delivered.block(upload_stream);
    {
      c10::StreamGuard uploading(upload_stream);
      viewed_like(buffer, target).copy_(viewed_like(pinned, target), /*non_blocking=*/true);
    }
    uploaded.record(upload_stream);
    uploaded.block(compute_stream);
    target.copy_(viewed_like(buffer, target));
    delivered.record(compute_stream);
  }
};

// A host buffer, which is pinned if it feeds a GPU.
struct Staging {
  at::Tensor buffer;
  std::optional<Uplink> uplink;
};

} // namespace

extern "C" {

const char *plumbline_libtorch_version() { return TORCH_VERSION; }

Failure plumbline_set_deterministic(bool on) {
  return guarded([&] {
    auto &context = at::globalContext();
    context.setDeterministicAlgorithms(on, /*warn_only=*/false);
    context.setDeterministicCuDNN(on);
    // Timing cuDNN's algorithms may pick another one in every run.
    context.setBenchmarkCuDNN(!on);
    // Filling new tensors would cost a launch for each allocation.
    context.setDeterministicFillUninitializedMemory(false);
    // TF32 would round the inputs of fp32 convolutions to 10 bits.
    context.setAllowTF32CuDNN(false);
  });
}

void plumbline_keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  // Every tensor's allocation would first merge all the small blocks that were freed since the last.
  mallopt(M_MXFAST, 0);
#endif
}

Failure plumbline_gradients(const at::Tensor *const *outputs, const at::Tensor *const *output_grads, size_t output_count,
                            const at::Tensor *const *inputs, size_t input_count, at::Tensor **gradients) {
  return guarded([&] {
    auto list = [](const at::Tensor *const *tensors, size_t count) {
      std::vector<at::Tensor> all;
      for (size_t i = 0; i < count; i++) all.push_back(*tensors[i]);
      return all;
    };
    auto found = torch::autograd::grad(list(outputs, output_count), list(inputs, input_count), list(output_grads, output_count),
                                       /*retain_graph=*/false, /*create_graph=*/false, /*allow_unused=*/true);
    for (size_t i = 0; i < input_count; i++) gradients[i] = found[i].defined() ? new at::Tensor(found[i]) : nullptr;
  });
}

Staging *plumbline_staging_new() { return new Staging(); }
void plumbline_staging_free(Staging *staging) { delete staging; }

Failure plumbline_staging_upload(Staging *staging, const uint8_t *const *parts, const size_t *lengths, size_t count,
                                 const at::Tensor *target) {
  return guarded([&] {
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += lengths[i];
    TORCH_CHECK(target->is_contiguous() && static_cast<int64_t>(target->nbytes()) == bytes, "cannot upload ", bytes,
                " bytes into a tensor of shape ", target->sizes());
    if (bytes == 0) return;
    if (target->is_cuda() && !staging->uplink) staging->uplink.emplace(target->device());
    if (staging->uplink) staging->uplink->uploaded.synchronize();
    if (!staging->buffer.defined() || staging->buffer.numel() < bytes) {
      // A buffer that must grow gets room to spare, because pinning memory is slow.
      int64_t room = staging->buffer.defined() ? bytes + bytes / 4 : bytes;
      staging->buffer = at::empty({room}, at::TensorOptions(at::kByte).pinned_memory(target->is_cuda()));
    }
    auto *next = staging->buffer.data_ptr<uint8_t>();
    for (size_t i = 0; i < count; next += lengths[i++]) std::memcpy(next, parts[i], lengths[i]);
    if (staging->uplink) {
      staging->uplink->send(staging->buffer, *target);
    } else {
      target->copy_(viewed_like(staging->buffer, *target));
    }
  });
}

Failure plumbline_recording_begin(Recording *recording) { return guarded([&] { recording->begin(); }); }
Failure plumbline_recording_end(Recording *recording) { return guarded([&] { recording->end(); }); }
Failure plumbline_recording_replay(Recording *recording) { return guarded([&] { recording->replay(); }); }
void plumbline_recording_abandon(Recording *recording) { recording->abandon(); }
void plumbline_recording_free(Recording *recording) { delete recording; }
}
