// A device that takes launches on standard input, and answers each with the launch's memory as the kernel left it.
// A launch is a line "KERNEL BLOCKS THREADS BUFFERS", each buffer's length and bytes, and then the arguments.
// The device writes one empty line when it has started.
// Numbers are 8 bytes long. A pointer is the index of a buffer, or -1 for null, and an offset into it.

struct Request {
  long long blocks;
  int threads;
  std::vector<std::pair<char *, long long>> buffers;
};

template <class Number> Number read_number() {
  Number number;
  std::cin.read(reinterpret_cast<char *>(&number), sizeof number);
  return number;
}

template <class Parameter> Parameter read_argument(const Request &request) {
  if constexpr (std::is_pointer_v<Parameter>) {
    long long buffer = read_number<long long>(), offset = read_number<long long>();
    return buffer < 0 ? nullptr : reinterpret_cast<Parameter>(request.buffers.at(buffer).first + offset);
  } else {
    return read_number<Parameter>();
  }
}

template <auto kernel, class... Parameters> void run_with(const Request &request, void (*)(Parameters...)) {
  // Braces evaluate from left to right.
  const std::tuple<Parameters...> arguments{read_argument<Parameters>(request)...};
  blockDim.x = request.threads;
  pthread_barrier_init(&block_barrier, nullptr, request.threads);
  std::vector<std::atomic<int>> finished(request.blocks);
  auto run_thread = [&](int thread) {
    threadIdx.x = thread;
    // The CPU build starts with the first block. A result that depends on the blocks' order then differs from its.
    for (long long block = request.blocks - 1; block >= 0; block--) {
      blockIdx.x = block;
      std::apply(kernel, arguments);
      finished[block].fetch_add(1, std::memory_order_relaxed);
      __syncthreads();
      if (finished[block].load(std::memory_order_relaxed) != request.threads) {
        std::fputs("some threads of a block skipped a barrier\n", stderr);
        std::_Exit(1);
      }
    }
  };
  std::vector<std::thread> threads;
  for (int thread = 0; thread < request.threads; thread++) threads.emplace_back(run_thread, thread);
  for (auto &thread : threads) thread.join();
  pthread_barrier_destroy(&block_barrier);
}

template <auto kernel> void run(const Request &request) { run_with<kernel>(request, kernel); }

int serve(const std::map<std::string, void (*)(const Request &)> &kernels) {
  std::ios::sync_with_stdio(false);
  std::cout << std::endl;
  std::string name;
  for (Request request; std::cin >> name >> request.blocks >> request.threads; request.buffers.clear()) {
    int buffer_count;
    (std::cin >> buffer_count).ignore();
    for (int index = 0; index < buffer_count; index++) {
      // Of the exact length, so that the sanitizer sees an access one byte past the end.
      auto length = read_number<long long>();
      request.buffers.emplace_back(static_cast<char *>(std::malloc(length)), length);
      std::cin.read(request.buffers.back().first, length);
    }
    kernels.at(name)(request);
    for (auto [bytes, length] : request.buffers) {
      std::cout.write(bytes, length);
      std::free(bytes);
    }
    std::cout.flush();
  }
  return 0;
}
