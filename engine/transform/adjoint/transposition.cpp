#include "engine/transform/adjoint/transposition.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <unordered_set>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/ir/print/print_terms.hpp"
#include "engine/ir/reads.hpp"
#include "engine/ir/weights.hpp"
#include "engine/transform/usage.hpp"

namespace fp64sim {
namespace {

TermPtr argument_of_kernel(const Term& term) {
  if (term.is<term::Convolved>()) return term.operands[0];
  term::FieldRead read = std::get<term::FieldRead>(term.node);
  read.stencil.reset();
  const auto channels = static_cast<int>(read.reads.size());
  return algebra::make_term(std::move(read), {}, channels, term.where);
}

Index depth_beyond(const Offsets& offsets, int axis, int side) {
  return std::max<Index>(side == 0 ? -offsets.lowest[axis] : offsets.highest[axis], 0);
}

// The rule by which to pad the argument so that nothing need be added back, if there is one. Even weights
// give the ghosts' share if the argument is reflected as the field is; odd ones need the opposite sign.
std::optional<Face> padding_in_place_of_fold(const Face& face, int parity, Index depth) {
  if (!folds_back(face)) return Face{Rule::zero, {}, {}};
  const Face even{Rule::reflect, {}, {}}, odd{Rule::dirichlet, algebra::Expression(0.0).term, {}};
  if (parity != 0 && give_same_ghosts(face, even, depth)) return parity > 0 ? even : odd;
  if (parity != 0 && face.rule == Rule::dirichlet) return parity > 0 ? odd : even;
  if (parity > 0 && face.rule == Rule::robin && depth == 1 && face.transfer->channels == 1) return face;
  return std::nullopt;
}

void choose_padding(const Problem& problem, const Offsets& read_at, Transposition& use) {
  const Stencil& stencil = problem.stencils[use.kernel];
  Walls reached{};
  for (const int axis : {kZ, kY, kX}) {
    for (const int side : {0, 1}) {
      if (depth_beyond(read_at, axis, side) > 0) reached[axis][side] = use.walls[axis][side];
    }
  }
  for (const int axis : {kZ, kY, kX}) {
    const Index depth = read_at.reach()[axis];
    if (depth == 0 || use.walls[axis][0].rule == Rule::periodic) continue;
    const bool may_lose_parity = use.is_general && stencil.varies != Stencil::Varies::no;
    int symmetry = may_lose_parity || has_h_that_varies_in_space(reached) ? 0 : parity(stencil, axis);
    if (symmetry < 0 && depth > problem.grid.shape[axis]) symmetry = 0;  // `dirichlet` cannot reach so far
    const std::optional<Face> low = padding_in_place_of_fold(reached[axis][0], symmetry, depth);
    const std::optional<Face> high = padding_in_place_of_fold(reached[axis][1], symmetry, depth);
    if (low && high) {
      use.padding[axis] = {*low, *high};
    } else {
      use.padding[axis].fill({Rule::zero, {}, {}});
      use.folded[axis] = use.walls[axis];
    }
  }
}

// A wall's value counts as 0, which is the transpose only if that value is given.
void refuse_wall_that_follows_fields(const Problem& problem, const Transposition& use, int field, int axis,
                                     int side) {
  const Face& face = problem.fields[field].faces[axis][side];
  if (!face.reads_fields()) return;
  const bool is_given =
      !(face.transfer && face.transfer->contains<term::FieldRead>()) &&
      !any_part(*face.value, [&](const Term& part) {
        const auto* read = std::get_if<term::FieldRead>(&part.node);
        return read != nullptr && (read->field == field || is_written(problem, read->field));
      });
  if (is_given) return;
  throw ConfigError(use.where,
                    fmt::format("the adjoint {} depends on the walls, but the wall {}_{} of {} reads a field "
                                "that changes, or reads one in its h",
                                in_quotes(problem.stencils[use.kernel].name), kAxisNames[axis],
                                side == 0 ? "low" : "high", in_quotes(problem.fields[field].name)),
                    "copy that field to one with plain walls, and apply the kernel to the copy");
}

}  // namespace

bool is_padded(const Problem& problem, const Transposition& use, int axis, Obedience obedience) {
  if (use.is_general) obedience = Obedience::for_any_inputs;
  const Offsets offsets = Offsets().through(problem.stencils[use.kernel]);
  return std::ranges::all_of(std::array{0, 1}, [&](int side) {
    // Ghosts that are added back read the argument from beyond their wall, even if no cell inside does.
    const Index of_ghosts = folds_back(use.folded[axis][side]) ? depth_beyond(offsets, axis, 1 - side) : 0;
    const Index depth = std::max(depth_beyond(offsets, axis, side), of_ghosts);
    return depth == 0 || obeys(problem, *use.argument, axis, side, use.padding[axis][side], depth, obedience);
  });
}

bool is_padded(const Problem& problem, const Transposition& use, Obedience obedience) {
  return std::ranges::all_of(std::array{kZ, kY, kX},
                             [&](int axis) { return is_padded(problem, use, axis, obedience); });
}

bool has_h_that_varies_in_space(const Walls& walls) {
  const auto varies = [](const Face& face) {
    return face.transfer && face.transfer->contains<term::Coordinate, term::CellIndex>();
  };
  return std::ranges::any_of(walls, [&](const auto& faces) { return varies(faces[0]) || varies(faces[1]); });
}

std::vector<const Term*> terms_that_may_apply_kernels(const Problem& problem) {
  std::vector<const Term*> terms;
  for (const Stages* stages : {&problem.setup, &problem.step}) {
    for (const TermPtr& term : terms_in(*stages)) terms.push_back(term.get());
  }
  if (problem.time.formula) terms.push_back(problem.time.formula.get());
  return terms;
}

Transposer::Transposer(const Problem& problem, const Monitors& monitors)
    : problem_(problem), applied_to_(problem.stencils.size()) {
  std::vector<const Term*> terms = terms_that_may_apply_kernels(problem);
  for (const Monitor& monitor : monitors.values) terms.push_back(monitor.value.get());
  for (const Term* part : parts_of(terms)) {
    if (const std::optional<int> kernel = stencil_of(*part))
      std::ranges::move(reads_in(*argument_of_kernel(*part)), std::back_inserter(applied_to_[*kernel]));
  }
}

bool Transposer::applies_adjoint(const Term& term) const {
  const std::optional<int> kernel = stencil_of(term);
  return kernel && problem_.stencils[*kernel].adjoint_of;
}

// Those whose ghosts a kernel on this argument would read, which leaves out reductions and other adjoints.
Transposer::Reads Transposer::reads_in(const Term& argument) const {
  Reads reads;
  std::unordered_set<const Term*> seen;
  const auto list = [&](const auto& self, const Term& part) -> void {
    if (!seen.insert(&part).second || part.is<term::Reduction>() || applies_adjoint(part)) return;
    if (const auto* read = std::get_if<term::FieldRead>(&part.node)) reads.push_back(*read);
    for (const TermPtr& operand : part.operands) self(self, *operand);
  };
  list(list, argument);
  return reads;
}

// The first of these that has a field with the rules that are needed: what the named kernel is applied to,
// the argument, what the adjoint is applied to elsewhere, and all fields. The last two serve back(1).
Transposer::Reads Transposer::deciding_reads(int kernel, const Term& argument, const Offsets& read_at) const {
  std::vector<Reads> candidates{reads_in(argument), applied_to_[kernel], {}};
  for (std::optional<int> named = problem_.stencils[kernel].adjoint_of; named;
       named = problem_.stencils[*named].adjoint_of)
    candidates.insert(candidates.begin(), applied_to_[*named]);
  for (int field = 0; field < std::ssize(problem_.fields); ++field)
    candidates.back().push_back(std::get<term::FieldRead>(algebra::whole_field(problem_, field).term->node));
  for (Reads& reads : candidates) {
    std::erase_if(reads, [&](const term::FieldRead& read) {
      const Field& field = problem_.fields[read.field];
      return field.hidden || std::ranges::any_of(std::array{kZ, kY, kX}, [&](int axis) {
               return read_at.reach()[axis] > 0 &&
                      (field.faces[axis][0].rule == Rule::none || field.faces[axis][1].rule == Rule::none);
             });
    });
    if (!reads.empty()) return std::move(reads);
  }
  return {};
}

Walls Transposer::common_walls(const Transposition& use, const Reads& reads, const Offsets& read_at) const {
  const Stencil& stencil = problem_.stencils[use.kernel];
  const std::string& named = problem_.stencils[stencil.adjoint_of.value()].name;
  if (reads.empty()) {
    throw ConfigError(
        use.where,
        fmt::format("the adjoint {} depends on the walls, but no boundary rule is given for them",
                    in_quotes(stencil.name)),
        fmt::format("give one under 'boundary' for each axis along which {} reaches", in_quotes(named)));
  }
  Walls walls{};
  for (const int axis : {kZ, kY, kX}) {
    for (const int side : {0, 1}) {
      const Face& face = walls[axis][side] = linear_part_of(face_of_read(problem_, reads[0], axis, side));
      const Index depth = depth_beyond(read_at, axis, side);
      for (const term::FieldRead& read : reads) {
        const Face other = linear_part_of(face_of_read(problem_, read, axis, side));
        if (depth > 0) refuse_wall_that_follows_fields(problem_, use, read.field, axis, side);
        if (depth == 0 || give_same_ghosts(face, other, depth)) continue;
        const auto described = [&](const term::FieldRead& each) {
          const Field& field = problem_.fields[each.field];
          return fmt::format("{} is {}", in_quotes(field.name), rule_text(field.faces[axis][side].rule));
        };
        throw ConfigError(
            use.where,
            fmt::format("the adjoint {} depends on the walls, and those differ: at {}_{}, {} and {}{}",
                        in_quotes(stencil.name), kAxisNames[axis], side == 0 ? "low" : "high",
                        described(reads[0]), described(read),
                        face.rule == other.rule ? " with another h" : ""),
            fmt::format(
                "it takes those of the fields that {0} is applied to, or else of its own argument; "
                "apply {0} to fields with one kind of wall, and declare a second kernel for the others",
                in_quotes(named)));
      }
    }
  }
  return walls;
}

Transposition Transposer::transposition_of(const Term& term, bool is_general) const {
  Transposition use{stencil_of(term).value(), argument_of_kernel(term), term.where};
  use.is_general = is_general;
  const Stencil& stencil = problem_.stencils[use.kernel];
  int original = use.kernel;
  while (const std::optional<int> named = problem_.stencils[original].adjoint_of) {
    original = *named;
    use.is_flipped = !use.is_flipped;
  }
  const Offsets read_at = Offsets().through(problem_.stencils[original]);
  const Reads reads = deciding_reads(use.kernel, *use.argument, read_at);
  use.walls = common_walls(use, reads, read_at);
  const term::FieldRead applied{reads[0].field, 0, {{0, {}}}, original};
  require_boundary_rules(problem_, *algebra::make_term(applied, {}, 1, use.where));

  const int channels = use.is_flipped ? term.channels : use.argument->channels;
  for (const int axis : {kZ, kY, kX}) {
    for (Face& face : use.walls[axis]) {
      if (!face.transfer || face.transfer->channels == 1 || face.transfer->channels == channels) continue;
      if (read_at.reach()[axis] > 0) {
        throw ConfigError(
            use.where,
            fmt::format("the adjoint {} has walls whose h has {} channels, but it is used with {}",
                        in_quotes(stencil.name), face.transfer->channels, channels),
            "give its argument as many, as in [1, 1]");
      }
      face = {};
    }
  }
  use.padding = use.walls;
  if (use.is_flipped) pad_or_fold(problem_, read_at, use);
  return use;
}

void pad_or_fold(const Problem& problem, const Offsets& read_at, Transposition& use) {
  const Stencil& stencil = problem.stencils[use.kernel];
  use.padding = use.walls;
  choose_padding(problem, read_at, use);
  // An h for each channel suits the result, and not the argument of a kernel that mixes channels.
  for (auto& faces : use.padding) {
    for (Face& face : faces) {
      if (face.transfer && face.transfer->channels > 1 && stencil.mixes_channels) face = {};
    }
  }
}

}  // namespace fp64sim
