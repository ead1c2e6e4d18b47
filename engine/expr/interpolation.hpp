// A table's value and slope, for every backend. The table is an array of doubles, which lookup_table.cpp
// lays out, and a kernel gets only its address. So its size does not matter to the compiler.
//
// T is a double or a vector of them. Generated kernels compile this text after their own prelude.
#ifndef FP64SIM_INTERPOLATION
#define FP64SIM_INTERPOLATION

#ifndef FP64SIM_INLINE
#include "engine/expr/elementary.hpp"
#endif

namespace op::interpolation {

// The array has these numbers, then the rows, and then the buckets. These cut the range into equal parts,
// and each holds the place of the last row before it. A place counts doubles from the first row.
enum Header { kFirst, kLast, kRule, kLastRow, kBucketsPerUnit, kLastBucket, kFirstStride, kRows = 8 };
enum Row { kArgument, kValue, kSlopeAfter, kSlopeAt, kRowLength };
constexpr double kContinues = 0, kHolds = 1, kRepeats = 2;

template <class T>
FP64SIM_INLINE T filled(double value) {
  return value - T{};
}

// An address is a whole number below 2^53, and the same in all lanes.
template <class T>
FP64SIM_INLINE const double* array_at(T address) {
  if constexpr (sizeof(T) == sizeof(double)) {
    return reinterpret_cast<const double*>(static_cast<unsigned long long>(address));  // NOLINT
  } else {
    return array_at(address[0]);
  }
}

template <class T>
FP64SIM_INLINE T gathered(const double* array, T places) {
  const auto whole = to_bits(places + 0x1p52) & 0xffffffffULL;
  if constexpr (sizeof(T) == sizeof(double)) {
    return array[whole];
  } else {
    T values{};
    _Pragma("GCC unroll 8") for (unsigned lane = 0; lane < sizeof(T) / sizeof(double); ++lane) values[lane] =
        array[whole[lane]];
    return values;
  }
}

// The nearest argument in the table, or the one that is whole periods away. NaN stays.
template <class T>
FP64SIM_INLINE T within(const double* table, T x) {
  const T first = filled<T>(table[kFirst]), last = filled<T>(table[kLast]);
  if (table[kRule] == kRepeats) {
    const T period = last - first;
    x = op::fma(-op::floor((x - first) / period), period, x);
    x = x < first ? x + period : x;
  }
  x = x < first ? hidden(first) : x;
  return last < x ? hidden(last) : x;
}

template <class T>
FP64SIM_INLINE T bucket_of(const double* table, T x) {
  const T bucket = op::floor((x - table[kFirst]) * table[kBucketsPerUnit]);
  return bucket < table[kLastBucket] ? bucket : filled<T>(table[kLastBucket]);
}

// Three numbers of the last row that does not lie after x.
template <class T>
struct Found {
  T argument, wanted, slope;
};

template <int wanted, class T>
FP64SIM_INLINE Found<T> find(const double* table, T x) {
  const double* rows = table + kRows;
  const auto last_row = static_cast<long long>(table[kLastRow]);
  if (table[kFirstStride] == 0) {  // a few rows, for which all lanes share their loads
    Found<T> found{filled<T>(rows[kArgument]), filled<T>(rows[wanted]), filled<T>(rows[kSlopeAfter])};
    for (const double* row = rows + kRowLength; row <= rows + last_row; row += kRowLength) {
      const auto has_passed = row[kArgument] <= x;
      found.argument = has_passed ? hidden(filled<T>(row[kArgument])) : found.argument;
      found.wanted = has_passed ? filled<T>(row[wanted]) : found.wanted;
      found.slope = has_passed ? filled<T>(row[kSlopeAfter]) : found.slope;
    }
    return found;
  }
  // Bisection within the bucket. For evenly spaced rows that is one try.
  T place = gathered(rows + last_row + kRowLength, bucket_of(table, x));
  for (double stride = table[kFirstStride]; stride >= double{kRowLength}; stride *= 0.5) {
    const T next = place + stride < table[kLastRow] ? place + stride : filled<T>(table[kLastRow]);
    place = gathered(rows + kArgument, next) <= x ? next : place;
  }
  return {gathered(rows + kArgument, place), gathered(rows + wanted, place),
          gathered(rows + kSlopeAfter, place)};
}

}  // namespace op::interpolation

namespace op {

// A table that ends the run when it is left still needs values outside, for the trial steps of a solver and
// for the ghost beyond a wall. There it goes on with its last slope, but so that it never changes sign:
// y + rise away from 0, and y / (1 - rise / y) towards it.
template <class T>
FP64SIM_FUNCTION T table(T x, T address) {
  using namespace interpolation;
  const double* array = array_at(address);
  const T inside = within(array, x);
  const Found<T> row = find<kValue>(array, inside);
  const T y = op::fma(inside - row.argument, row.slope, row.wanted);
  if (array[kRule] != kContinues || !any_lane(x != inside)) return y;
  const T rise = row.slope * (x - inside);
  return x == inside ? y : (rise * y < 0.0 ? y / (1.0 - rise / y) : y + rise);
}

// At a row it is the mean of the slopes on both sides.
template <class T>
FP64SIM_FUNCTION T table_slope(T x, T address) {
  using namespace interpolation;
  const double* array = array_at(address);
  const T inside = within(array, x);
  const Found<T> row = find<kSlopeAt>(array, inside);
  // NOLINTBEGIN(misc-redundant-expression): NaN differs from itself
  const T slope = inside == row.argument ? row.wanted : (inside == inside ? row.slope : inside);
  if (array[kRule] == kRepeats || !any_lane(x != inside)) return slope;
  if (array[kRule] == kHolds) return x == inside || x != x ? slope : T{};
  // NOLINTEND(misc-redundant-expression)
  const T y = find<kValue>(array, inside).wanted, rise = slope * (x - inside);
  const T shrinking = 1.0 - rise / y;
  return rise * y < 0.0 ? slope / (shrinking * shrinking) : slope;
}

}  // namespace op

#endif
