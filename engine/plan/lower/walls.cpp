#include "engine/plan/lower/walls.hpp"

#include "engine/plan/lower/stage_builder.hpp"

namespace fp64sim {
namespace {

class WallLowering {
 public:
  WallLowering(Plan& plan, int field, int axis, bool high)
      : grid_(plan.problem.grid),
        field_(plan.problem.fields[field]),
        field_plan_(plan.fields[field]),
        face_(field_.faces[axis][high ? 1 : 0]),
        axis_(axis),
        high_(high),
        first_index_on_host_(HostCode::first_monitor(plan.problem)),
        terms_(graph_, plan, {.index = [this](int along, bool) { return index(along); }}) {}

  Graph::Extract lower() {
    const int slot = field_plan_.levels.front();
    std::vector<Store> stores(field_.channels);
    for (int channel = 0; channel < field_.channels; ++channel) {
      stores[channel] = {slot, channel, ghost(graph_.load({slot, channel, {}}), channel)};
    }
    Graph::Extract extract = graph_.extract(stores);
    extract.pass.wall = {axis_, fold_of(face_.rule)};
    return extract;
  }

  Graph::Extract lower_in_place(const std::vector<int>& channels) {
    is_in_place_ = true;
    std::vector<Store> stores(channels.size());
    for (int i = 0; i < std::ssize(stores); ++i)
      stores[i] = {0, i, ghost(graph_.load({0, i, {}}), channels[i])};
    Graph::Extract extract = graph_.extract(stores);
    extract.pass.has_own_layout = true;
    return extract;
  }

  HostCode lower_for_host() {
    is_on_host_ = true;
    const Value zero = graph_.constant(0);
    Values results;
    for (int channel = 0; channel < field_.channels; ++channel) {
      results.push_back(face_.rule == Rule::zero ? zero : ghost(graph_.constant(1), zero, channel));
      results.push_back(ghost(zero, channel));
    }
    return graph_.host_code(results);
  }

 private:
  Value cell_index(int along) {
    return is_on_host_ ? graph_.scalar(first_index_on_host_ + along) : graph_.cell_index(along);
  }

  double wall_index() const { return high_ ? static_cast<double>(grid_.shape[axis_]) - 0.5 : -0.5; }

  // Where the rule's values are taken: on the wall, or for `constant` in the ghost cell.
  Value index(int along) {
    if (along == axis_ && face_.rule != Rule::constant) return graph_.constant(wall_index());
    if (is_on_host_) return cell_index(along);
    if (is_in_place_ ? field_.faces[along][0].rule == Rule::periodic : field_plan_.periodic[along])
      return graph_.wrapped_index(along);
    const Value cell = graph_.cell_index(along);
    if (!is_in_place_ || along <= axis_) return cell;
    // A ghost of a later axis is a copy of one that this rule has made further in.
    return graph_.plain(Op::where, graph_.plain(Op::less, cell, graph_.constant(0)), source_index(along, 0),
                        source_index(along, 1));
  }

  // Wall::source_index, as arithmetic.
  Value source_index(int along, int side) {
    const Wall::Fold fold = fold_of(field_.faces[along][side].rule);
    const auto last = static_cast<double>(grid_.shape[along] - 1);
    const Value cell = graph_.cell_index(along);
    if (fold == Wall::Fold::nearest || last == 0)
      return graph_.plain(Op::min, graph_.plain(Op::max, cell, graph_.constant(0)), graph_.constant(last));
    const double repeated = fold == Wall::Fold::reflect ? 1 : 0;
    const Value phase = graph_.plain(Op::mod, cell, graph_.constant(2 * (last + repeated)));
    return graph_.plain(Op::min, phase,
                        graph_.plain(Op::subtract, graph_.constant(2 * last + repeated), phase));
  }

  // (m - 0.5) * spacing, for the m-th ghost.
  Value distance_from_wall() {
    const Value cells = graph_.plain(Op::subtract, cell_index(axis_), graph_.constant(wall_index()));
    return times(high_ ? grid_.spacing[axis_] : -grid_.spacing[axis_], cells);
  }

