// What a config's names stand for.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/expr/syntax.hpp"
#include "engine/ir/problem.hpp"

namespace fp64sim {

struct Constants {
  std::vector<double> values;  // one per channel
  // Computed only by operations whose result IEEE 754 fixes, so that no release can give other bits.
  bool reproducible = true;
  TermPtr formula{};
};

struct Symbol {
  enum class Kind {
    param,
    length,  // nz, ny, nx
    step,    // dz, dy, dx, dt
    varying_dt,
    scalar,
    define,
    field,
    kernel,
    table,
  };

  Kind kind;
  std::string name;
  Position where;
  int index = 0;                          // of a field, a scalar or a kernel, in the problem
  Syntax formula{};                       // of a constant or a define
  std::vector<std::string> parameters{};  // of a define that takes arguments
  std::optional<Constants> value{};
  std::function<std::shared_ptr<const LookupTable>()> read_table{};
  std::shared_ptr<const LookupTable> table{};
  bool used = false;
  bool is_varied = false;   // a param that follows from an input of the gradient
  bool is_checked = false;  // a define is known not to call itself

  bool is_constant() const { return kind == Kind::param || kind == Kind::length || kind == Kind::step; }
  std::string_view noun() const;
};

class Names {
 public:
  // The problem gains its fields and kernels as they are read.
  explicit Names(const Problem& problem) : problem_(problem) {}
  const Problem& problem() const { return problem_; }

  // Refuses a user's name that is malformed, reserved or taken.
  Symbol& declare(Symbol::Kind kind, const std::string& name, const Position& where);
  Symbol* find(std::string_view name);
  std::vector<std::string_view> all_of(Symbol::Kind kind) const;
  std::vector<std::string_view> all() const;  // the built-in variables too

  // Constants may use each other in any order, so each is computed when first asked for.
  const Constants& value(Symbol& constant);
  // Likewise: a table's points may use params, and params may use tables.
  const std::shared_ptr<const LookupTable>& table(Symbol& table, const Position& use);

  // Between these two a symbol's formula is being resolved; meeting it again is a cycle.
  void enter(const Symbol& symbol, const Position& use);
  void leave();

  // What all of a config's expressions have used of the limits.
  struct Usage {
    Index nodes = 0;
    Index copies = 0;  // of nodes, to put arguments into defines
    int depth = 0;
  };
  Usage usage;

  // Each formula of params whose value has been taken as a plain number, which no gradient can pass through.
  struct Folded {
    TermPtr formula;
    Position where;
  };
  std::vector<Folded> folded;

 private:
  const Problem& problem_;
  std::map<std::string, Symbol, std::less<>> symbols_;
  std::vector<const Symbol*> path_;
  std::map<const Symbol*, std::size_t> place_on_path_;
};

bool is_built_in_variable(std::string_view name);
std::string misfit_name(std::string_view probe);  // of the scalar that `misfit(probe)` reads

// The whole number that `value` is, but for the rounding of a few operations.
std::optional<Index> as_whole(double value);

}  // namespace fp64sim
