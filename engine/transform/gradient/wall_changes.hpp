// How a read across a wall changes with a param or a scalar that the wall reads.
//
// Ghosts are linear in the walls' values. So their change is the same read of an empty field, whose walls
// have the values' derivatives. Robin's ghost changes with h too, by 2 a' (g - u) / (1 + a)^2, where a is h
// times the ghost's distance from the wall, and u is its source.
#pragma once

#include <map>

#include "engine/transform/gradient/shares.hpp"

namespace fp64sim::gradient {

// Of a wall's value or its h, which may be null.
std::map<Uniform, Expression> derivatives_of(Workspace& workspace, const TermPtr& value);

// Each has the channels of the read, which is a term::FieldRead.
std::map<Uniform, Expression> changes_through_walls(Workspace& workspace, const TermPtr& read);

}  // namespace fp64sim::gradient
