// What the host hands to the kernel in convert.cuh. Both sides compile this text.
namespace gpu {

constexpr int kConvertThreads = 256;
constexpr int kMostConvertedAxes = 8;

// The kinds are DLPack's.
constexpr long long kSigned = 0, kUnsigned = 1, kFloat = 2, kBrainFloat = 4, kBoolean = 6;

struct Numbers {
  void* data;
  long long kind;
  long long bits;
  long long strides[kMostConvertedAxes];  // in numbers
};

struct Conversion {
  Numbers from;
  Numbers to;  // floats of 32 or 64 bits
  long long extent[kMostConvertedAxes];
  long long axes;
  long long count;
  unsigned long long*
      largest;  // if set, the values are rounded to float32, and this takes their largest size
};

}  // namespace gpu
