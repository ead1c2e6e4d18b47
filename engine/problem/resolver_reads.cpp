// Fields, their indices, and kernels applied to them.
#include <fmt/core.h>

#include <algorithm>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "engine/problem/resolver.hpp"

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

}  // namespace

// For each of z, y, x, t and the channel: no number, one, or a list.
struct Resolver::Indices {
  std::array<std::vector<Index>, 5> values;
  std::array<Position, 5> where;
};

Resolver::Value Resolver::whole_field(const Symbol& symbol, const Syntax& syntax) {
  require(Needs::cells, syntax);
  const std::vector<Field>& fields = names_.problem().fields;
  if (symbol.index >= std::ssize(fields)) {
    fail(syntax.where, fmt::format("{} has no starting value yet", in_quotes(symbol.name)),
         "a starting value reads only the fields declared above its own");
  }
  const Field& field = fields[symbol.index];
  if (field.scratch && place_ == Place::init) {
    fail(syntax.where,
         fmt::format("{} is a scratch field, so it has no starting value", in_quotes(field.name)));
  }
  term::FieldRead read{symbol.index, 0, {}, std::nullopt};
  for (int c = 0; c < field.channels; ++c) read.reads.push_back({c, {}});
  return make(std::move(read), {}, field.channels, syntax.where);
}

Resolver::Indices Resolver::indices(const Syntax& syntax) {
  Indices result;
  for (Syntax index : syntax.operands) {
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
    for (const double value : Resolver(names_, Place::constant).constants(index).values) {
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
           fmt::format("{} has {}, so there is no channel {}", in_quotes(syntax.name),
                       counted(channels, "channel"), channel),
           "channels count from 0; a neighbour is written as u[x+1]");
    }
    result.push_back(static_cast<int>(channel));
  }
  return result;
}

Resolver::Value Resolver::indexed(const Syntax& syntax) {
  // A profile's values run over taps, not channels, so only a constant's own channels can be picked there.
  const Value base =
      place_ == Place::profile ? Resolver(names_, Place::constant).named(syntax) : named(syntax);
  const Indices given = indices(syntax);
  const auto* read = std::get_if<term::FieldRead>(&base.term->node);
  if (read != nullptr && !read->stencil) return moved(base, given, syntax);
  const std::vector<double>* values = values_of(base);
  if (values == nullptr || syntax.operands.size() != 1 || given.values[kChannel].empty() ||
      (place_ == Place::profile && given.values[kChannel].size() > 1)) {
    fail(syntax.where,
         fmt::format("{} is not a field, so it cannot take these indices", in_quotes(syntax.name)),
         values != nullptr ? "a list param takes one index, a channel: b[2]"
                           : "compute it into a field in an earlier stage");
  }
  std::vector<double> chosen;
  for (const int channel : picked(given, base.term->channels, syntax)) chosen.push_back((*values)[channel]);
  return constant(std::move(chosen), syntax.where, {base});
}

Resolver::Value Resolver::moved(const Value& base, const Indices& indices, const Syntax& syntax) {
  term::FieldRead read = std::get<term::FieldRead>(base.term->node);
  for (const int axis : {kZ, kY, kX}) {
    const std::vector<Index>& shifts = indices.values[axis];
    if (shifts.empty()) continue;
    if (read.reads.size() == 1) read.reads.resize(shifts.size(), read.reads[0]);
    if (shifts.size() != 1 && shifts.size() != read.reads.size()) {
      fail(indices.where[axis],
           fmt::format("{} shifts cannot move {} channels", shifts.size(), read.reads.size()),
           "a list gives one shift for each channel");
    }
    for (std::size_t c = 0; c < read.reads.size(); ++c) {
      Index& shift = read.reads[c].shift[axis];
      shift += shifts[shifts.size() == 1 ? 0 : c];
      if (std::abs(shift) <= limits::kReach) continue;
      fail(indices.where[axis],
           fmt::format("this reaches {} cells away; the limit is {}", std::abs(shift), limits::kReach));
    }
  }
  if (const std::vector<Index>& steps = indices.values[kTime]; !steps.empty()) {
    const Position& where = indices.where[kTime];
    if (steps.size() > 1)
      fail(where, "all channels must be read at the same time, so a list cannot stand here");
    const Index level = read.level - steps[0];
    if (level < 0) {
      fail(where, "a field's future cannot be read",
           "the name on the left of a stage is already the new value");
    }
    if (level > limits::kPastLevels) {
      fail(where,
           fmt::format("this reads {} steps back; the limit is {} past levels", level, limits::kPastLevels));
    }
    read.level = static_cast<int>(level);
  }
  std::vector<term::ChannelRead> chosen;
  for (const int c : picked(indices, static_cast<int>(read.reads.size()), syntax))
    chosen.push_back(read.reads[c]);
  const auto is_shifted = [](const term::ChannelRead& each) { return each.shift != Index3{}; };
  if (place_ == Place::init && (read.level > 0 || std::any_of(chosen.begin(), chosen.end(), is_shifted))) {
    fail(syntax.where, "a starting value reads other fields only at its own cell, as they start",
         "compute it in a stage under 'setup'");
  }
  const int channels = static_cast<int>(chosen.size());
  read.reads = std::move(chosen);
  return make(std::move(read), {}, channels, syntax.where);
}

Resolver::Value Resolver::convolved(const Symbol& kernel, const Syntax& call) {
  require(Needs::cells, call);
  if (place_ == Place::init) {
    fail(call.where, "a starting value cannot apply a kernel", "compute it in a stage under 'setup'");
  }
  const Value argument = arguments(call, 1)[0];
  const auto* plain = std::get_if<term::FieldRead>(&argument.term->node);
  if (plain == nullptr || plain->stencil) {
    fail(call.operands[0].where,
         fmt::format("the argument of the kernel {} must be a field", in_quotes(kernel.name)),
         "compute it into a field in an earlier stage, and apply the kernel to that field");
  }
  const Stencil& stencil = names_.problem().stencils[kernel.index];
  const int channels = argument.term->channels;
  if (stencil.mixes_channels && stencil.inputs != channels) {
    fail(call.where,
         fmt::format("the kernel {} takes {}, but its argument has {}", in_quotes(kernel.name),
                     counted(stencil.inputs, "channel"), channels),
         "check the field's 'channels', and the kernel's 'layout': tensorflow is [z, y, x, in, out], "
         "pytorch is [out, in, z, y, x]");
  }
  term::FieldRead read = *plain;
  read.stencil = kernel.index;
  return make(std::move(read), {}, stencil.mixes_channels ? stencil.outputs : channels, call.where);
}

}  // namespace fp64sim
