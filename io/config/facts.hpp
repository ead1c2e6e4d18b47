// Collects a problem's identity while its config is read. Every key and every spelling of a value that
// reaches this class is stored in run folders, and must never change.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/problem/array_source.hpp"
#include "engine/problem/identity.hpp"

namespace fp64sim {

class Facts {
 public:
  void add(std::string key, std::string value, const Position& where);
  void add(std::string key, std::shared_ptr<const ArraySource> volume, const Position& where);

  // Reads the volumes through. Params come first, since a difference in one causes others; the rest by key.
  Identity identity() const;

 private:
  struct Unread {
    Fact fact;
    std::shared_ptr<const ArraySource> volume;
  };
  std::vector<Fact> facts_;
  std::vector<Unread> volumes_;
};

std::string list_text(const std::vector<std::string>& items);  // "[a, b]"; hashed if long
std::string content_text(std::span<const Index> shape, std::span<const double> values);

}  // namespace fp64sim
