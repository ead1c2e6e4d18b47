// Between the public interface's arrays and the engine's.
#pragma once

#include <functional>
#include <string_view>

#include "engine/exec/executor.hpp"
#include "fp64sim/array.hpp"
#include "io/arrays/array.hpp"

namespace fp64sim {

// Of the view, or of C order if it gives none. Throws ConfigError if the view makes no sense.
Extents strides_of(const ArrayView& view);

Array borrowed_array(const ArrayView& view);  // valid for as long as the view is
Array copied_array(const ArrayView& view);    // on the same GPU, if any. Of slabs it keeps only their reader

// If the view has labels, the same values as [z, y, x] or [z, y, x, channels].
ArrayView by_its_labels(const ArrayView& view, std::string_view field);

Extents field_shape(const Index3& cells, int channels);  // as in a checkpoint

// Collective. Each rank's `fill` sets its own values of a new array, and then all ranks have all of them.
// Ranks in one process share the array.
NdArray assembled_array(const Extents& shape, const std::function<void(const NdArray&)>& fill);

// Throws ConfigError unless `name` is among `names`, and returns its place. `noun` is "field", say.
std::size_t place_of(std::string_view name, const std::vector<std::string>& names, std::string_view noun);
void require_level(std::string_view field, int level, int past_levels);

}  // namespace fp64sim
