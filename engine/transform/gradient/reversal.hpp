// Takes stages back, from the last to the first. Each value that an adjoint reads, and that does not stay as
// it is, goes on the tape:
//   u = u * v   becomes   save u, v;  u = u * v
//   and back              restore;  u' = u' * {saved v},  v' = v' + u' * {saved u}
// Loops and conditionals save how often they ran, and are held to that.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "engine/transform/gradient/cotangents.hpp"
#include "engine/transform/gradient/idle_loops.hpp"

namespace fp64sim::gradient {

// Like an Update, but it may set past levels. It need not be a stage of the run.
struct NewValues {
  std::map<Level, TermPtr> levels{};
  std::vector<ScalarAssignment> scalars{};
  std::optional<Box> box{};
  std::set<Level> kept{};  // these go on holding their cotangents, as results
  Shares extra{};
  std::set<int> finite{};  // fields whose new values the run would have ended on, were they NaN
};

// What all the routines of the way back share.
struct WayBack {
  Workspace& workspace;
  Cotangents& cotangents;
  std::map<Level, int> saved_copies{};
  std::vector<Equation> equations{};  // the transposed ones, so that equal ones share a solver
  IdleLoops idle_loops{workspace, cotangents};
};

// Of one list of stages. Each call takes back what comes just before all that has been taken so far.
class Reversal {
 public:
  // Whether a level, or a scalar, may hold another value by the time that the way back comes to a stage.
  struct Changing {
    std::function<bool(const Level&)> level;
    std::function<bool(int)> scalar;
  };

  Reversal(WayBack& shared, Changing changing) : shared_(shared), changing_(std::move(changing)) {}

  void take_back(const Stages& stages);
  void take_back(const NewValues& values);
  void take_prepared(const Position& where = {});  // what has been added to the workspace

  Stages forward() const { return {forward_.rbegin(), forward_.rend()}; }  // with the saves
  Stages& back() { return back_; }

 private:
  void take_back(const Update& update, std::span<const Stage> earlier, std::span<const Stage> later);
  void take_back(const Equation& equation);
  void take_back_whole(Stage stage);
  void prepare(const NewValues& values);
  Save restore(const std::set<Level>& levels, std::vector<int> scalars, const Position& where);
  void read_saved_values(Stages& stages, std::set<Level>& levels, std::set<int>& scalars);
  void share_solvers(Stages& stages);
  int saved_copy(const Level& level);

  WayBack& shared_;
  Workspace& workspace_ = shared_.workspace;
  Cotangents& cotangents_ = shared_.cotangents;
  Problem& problem_ = workspace_.problem;
  Changing changing_;
  const Stages* body_ = nullptr;  // if these stages are a loop's or a conditional's
  std::set<Level> from_outside_;  // those that the body needs and does not write, which are saved once
  std::set<Level> restored_;      // whose saved copies hold the values that they have here
  Stages forward_;                // from the last
  Stages back_;
};

}  // namespace fp64sim::gradient
