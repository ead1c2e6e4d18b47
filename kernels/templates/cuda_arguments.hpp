// What the host hands to CUDA kernels. Both sides compile this text, so that they agree on every byte.
// Triples are in array order: z, y, x.
namespace gpu {

// The box of a launch. Buffers are passed as pointers to channel 0 of its first cell.
struct Frame {
  long long shape[3];  // of the whole grid
  long long lo[3];     // the global indices of the first cell
  long long extent[3];
  long long stride[3];
  long long channel;  // the stride
  unsigned tiles[3];  // that cover the box
  unsigned all_tiles;
};

// For the streaming kernel, in cells from the box's first.
struct March {
  int chunk;  // planes in a tile
  int shift;  // tiles start this far before the box in x, where a row is aligned
  int first_readable[3];
  int last_readable[3];
  int inner_lo[3];  // outside this box the steps before the last give zero, like a wall
  int inner_hi[3];
};

// A queue of three planes is back in the same registers after this many moves, so it is never copied.
constexpr int kMovesPerRound = 3;

// The axes are in the order that threads take them, fastest first.
struct CopiedBox {
  const double* from;
  double* to;
  long long from_strides[4];
  long long to_strides[4];
  long long extent[4];
  long long first_block;
};

constexpr int kCopyThreads = 256;
constexpr int kCopiesPerThread = 4;
constexpr int kFewBoxes = 32;
constexpr int kManyBoxes = 256;

struct CellsArguments {
  const double* offsets;
  const double* from;
  double* to;
  double amount;
  long long count;
};

constexpr int kTotalWords = 72;

}  // namespace gpu
