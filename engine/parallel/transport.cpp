#include "engine/parallel/transport.hpp"

#include <utility>

#include "engine/core/error.hpp"

namespace fp64sim {
namespace {

class NoMessages : public MessageBatch {
 public:
  void send(int, std::span<const std::byte>) override { throw InternalError("a lone rank sent a message"); }
  void receive(int, std::span<std::byte>) override { throw InternalError("a lone rank awaits a message"); }
  void make_progress() override {}
  void wait() override {}
};

class OwnMaximum : public PendingMaximum {
 public:
  explicit OwnMaximum(std::vector<std::int64_t> values) : values_(std::move(values)) {}
  std::optional<std::vector<std::int64_t>> poll() override { return values_; }

 private:
  std::vector<std::int64_t> values_;
};

class Alone : public Transport {
 public:
  std::unique_ptr<MessageBatch> new_batch() override { return std::make_unique<NoMessages>(); }
  void all_reduce(std::span<std::int64_t>, Combine, Among) override {}
  void all_reduce(std::span<Total>) override {}
  std::unique_ptr<PendingMaximum> start_maximum(std::vector<std::int64_t> values) override {
    return std::make_unique<OwnMaximum>(std::move(values));
  }
  void broadcast(std::span<std::byte>, int) override {}
  std::vector<std::string> gather(const std::string& text) override { return {text}; }
  std::vector<std::string> share_on_node(const std::string& text) override { return {text}; }
};

}  // namespace

Transport& alone() {
  static Alone transport;
  return transport;
}

}  // namespace fp64sim
