// libtorch's wheel has Gloo's code but not its headers, which ProcessGroupGloo.hpp includes. That header holds Gloo's
// types only through pointers, so their names are enough, and build.rs supplies the files as empty ones.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace gloo {
class Context {
public:
  // Named by an inline method, of which libtorch has its own copy.
  void setTimeout(std::chrono::milliseconds);
};

namespace transport {
class Device;
class UnboundBuffer;
} // namespace transport

namespace rendezvous {
// What an adapter in that header overrides. Only libtorch's own code ever makes one.
class Store {
public:
  virtual ~Store();
  virtual void set(const std::string &, const std::vector<char> &) = 0;
  virtual std::vector<char> get(const std::string &) = 0;
  virtual void wait(const std::vector<std::string> &) = 0;
  virtual void wait(const std::vector<std::string> &, const std::chrono::milliseconds &) = 0;
};
} // namespace rendezvous
} // namespace gloo
