#pragma once

namespace fp64sim {

// When a backend that can also interpret its passes compiles them. The bits are the same.
enum class Compiling {
  never,         // it takes what the kernel cache has
  when_it_pays,  // beside the run, once interpreting a piece has cost enough
  first,         // before it runs any, or else it throws
  tuned_first,   // likewise, and for the layout at hand even where that is small
};

}  // namespace fp64sim
