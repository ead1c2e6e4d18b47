// The ghosts beyond a wall whose value reads fields, as terms of the cell that reads them.
//
// A material stands for the cell beside the wall, and a field that changes for its value on the wall. That is
// w = c + r, where c is the cell beside it. With d = dx / 2, the rise r follows from the field's own rule:
//   neumann q        r = d q(w)
//   robin h, g       r = d h(w) (g(w) - w)
//   dirichlet g      r = g(w) - c
// One step of Newton's method from r = 0 solves these where they are linear, for all the fields that they
// couple at once. Otherwise wall_roots.hpp iterates. As w reads no cell but c, a wall adds
// only to the diagonal of a solve's matrix, which so stays symmetric.
#pragma once

#include <compare>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "engine/transform/calculus/materials.hpp"
#include "engine/transform/calculus/wall_roots.hpp"

namespace fp64sim::calculus {

struct WallSetting {
  const Problem& problem;
  Materials& materials;
  std::vector<Index3> reaches;                   // by field, as the stages are written
  std::set<std::pair<int, int>> extrapolated{};  // the fields that are, each with the axis
};

Face without_values(const Face& face);  // the rule that takes the place of one that reads fields

// For terms that are computed together.
class Ghosts {
 public:
  struct Component {
    int field;
    int level;
    int channel;
    auto operator<=>(const Component&) const = default;
  };

  explicit Ghosts(WallSetting& setting) : setting_(setting), problem_(setting.problem) {}

  // What a read at this offset lacks under the rules `without_values`. It is 0 in most cells.
  Expression lacking(const Component& read, const Index3& offset, const Position& where);

  void spend(const Position& where, Index terms = 1);  // counts towards a limit on the terms' size

 private:
  // A wall, as the cell that is computed sees it.
  struct Site {
    int axis;
    int side;
    Index3 beside;  // the offset of the cell beside the wall
    auto operator<=>(const Site&) const = default;

    Index3 inwards(Index cells) const { return beside + step_along(axis, side == 0 ? cells : -cells); }
  };
  using Rises = std::map<Component, Expression>;
  struct Row;

  const Face& face_at(const Site& site, int field) const;
  Expression plain(const Component& read, const Index3& offset) const;
  Expression value(const Component& read, const Index3& offset, int last_axis);
  Expression lacking_up_to(const Component& read, const Index3& offset, int last_axis);
  Expression in_cell(const Component& read, const Site& site, Index inwards = 0);
  Expression image(const Component& read, const Site& site, Index ghost);
  Expression share_of_values(const Component& read, const Site& site, Index ghost);

  bool is_on_wall(int field, int reader) const;
  bool is_implicit(int field, const Site& site) const;
  Expression on_wall(const Component& read, const Site& site);
  Expression placed(const TermPtr& term, const Component& reader, const Site& site, Index ghost,
                    const Rises& trial = {});
  TermPtr at_position(const TermPtr& term, int field, const Site& site, Index ghost,
                      const Index3& shift) const;

  Expression rise(const Component& read, const Site& site);
  Row row_of(const Component& unknown, const Site& site) const;
  std::vector<Values> linearised(const std::vector<Row>& rows, const Site& site, const Rises& rises);

  WallSetting& setting_;
  const Problem& problem_;
  Position where_;  // of the read that is being written out
  Index spent_ = 0;
  std::map<std::tuple<Component, Index3, int>, Expression> lacks_;
  std::map<std::pair<Component, Site>, Expression> rises_;
};

}  // namespace fp64sim::calculus
