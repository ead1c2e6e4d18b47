#include "engine/transform/gradient/cotangents.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace fp64sim::gradient {
namespace {

std::string name_of(const Field& field, int back) {
  if (back == 0) return field.name + "'s cotangent";
  return back > 0 ? fmt::format("{}'s cotangent at t-{}", field.name, back)
                  : field.name + "'s cotangent at the step's start";
}

}  // namespace

Cotangents::Cotangents(Workspace& workspace, const std::vector<int>& depths)
    : workspace_(workspace), problem_(workspace.problem) {
  for (const Quantity& each : workspace.activity.all()) {
    if (each.kind == Quantity::Kind::stencil) continue;
    if (each.kind != Quantity::Kind::field) {
      const int channels =
          each.kind == Quantity::Kind::param ? problem_.params[each.number].formula->channels : 1;
      for (int own = 0; own < channels; ++own) scalars_[{each, own}] = add_scalar(workspace.problem);
      continue;
    }
    if (depths[each.number] > 0) holders_[{each.number, Level::kAtStart}];
    for (Level level{each.number}; level.back <= depths[each.number]; ++level.back)
      holders_[level] = problem_.fields[each.number].scratch ? std::nullopt : std::optional(field_for(level));
  }
}

// It has the field's walls without their values, under which an even kernel is its own transpose.
int Cotangents::field_for(const Level& level) {
  if (const auto known = own_fields_.find(level); known != own_fields_.end()) return known->second;
  Walls walls = problem_.fields[level.field].faces;
  for (const int axis : {kZ, kY, kX}) {
    const bool wraps = std::ranges::any_of(problem_.fields,
                                           [&](const Field& each) { return is_periodic(each.faces, axis); });
    const bool has_no_rule = walls[axis][0].rule == Rule::none && walls[axis][1].rule == Rule::none;
    for (Face& face : walls[axis]) {
      if (face.rule == Rule::none) face.rule = wraps && has_no_rule ? Rule::periodic : Rule::zero;
      face = linear_part_of(face);
    }
  }
  const Field& given = problem_.fields[level.field];
  const int field = add_hidden_field(problem_, name_of(given, level.back), given.channels);
  problem_.fields[field].faces = walls;
  return own_fields_[level] = field;
}

std::optional<Expression> Cotangents::of(const Level& level) const {
  const auto found = holders_.find(level);
  if (found == holders_.end() || !found->second) return std::nullopt;
  return algebra::whole_field(problem_, *found->second);
}

std::vector<Level> Cotangents::levels_of(int field) const {
  std::vector<Level> levels;
  for (const auto& entry : holders_) {
    if (entry.first.field == field) levels.push_back(entry.first);
  }
  return levels;
}

void Cotangents::add(const Shares& shares, const Overwritten& overwritten, const std::set<Level>& to_settle) {
  Update stage;
  add_to_fields(shares, overwritten, to_settle, stage);
  add_to_uniforms(shares, overwritten, stage);
  for (const auto& [field, addends] : shares.gathered)
    stage.assignments.push_back({field, (algebra::value_of(field) + sum_of(addends)).term});
  workspace_.add(std::move(stage));
}

void Cotangents::add_to_fields(const Shares& shares, const Overwritten& overwritten, std::set<Level> levels,
                               Update& stage) {
  for (const auto& entry : shares.fields) levels.insert(entry.first);
  for (const Level& written : std::set(levels)) {
    for (const Level& sibling : levels_of(written.field)) {
      const std::optional<int> holder = holders_.at(sibling);
      const auto own = own_fields_.find(sibling);
      if (holder && !overwritten.levels.contains(sibling) &&
          (own == own_fields_.end() || own->second != *holder))
        levels.insert(sibling);
    }
  }
  std::map<Level, std::optional<int>> after = holders_;
  for (const Level& level : overwritten.levels) {
    if (after.contains(level)) after[level].reset();
  }
  for (const Level& level : levels) {
    const int field = field_for(level);
    const Expression present = algebra::whole_field(problem_, field);
    const Expression old = overwritten.levels.contains(level) ? 0.0 : of(level).value_or(0.0);
    std::vector<Expression> channels;
    bool changes = false;
    for (int own = 0; own < present.term->channels; ++own) {
      Expression& value = channels.emplace_back(channel(old, own));
      if (shares.fields.contains(level) && shares.fields.at(level).contains(own))
        value = plus(value, sum_of(shares.fields.at(level).at(own)));
      changes |= value.term != channel(present, own).term;
    }
    if (changes) stage.assignments.push_back({field, stacked(channels).term});
    after[level] = field;
  }
  holders_ = std::move(after);
}

void Cotangents::add_to_uniforms(const Shares& shares, const Overwritten& overwritten, Update& stage) {
  for (const auto& [uniform, scalar] : scalars_) {
    const bool is_overwritten = uniform.quantity.kind == Quantity::Kind::scalar &&
                                overwritten.scalars.contains(uniform.quantity.number);
    Expression value = is_overwritten ? 0.0 : of(uniform);
    if (shares.once.contains(uniform)) value = plus(value, sum_of(shares.once.at(uniform)));
    if (shares.in_cells.contains(uniform))
      value = plus(value, algebra::total(sum_of(shares.in_cells.at(uniform))));
    if (value.term != of(uniform).term) stage.scalars.push_back({scalar, value.term});
  }
}

void Cotangents::settle_lasting() {
  std::set<Level> lasting;
  for (auto& [level, holder] : holders_) {
    if (problem_.fields[level.field].scratch) {
      holder.reset();
    } else if (level.back != Level::kAtStart) {
      lasting.insert(level);
    }
  }
  settle(lasting);
}

void Cotangents::rotate_back() {
  const std::map<Level, std::optional<int>> after = holders_;
  for (auto& [level, holder] : holders_) {
    if (level.back == 0) continue;
    const auto older = after.find({level.field, std::max(level.back, 0) + 1});
    holder = older != after.end() ? older->second : std::nullopt;
  }
}

std::vector<int> Cotangents::lasting_fields() const {
  std::vector<int> fields;
  for (const auto& [level, field] : own_fields_) {
    if (!problem_.fields[level.field].scratch && level.back != Level::kAtStart) fields.push_back(field);
  }
  return fields;
}

std::vector<int> Cotangents::all_scalars() const {
  std::vector<int> all;
  all.reserve(scalars_.size());
  for (const auto& entry : scalars_) all.push_back(entry.second);
  return all;
}

}  // namespace fp64sim::gradient
