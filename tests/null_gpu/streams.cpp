// Streams, events, and the capture and replay of graphs.
#include "null_gpu.h"

#include <map>
#include <optional>
#include <set>
#include <thread>
#include <utility>

using namespace null_gpu;

namespace {

struct Capture {
  cudaStream_t stream;
  std::thread::id thread;
  // The number of nodes of each name.
  std::map<std::string, long> nodes;
  long node_count = 0;
  bool broken = false;
};

struct Streams {
  std::optional<Capture> capture;
  long captures_begun = 0;
  std::set<cudaStream_t> computing;
  std::set<void *> live_graphs;
};

Streams &streams() {
  static auto *state = new Streams;
  return *state;
}

thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

cudaError_t break_capture(const std::string &call) {
  violation(call + " during a capture");
  streams().capture->broken = true;
  return fail(cudaErrorStreamCaptureUnsupported);
}

bool is_captured(cudaStream_t stream) { return streams().capture && streams().capture->stream == stream; }

} // namespace

cudaError_t null_gpu::forbid_in_capture(const std::string &call) {
  auto locked = lock();
  if (crash()) return crash();
  const auto &capture = streams().capture;
  bool is_ours = capture && capture->thread == std::this_thread::get_id();
  return is_ours && capture_mode != cudaStreamCaptureModeRelaxed ? break_capture(call) : cudaSuccess;
}

bool null_gpu::computes(cudaStream_t stream) { return streams().computing.count(stream); }

cudaError_t null_gpu::enqueue(const std::string &name, cudaStream_t stream) {
  auto locked = lock();
  if (crash()) return crash();
  streams().computing.insert(stream);
  auto &capture = streams().capture;
  if (!capture) return cudaSuccess;
  // It would run once, now, and be missing from every replay.
  if (stream != capture->stream) return break_capture(name + " on another stream");
  bool is_chosen = streams().captures_begun == setting("BREAK_CAPTURE", 0);
  if (is_chosen && capture->node_count == setting("BREAK_AT_NODE", 100)) capture->broken = true;
  if (capture->broken) return fail(cudaErrorStreamCaptureInvalidated);
  capture->nodes[name]++;
  capture->node_count++;
  return cudaSuccess;
}

extern "C" {

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  *least = 0, *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned, int) {
  *stream = static_cast<cudaStream_t>(new_handle());
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  auto locked = lock();
  return streams().capture ? break_capture("a wait for the device") : crash();
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  auto locked = lock();
  return is_captured(stream) ? break_capture("a wait for the stream") : forbid_in_capture("a wait for another stream");
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaEventCreate(cudaEvent_t *event) {
  *event = static_cast<cudaEvent_t>(new_handle());
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) { return cudaEventCreate(event); }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return crash(); }
cudaError_t cudaEventRecordWithFlags(cudaEvent_t, cudaStream_t, unsigned) { return crash(); }
cudaError_t cudaEventQuery(cudaEvent_t) { return forbid_in_capture("a query of an event"); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return forbid_in_capture("a wait for an event"); }

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t, cudaEvent_t) {
  *milliseconds = 1;
  return cudaSuccess;
}

// The trainer's graphs have no branches, so a wait between streams has no place in one.
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return forbid_in_capture("a wait between streams"); }

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  auto locked = lock();
  if (!stream || streams().capture) return fail(cudaErrorStreamCaptureUnsupported);
  streams().capture = Capture{stream, std::this_thread::get_id()};
  streams().captures_begun++;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus *status) {
  auto locked = lock();
  if (!is_captured(stream)) {
    *status = cudaStreamCaptureStatusNone;
  } else {
    *status = streams().capture->broken ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  }
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus *status, unsigned long long *id,
                                     cudaGraph_t *, const cudaGraphNode_t **, const cudaGraphEdgeData **, size_t *) {
  auto locked = lock();
  if (id) *id = streams().captures_begun;
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
  auto locked = lock();
  *graph = nullptr;
  if (!is_captured(stream)) return fail(cudaErrorIllegalState);
  Capture capture = *std::exchange(streams().capture, std::nullopt);
  if (capture.broken) return fail(cudaErrorStreamCaptureInvalidated);
  std::string by_name;
  for (const auto &[name, count] : capture.nodes) {
    by_name += (by_name.empty() ? "\"" : ", \"") + name + "\": " + std::to_string(count);
  }
  report("graph", "\"nodes\": " + std::to_string(capture.node_count) + ", \"by_name\": {" + by_name + "}");
  *graph = static_cast<cudaGraph_t>(new_handle());
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t) { return cudaSuccess; }

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t, unsigned long long) {
  auto locked = lock();
  *executable = static_cast<cudaGraphExec_t>(new_handle());
  streams().live_graphs.insert(*executable);
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  auto locked = lock();
  streams().live_graphs.erase(executable);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  auto locked = lock();
  if (streams().live_graphs.count(executable)) return enqueue("graph", stream);
  violation("a replay of a graph that does not exist");
  return fail(cudaErrorInvalidValue);
}
}
