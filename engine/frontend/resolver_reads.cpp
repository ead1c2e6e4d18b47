// Fields, and the indices and kernels that any expression takes.
#include <fmt/core.h>

#include <algorithm>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "engine/frontend/resolver.hpp"
#include "engine/ir/term_walk.hpp"
#include "engine/ir/weights.hpp"

namespace fp64sim {
namespace {

// What an index can choose: z, y and x are 0 to 2.
constexpr std::string_view kIndexLetters = "zyxt";
constexpr std::size_t kTime = 3, kChannel = 4;

std::size_t letter_of(const Syntax& syntax) {
  if (syntax.kind != Syntax::Kind::name || syntax.name.size() != 1) return kChannel;
  return std::min(kIndexLetters.find(syntax.name[0]), kChannel);
}

// Puts 0 in place of the letter that an index adds its offset to, and returns which it was.
std::size_t remove_letter(Syntax& index) {
  if (const std::size_t letter = letter_of(index); letter != kChannel) {
    index = Syntax{.where = index.where};
    return letter;
  }
  const bool is_sum = index.kind == Syntax::Kind::chain &&
                      (index.operators[0].op == Op::add || index.operators[0].op == Op::subtract);
  for (std::size_t i = 0; is_sum && i < index.operands.size(); ++i) {
    if (i > 0 && index.operators[i - 1].op != Op::add) continue;
    if (const std::size_t letter = remove_letter(index.operands[i]); letter != kChannel) return letter;
  }
  return kChannel;
}

bool mentions_a_place(const Syntax& syntax) {
  const std::string& name = syntax.name;
  return letter_of(syntax) != kChannel || name == "ix" || name == "iy" || name == "iz" || name == "it" ||
         std::any_of(syntax.operands.begin(), syntax.operands.end(), mentions_a_place);
}

std::string subject_of(const Syntax& syntax) {
  return syntax.name.empty() ? "this expression" : in_quotes(syntax.name);
}

const term::FieldRead* plain_read(const Term& term) {
  const auto* read = std::get_if<term::FieldRead>(&term.node);
  return read != nullptr && !read->stencil ? read : nullptr;
}

constexpr std::string_view kDrawIntoAField = "draw them into a field in an earlier stage, and read that";

}  // namespace

// For each of z, y, x, t and the channel: no number, one, or a list.
struct Resolver::Indices {
  std::array<std::vector<Index>, 5> values;
  std::array<Position, 5> where;

