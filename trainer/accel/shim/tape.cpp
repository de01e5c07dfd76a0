// A CPU stand-in for a CUDA graph. It sits in the dispatcher below autograd, where an operator is one
// kernel call, and keeps each call with its buffers and host numbers. Like a graph, a replay runs no
// Rust, no autograd and no branch: only the same kernels on the same memory.
#include "shim.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/library.h>

#include <sstream>

using namespace plumbline;

namespace {

// libtorch reserves this key for a Python feature and registers nothing under it.
constexpr auto kTapeKey = c10::DispatchKey::Fake;

struct Call {
  c10::OperatorHandle op;
  torch::jit::Stack arguments, results;
};

// A new tensor on the same memory, so that a later in-place reshape of the original does not change it.
c10::IValue pinned(const c10::IValue &value) {
  if (value.isTensor()) {
    const auto &tensor = value.toTensor();
    if (!tensor.defined() || tensor.unsafeGetTensorImpl()->is_wrapped_number()) return value;
    return at::Tensor(tensor.variable_data());
  }
  if (!value.isTensorList()) return value;
  c10::List<at::Tensor> tensors;
  for (const auto &element : value.toListRef()) tensors.push_back(pinned(element).toTensor());
  return tensors;
}

torch::jit::Stack pinned_tail(const torch::jit::Stack &stack, size_t count) {
  torch::jit::Stack tail;
  for (size_t i = stack.size() - count; i < stack.size(); i++) tail.push_back(pinned(stack[i]));
  return tail;
}

// Moves a replayed result to the address at which later calls read it.
void overwrite(const c10::IValue &recorded, const c10::IValue &fresh) {
  if (recorded.isTensor()) {
    const auto &tensor = recorded.toTensor();
    if (tensor.defined() && !tensor.is_alias_of(fresh.toTensor())) tensor.copy_(fresh.toTensor());
  } else if (recorded.isTensorList()) {
    for (size_t i = 0; i < recorded.toListRef().size(); i++) overwrite(recorded.toListRef()[i], fresh.toListRef()[i]);
  }
}

void describe(std::ostream &out, const c10::IValue &value) {
  if (value.isTensor()) {
    const auto &tensor = value.toTensor();
    if (!tensor.defined()) out << "None";
    else if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) out << c10::IValue(tensor.item());
    else out << tensor.scalar_type() << tensor.sizes();
  } else if (value.isList()) {
    out << '(';
    for (const auto &element : value.toListRef()) describe(out << ' ', element);
    out << " )";
  } else {
    out << value;
  }
}

struct Tape;
thread_local Tape *active = nullptr;

struct Tape final : Recording {
  std::vector<Call> calls;

  void begin() override {
    TORCH_CHECK(!active, "this thread is recording already");
    active = this;
    c10::impl::tls_set_dispatch_key_included(kTapeKey, true);
  }
  void end() override { abandon(); }
  void abandon() noexcept override {
    c10::impl::tls_set_dispatch_key_included(kTapeKey, false);
    active = nullptr;
  }
  void replay() override {
    at::AutoDispatchBelowADInplaceOrView kernels_only;
    for (const auto &call : calls) {
      auto stack = pinned_tail(call.arguments, call.arguments.size());
      call.op.callBoxed(stack);
      for (size_t i = 0; i < stack.size(); i++) overwrite(call.results[i], stack[i]);
    }
  }
};

void intercept(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
  // Operators that this one calls are not recorded: they differ from device to device.
  c10::impl::ExcludeDispatchKeyGuard inner_calls(kTapeKey);
  auto arguments = pinned_tail(*stack, op.schema().arguments().size());
  op.callBoxed(stack);
  if (active) active->calls.push_back({op, std::move(arguments), pinned_tail(*stack, op.schema().returns().size())});
}

void register_once() {
  static auto *library = [] {
    auto *made = new torch::Library(torch::Library::IMPL, "_", kTapeKey, __FILE__, __LINE__);
    made->fallback(torch::CppFunction::makeFromBoxedFunction<&intercept>());
    return made;
  }();
  (void)library;
}

} // namespace

extern "C" {

Failure plumbline_tape_new(Recording **tape) {
  return guarded([&] {
    register_once();
    *tape = new Tape();
  });
}

// One line for each call: the operator, then its tensors' types and shapes and every host value.
Failure plumbline_tape_listing(Recording *tape, const char **listing) {
  return guarded([&] {
    std::ostringstream out;
    for (const auto &call : static_cast<Tape *>(tape)->calls) {
      out << call.op.schema().name();
      for (const auto &argument : call.arguments) describe(out << ' ', argument);
      out << '\n';
    }
    *listing = lend(out.str());
  });
}
}