  Value times(double factor, Value value) {
    return graph_.apply(Op::multiply, graph_.constant(factor), value);
  }

  Value ghost(Value inside, int channel) {
    return face_.value ? ghost(inside, channel_of(terms_.lower(face_.value), channel), channel) : inside;
  }

  Value ghost(Value inside, Value given, int channel) {
    if (!face_.value) return inside;
    if (face_.rule == Rule::constant) return given;
    if (face_.rule == Rule::dirichlet) return graph_.apply(Op::subtract, times(2, given), inside);
    if (face_.rule == Rule::neumann)
      return graph_.multiply_add(times(2, distance_from_wall()), given, inside);
    const Value one = graph_.constant(1);
    const Value a =
        graph_.plain(Op::multiply, distance_from_wall(), channel_of(terms_.lower(face_.transfer), channel));
    const Value kept = graph_.plain(Op::multiply, inside, graph_.plain(Op::subtract, one, a));
    return graph_.plain(Op::divide, graph_.multiply_add(times(2, a), given, kept),
                        graph_.plain(Op::add, one, a));
  }

  const Grid& grid_;
  const Field& field_;
  const FieldPlan& field_plan_;
  const Face& face_;
  int axis_;
  bool high_;
  int first_index_on_host_;
  bool is_in_place_ = false;
  bool is_on_host_ = false;
  Graph graph_;
  TermLowering terms_;
};

// A field whose neighbours are never read along an axis follows the others there, whatever its rule.
void find_periodic_axes(Plan& plan) {
  for (int axis = 0; axis < 3; ++axis) {
    const auto wraps = [&](std::size_t field) {
      return plan.problem.fields[field].faces[axis][0].rule == Rule::periodic;
    };
    bool has_walls = false;
    for (std::size_t field = 0; field < plan.fields.size(); ++field) {
      if (plan.fields[field].reach[axis] > 0) (wraps(field) ? plan.periodic[axis] : has_walls) = true;
    }
    if (plan.periodic[axis] && has_walls) plan.fields_agree_on_periodic = false;
    for (std::size_t field = 0; field < plan.fields.size(); ++field) {
      plan.fields[field].periodic[axis] =
          plan.fields[field].reach[axis] > 0 ? wraps(field) : plan.periodic[axis];
    }
  }
}

}  // namespace

Wall::Fold fold_of(Rule rule) {
  using Fold = Wall::Fold;
  return rule == Rule::mirror ? Fold::mirror : (rule == Rule::nearest ? Fold::nearest : Fold::reflect);
}

void lower_walls(Plan& plan, FftConvolution& fft) {
  const int field = plan.slots[fft.input].field.value();
  for (int axis = 0; axis < 3; ++axis) {
    for (const int side : {0, 1}) {
      if (plan.problem.fields[field].faces[axis][side].value)
        fft.walls[axis][side] =
            add_call(plan, WallLowering(plan, field, axis, side == 1).lower_in_place(fft.channels));
    }
  }
}

void lower_walls(Plan& plan) {
  find_periodic_axes(plan);
  for (int index = 0; index < std::ssize(plan.fields); ++index) {
    FieldPlan& field = plan.fields[index];
    for (int axis = 0; axis < 3; ++axis) {
      for (const int side : {0, 1}) {
        const Rule rule = plan.problem.fields[index].faces[axis][side].rule;
        if (!field.samplings.empty())
          field.first_ghosts[axis][side] = WallLowering(plan, index, axis, side == 1).lower_for_host();
        if (field.reach[axis] == 0 || rule == Rule::none || rule == Rule::zero || rule == Rule::periodic)
          continue;
        Call call = add_call(plan, WallLowering(plan, index, axis, side == 1).lower());
        field.walls_change_with_time |= !call.uniforms.changing.results.empty();
        field.walls[axis][side] = std::move(call);
      }
    }
  }
}

}  // namespace fp64sim
