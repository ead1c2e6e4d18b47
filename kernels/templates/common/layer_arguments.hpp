// What the kernel of a layer (engine/plan/layer.hpp) is given. The host compiles this text too.
#ifndef FP64SIM_LAYER_ARGUMENTS
#define FP64SIM_LAYER_ARGUMENTS

namespace fp64sim {

// A few neighbouring outputs with the same taps. Their weights are [tap][width], with zeros past `outputs`.
struct Panel {
  long long first_tap, taps;
  long long first_weight, width;
  long long first_output, outputs;
  double start;  // of its sums; +0 unless its width is 1
};

// Triples are in storage order, and distances count doubles.
struct LayerArguments {
  const double* input;  // these two at the box's first cell
  double* output;
  long long extent[3];
  long long plane, row, channel;
  const Panel* panels;
  long long panel_count;
  const long long* taps;  // from a cell's channel 0
  const double* weights;
  const double* biases;  // by the output's channel
};

}  // namespace fp64sim

#endif
