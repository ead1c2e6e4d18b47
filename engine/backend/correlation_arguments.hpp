// What a correlation's kernels are given. Generated kernels compile this text too, so it includes nothing.
#ifndef FP64SIM_CORRELATION_ARGUMENTS
#define FP64SIM_CORRELATION_ARGUMENTS

namespace fp64sim {

// The sums of some taps with some outputs. That of tap t and output o is number `first_sum + t * apart + o`.
struct SumPatch {
  long long first_tap, taps;
  long long first_output, outputs;
  long long first_sum, apart;
};

// A box of whole tiles. Triples are in the order of CorrelationOrder::axes, and distances count doubles.
struct CorrelatedBox {
  long long extent[3], tile[3], tiles[3];
  long long strides[3], channel;  // of both arrays
  long long channels_in_a_sum, lanes;
  long long sums;  // of each tile
};

struct CorrelationArguments {
  CorrelatedBox box;
  const long long* taps;  // from a cell's channel 0 to the value that each tap reads
  const double* input;    // these two point to channel 0 of the box's first cell
  const double* cotangent;
  double* sums;    // [tile][sum]
  long long adds;  // to what `sums` holds
};

}  // namespace fp64sim

#endif
