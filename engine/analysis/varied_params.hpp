// The params that a gradient varies, in terms that the host works out before the run.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/ir/problem.hpp"

namespace fp64sim {

bool is_varied(const Term& term);          // whether it holds such a param
bool is_always_zero(const TermPtr& term);  // the number 0, whatever values those take

using ParamCotangents = std::map<std::string, std::vector<double>>;  // by name, and then by channel

// For a term of numbers and params: adds the cotangent times the term's derivative by each param that it
// names. A term of one channel stretches to as many as the cotangent has.
void add_cotangents_of_params(const TermPtr& term, std::span<const double> cotangent,
                              ParamCotangents& params);

// Adds to each param what it owes through the formulas of others.
void add_cotangents_through_formulas(std::span<const Param> formulas, ParamCotangents& params);

std::vector<std::string> params_named_in(const Term& term);

}  // namespace fp64sim
