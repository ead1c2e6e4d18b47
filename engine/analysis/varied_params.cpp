#include "engine/analysis/varied_params.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "engine/ir/derivatives.hpp"

namespace fp64sim {
namespace {

void add_by_channel(std::span<const double> values, int channels, std::vector<double>& sums) {
  sums.resize(channels);
  for (std::size_t i = 0; i < values.size(); ++i) sums[channels == 1 ? 0 : i] += values[i];
}

// What an operand of the term gets. A cotangent of 0 stays 0, so a branch that is not taken may hold NaN.
std::vector<double> cotangent_of_operand(const Term& term, int which, const std::vector<double>& cotangent) {
  std::vector<double> own(term.operands[which]->channels);
  if (const auto* picked = std::get_if<term::Picked>(&term.node)) {
    for (int channel = 0; channel < term.channels; ++channel)
      own[picked->channels[channel]] += cotangent[channel];
    return own;
  }
  if (term.is<term::Stack>()) return {cotangent[which]};
  if (term.is<term::ChannelSum>()) return std::vector(own.size(), cotangent.front());
  if (term.is<term::Shifted>()) return cotangent;
  const std::optional<algebra::Expression> product =
      times_derivative(std::make_shared<const Term>(term), which,
                       algebra::make_term(term::Constant{cotangent}, {}, term.channels));
  if (!product) return own;
  const std::vector<double>& values = *product->term->value();
  own.resize(term.channels);
  for (std::size_t i = 0; i < own.size(); ++i)
    own[i] = cotangent[i] == 0 ? 0 : values[values.size() == 1 ? 0 : i];
  return own;
}

}  // namespace

bool is_varied(const Term& term) {
  return term.contains<term::Param>() && any_part(term, [](const Term& part) {
           const auto* param = std::get_if<term::Param>(&part.node);
           return param != nullptr && param->is_varied;
         });
}

bool is_always_zero(const TermPtr& term) {
  return algebra::Expression(term).number() == 0.0 && !is_varied(*term);
}

std::vector<std::string> params_named_in(const Term& term) {
  std::set<std::string> names;
  for (const Term* part : parts_of(term)) {
    if (const auto* param = std::get_if<term::Param>(&part->node)) names.insert(param->name);
  }
  return {names.begin(), names.end()};
}

void add_cotangents_of_params(const TermPtr& term, std::span<const double> cotangent,
                              ParamCotangents& params) {
  std::unordered_map<const Term*, std::vector<double>> cotangents;
  add_by_channel(cotangent, term->channels, cotangents[term.get()]);
  const std::vector<const Term*> parts = parts_of(*term);
  for (auto each = parts.rbegin(); each != parts.rend(); ++each) {
    const Term& part = **each;
    if (!part.contains<term::Param>()) continue;
    const std::vector<double> own = std::move(cotangents.at(&part));
    if (const auto* param = std::get_if<term::Param>(&part.node))
      add_by_channel(own, part.channels, params[param->name]);
    for (int which = 0; which < std::ssize(part.operands); ++which) {
      const Term& operand = *part.operands[which];
      if (operand.contains<term::Param>())
        add_by_channel(cotangent_of_operand(part, which, own), operand.channels, cotangents[&operand]);
    }
  }
}

// A param's turn comes when all that read it have had theirs.
void add_cotangents_through_formulas(std::span<const Param> formulas, ParamCotangents& params) {
  std::map<std::string, const Param*> by_name;
  std::map<std::string, int> readers;
  for (const Param& param : formulas) {
    by_name[param.name] = &param;
    for (const std::string& name : params_named_in(*param.formula)) ++readers[name];
  }
  std::vector<const Param*> ready;
  for (const Param& param : formulas) {
    if (!readers.contains(param.name)) ready.push_back(&param);
  }
  while (!ready.empty()) {
    const Param& param = *ready.back();
    ready.pop_back();
    if (params.contains(param.name)) add_cotangents_of_params(param.formula, params.at(param.name), params);
    for (const std::string& name : params_named_in(*param.formula)) {
      if (--readers.at(name) == 0) ready.push_back(by_name.at(name));
    }
  }
}

}  // namespace fp64sim