  bool has_offset(std::size_t letter) const {
    return std::ranges::any_of(values[letter], [](Index value) { return value != 0; });
  }
  bool shifts() const { return has_offset(kZ) || has_offset(kY) || has_offset(kX); }
};

Resolver::Value Resolver::whole_field(const Symbol& symbol, const Syntax& syntax) {
  if (context_ != Context::boundary) require(Needs::cells, syntax);
  const std::vector<Field>& fields = names_.problem().fields;
  if (symbol.index >= std::ssize(fields)) {
    fail(syntax.where, fmt::format("{} has no starting value yet", in_quotes(symbol.name)),
         "a starting value reads only the fields declared above its own");
  }
  const Field& field = fields[symbol.index];
  if (field.scratch && context_ == Context::init) {
    fail(syntax.where,
         fmt::format("{} is a scratch field, so it has no starting value", in_quotes(field.name)));
  }
  term::FieldRead read{symbol.index, 0, {}, std::nullopt};
  for (int c = 0; c < field.channels; ++c) read.reads.push_back({c, {}});
  return make(std::move(read), {}, field.channels, syntax.where);
}

Resolver::Indices Resolver::indices(std::span<const Syntax> given) {
  Indices result;
  for (Syntax index : given) {
    const std::size_t letter = remove_letter(index);
    if (mentions_a_place(index)) {
      fail(index.where, "an index is x, y, z or t plus or minus a constant, or else a channel's number",
           "write, for instance, u[x+1], u[t-1, z-2] or u[2]");
    }
    if (!result.values[letter].empty()) {
      fail(index.where,
           fmt::format("there is already an index for {}",
                       letter == kChannel ? "the channel" : kIndexLetters.substr(letter, 1)),
           "a bare number picks a channel; a neighbour is written as u[x+1, y-1]");
    }
    result.where[letter] = index.where;
    for (const double value : Resolver(names_, Context::constant).constants(index).values) {
      const std::optional<Index> whole = as_whole(value);
      if (!whole) {
        fail(index.where, fmt::format("an index must be a whole number, not {}", value),
             "it counts cells or steps, as in u[x+1] and u[t-1], whatever dx and dt are");
      }
      result.values[letter].push_back(*whole);
    }
  }
  return result;
}

std::vector<int> Resolver::picked(const Indices& indices, int channels, const Syntax& syntax) const {
  if (indices.values[kChannel].empty()) return all_channels(channels);
  std::vector<int> result;
  for (const Index channel : indices.values[kChannel]) {
    if (channel < 0 || channel >= channels) {
      fail(indices.where[kChannel],
           fmt::format("{} has {}, so there is no channel {}", subject_of(syntax),
                       counted(channels, "channel"), channel),
           "channels count from 0; a neighbour is written as u[x+1]");
    }
    result.push_back(static_cast<int>(channel));
  }
  return result;
}

Resolver::Value Resolver::indexed(const Syntax& syntax) {
  const bool is_named = syntax.kind == Syntax::Kind::index;
  // A profile's values run over taps, not channels, so only a constant's own channels can be picked there.
  Resolver for_constants(names_, Context::constant);
  Resolver& resolver = context_ == Context::profile ? for_constants : *this;
  const Value base = is_named ? resolver.named(syntax) : resolver.visit(syntax.operands[0]);
  const Indices given = indices(std::span(syntax.operands).subspan(is_named ? 0 : 1));
  if (context_ == Context::profile && (given.values[kChannel].size() != 1 || given.shifts())) {
    fail(syntax.where, fmt::format("in a profile, {} cannot take these indices", subject_of(syntax)),
         "a list param takes one index, a channel: b[2]");
  }
  if (context_ == Context::init && base.reads_fields && (given.shifts() || given.has_offset(kTime))) {
    fail(syntax.where, "a starting value reads other fields only at its own cell, as they start",
         "compute it in a stage under 'setup'");
  }
  if (context_ == Context::boundary && base.reads_fields && (given.shifts() || given.has_offset(kTime))) {
    fail(syntax.where, "a boundary value reads fields only on the wall, as they are now",
         "compute this into a field in a stage, and read that field here");
  }
  if (plain_read(*base.term) != nullptr) return moved(base, given, syntax);
  const Value value = shifted(base, given, syntax);
  return channels_of(value, picked(given, value.term->channels, syntax), syntax.where);
}

// One for all channels, or one for each. A single channel stretches to as many as there are shifts.
std::vector<Index3> Resolver::shifts_of(const Indices& indices, std::size_t channels) const {
  std::vector<Index3> result(1);
  for (const int axis : {kZ, kY, kX}) {
    const std::vector<Index>& shifts = indices.values[axis];
    if (shifts.size() > 1) {
      if (channels != 1 && channels != shifts.size()) {
        fail(indices.where[axis], fmt::format("{} shifts cannot move {} channels", shifts.size(), channels),
             "a list gives one shift for each channel");
      }
      result.resize(channels = shifts.size(), Index3(result[0]));
    }
    for (std::size_t c = 0; c < result.size() && !shifts.empty(); ++c)
      result[c][axis] = shifts[shifts.size() == 1 ? 0 : c];
  }
  return result;
}

void Resolver::require_in_reach(const Offsets& shifts, const Indices& indices) const {
  for (const int axis : {kZ, kY, kX}) {
    const Index reach = shifts.reach()[axis];
    if (reach <= limits::kReach) continue;
    fail(indices.where[axis],
         fmt::format("this reaches {} cells away; the limit is {}", reach, limits::kReach));
  }
}

int Resolver::level_of(int level, const Indices& indices) const {
  const std::vector<Index>& steps = indices.values[kTime];
  if (steps.empty()) return level;
  const Position& where = indices.where[kTime];
  if (steps.size() > 1)
    fail(where, "all channels must be read at the same time, so a list cannot stand here");
  const Index moved = level - steps[0];
  if (moved < 0)
    fail(where, "a field's future cannot be read",
         "the name on the left of a stage is already the new value");
  if (moved > limits::kPastLevels) {
    fail(where,
         fmt::format("this reads {} steps back; the limit is {} past levels", moved, limits::kPastLevels));
  }
  return static_cast<int>(moved);
}

Resolver::Value Resolver::moved(const Value& base, const Indices& indices, const Syntax& syntax) {
  term::FieldRead read = *plain_read(*base.term);
  const std::vector<Index3> shifts = shifts_of(indices, read.reads.size());
  if (read.reads.size() == 1) read.reads.resize(shifts.size(), term::ChannelRead(read.reads[0]));
  for (std::size_t c = 0; c < read.reads.size(); ++c)
    read.reads[c].shift = read.reads[c].shift + shifts[shifts.size() == 1 ? 0 : c];
  require_in_reach(Offsets::of(read.reads), indices);
  read.level = level_of(read.level, indices);
  std::vector<term::ChannelRead> chosen;
  for (const int c : picked(indices, static_cast<int>(read.reads.size()), syntax))
    chosen.push_back(read.reads[c]);
  const int channels = static_cast<int>(chosen.size());
  read.reads = std::move(chosen);
  return make(std::move(read), {}, channels, syntax.where);
}

Resolver::Value Resolver::shifted(Value base, const Indices& indices, const Syntax& syntax) {
  if (base.is_random && (indices.shifts() || indices.has_offset(kTime)))
    fail(syntax.where, "random numbers cannot be shifted", kDrawIntoAField);
  if (indices.has_offset(kTime)) {
    if (base.reads_clock) {
      fail(indices.where[kTime],
           fmt::format("{} reads the time, a scalar or a reduction, and those have no past levels",
                       subject_of(syntax)),
           "compute it into a field, and read that field's past level");
    }
    base.term = earlier(base.term, indices);
  }
  const auto shift_by = [&](const Value& value, const Index3& shift) {
    if (shift == Index3{} || value.term->value() != nullptr) return value;
    Value result = make(term::Shifted{shift}, {value}, value.term->channels, syntax.where);
    result.shifts = value.shifts.moved(shift);
    require_in_reach(result.shifts, indices);
    return result;
  };
  const std::vector<Index3> shifts = shifts_of(indices, base.term->channels);
  const int count = static_cast<int>(shifts.size());
  if (count == 1) return shift_by(base, shifts[0]);
  if (base.term->channels == 1) base = channels_of(base, std::vector(count, 0), syntax.where);
  if (base.term->value() != nullptr) return base;
  // The plan computes the base again at each shift.
  spend((count - 1) * std::ssize(parts_of(*base.term)), syntax.where);
  std::vector<Value> parts;
  parts.reserve(count);
  for (int c = 0; c < count; ++c) parts.push_back(shift_by(channels_of(base, {c}, syntax.where), shifts[c]));
  return make(term::Stack{}, parts, count, syntax.where);
}

TermPtr Resolver::earlier(const TermPtr& term, const Indices& indices) {
  TermRewriter rewriter([&](const TermPtr& part) -> TermPtr {
    spend(1, indices.where[kTime]);
    if (!part->is<term::FieldRead>()) return nullptr;
    term::FieldRead read = std::get<term::FieldRead>(part->node);
    read.level = level_of(read.level, indices);
    return terms_.make(std::move(read), {}, part->channels, indices.where[kTime]);
  });
  return rewriter.rewrite(term, terms_);
}

Resolver::Value Resolver::channels_of(const Value& base, const std::vector<int>& chosen,
                                      const Position& where) {
  if (chosen == all_channels(base.term->channels)) return base;
  if (!base.term->is<term::Stack>() || chosen.size() > 1)
    return make(term::Picked{chosen}, {base}, static_cast<int>(chosen.size()), where);
  Value item = base;
  item.term = base.term->operands[chosen[0]];
  return item;
}

Resolver::Value Resolver::convolved(const Symbol& kernel, const Syntax& call) {
  require(Needs::cells, call);
  if (context_ == Context::init) {
    fail(call.where, "a starting value cannot apply a kernel", "compute it in a stage under 'setup'");
  }
  const Stencil& stencil = names_.problem().stencils[kernel.index];
  // An adjoint reads its argument inside the grid only, so the compiler may store any in a field.
  const bool takes_any = stencil.adjoint_of.has_value();
  Value argument = arguments(call, 1)[0];
  if (argument.is_random && !takes_any)
    fail(call.where, "a kernel cannot be applied to random numbers", kDrawIntoAField);
  if (takes_any && stencil.mixes_channels && argument.term->channels == 1 && !argument.reads_fields)
    argument = channels_of(argument, std::vector(stencil.inputs, 0), call.where);
  const int channels = argument.term->channels;
  if (stencil.mixes_channels && stencil.inputs != channels) {
    fail(call.where,
         fmt::format("the kernel {} takes {}, but its argument has {}", in_quotes(kernel.name),
                     counted(stencil.inputs, "channel"), channels),
         "check the field's 'channels', and the kernel's 'layout': tensorflow is [z, y, x, in, out], "
         "pytorch is [out, in, z, y, x]");
  }
  const int outputs = stencil.mixes_channels ? stencil.outputs : channels;
  const term::FieldRead* plain = plain_read(*argument.term);
  if (plain == nullptr && !takes_any && stencil.method == Method::fft &&
      std::ranges::max(reach(stencil)) > limits::kReach) {
    fail(call.operands[0].where,
         fmt::format("the kernel {} is applied by FFT, so its argument must be a field",
                     in_quotes(kernel.name)),
         "compute it into a field in an earlier stage, and apply the kernel to that field");
  }
  if (plain == nullptr) return make(term::Convolved{kernel.index}, {argument}, outputs, call.where);
  term::FieldRead read = *plain;
  read.stencil = kernel.index;
  return make(std::move(read), {}, outputs, call.where);
}

}  // namespace fp64sim
