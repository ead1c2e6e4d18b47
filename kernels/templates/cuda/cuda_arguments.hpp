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

// DeviceScalars of engine/backend/backend.hpp.
struct Scalars {
  unsigned long long* totals;
  const double* derived;
  const double* stopped;
};

// LoopState of engine/backend/accelerator.hpp.
struct LoopState {
  double stopped, passes, holds, non_finite;
};

struct Derivation {
  double* values;
  LoopState* loop;  // if the first value is a loop's condition
  long long passes;
  long long stops_if_non_finite;
};

// For the streaming kernel, in cells from the box's first.
struct March {
  long long box_offset;  // from the block's first cell
  int chunk;             // planes in a tile
  int shift;             // tiles start this far before the box in x, where a row is aligned
  int first_readable[3];
  int last_readable[3];
  int quiet_begin;  // these planes need no care, but for points
  int quiet_end;
};

// A CellList of engine/backend/backend.hpp.
struct Points {
  const double* offsets;
  const double* weights;
  const double* sources;
  double* values;  // of a probe; of sources, their amounts if those are in a table
  int count;
  int first_amount;  // among the uniforms
  int lo[3];         // its bounds, from the box's first cell
  int hi[3];
};

// A queue of three planes is back in the same registers after this many moves, so it is never copied.
// A ring of asynchronous copies has as many planes.
constexpr int kMovesPerRound = 3;

constexpr int kListedGhostWords = 2;  // of shared memory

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

constexpr int kMostSources = 64;

struct PointArguments {
  Points points;
  double* channel;
  double amounts[kMostSources];
};

// A GridTransfer. The triples are by z, y and x.
struct Transfer {
  double* fine;
  double* coarse;
  long long fine_strides[3];
  long long coarse_strides[3];
  long long fine_extent[3];
  long long joined[3];  // 1 or 2
  long long is_restriction;
};

// Memory to fill with random numbers, or to take a fingerprint of. The axes are channel, z, y and x.
struct Region {
  double* first;
  long long strides[4];
  long long extent[4];
  unsigned long long seed;
  unsigned long long* fingerprint;
  long long is_awkward;
};

constexpr int kTotalWords = 72;

}  // namespace gpu
