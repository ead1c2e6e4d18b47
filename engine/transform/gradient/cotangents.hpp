// Where each cotangent is, as the way back goes from stage to stage.
//
// One that is known to be 0 is neither stored nor read. Past levels move on by changing names, and are put in
// their own fields by the next stage that writes any of them, so the rotation costs no pass of its own.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "engine/transform/gradient/shares.hpp"

namespace fp64sim::gradient {

// The values that a stage set. Their cotangents start again from 0 before it.
struct Overwritten {
  std::set<Level> levels;
  std::set<int> scalars;
};

class Cotangents {
 public:
  // `depths` has the oldest level that is read of each field.
  Cotangents(Workspace& workspace, const std::vector<int>& depths);

  std::optional<Expression> of(const Level& level) const;  // none if it is 0
  Expression of(const Uniform& uniform) const {
    return algebra::make_term(term::ScalarRead{scalars_.at(uniform)});
  }
  std::vector<Level> levels_of(int field) const;  // none unless it is active
  int field_for(const Level& level);
  int scalar_for(const Uniform& uniform) const { return scalars_.at(uniform); }

  // These add a stage to the workspace, unless there is nothing to do.
  void add(const Shares& shares, const Overwritten& overwritten = {}, const std::set<Level>& to_settle = {});
  void settle(const std::set<Level>& levels) { add({}, {}, levels); }  // each then is in its own field
  void settle_lasting();                                               // all but those of scratch fields
  void forget(const Level& level) { holders_.at(level).reset(); }

  void rotate_back();  // undoes the end of a step

  std::vector<int> lasting_fields() const;
  std::vector<int> all_scalars() const;

 private:
  void add_to_fields(const Shares& shares, const Overwritten& overwritten, std::set<Level> levels,
                     Update& stage);
  void add_to_uniforms(const Shares& shares, const Overwritten& overwritten, Update& stage);

  Workspace& workspace_;
  Problem& problem_;
  std::map<Level, std::optional<int>> holders_;  // the field that each is in now; none for 0
  std::map<Level, int> own_fields_;
  std::map<Uniform, int> scalars_;
};

}  // namespace fp64sim::gradient
