// The QR algorithm with Wilkinson's shift, on a balanced Hessenberg matrix. Unlike powers of the matrix, it
// finds a double root on the unit circle, which every wave equation has, to 1e-8.
#include "engine/analysis/stability/spectral_radius.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

namespace fp64sim::stability {
namespace {

double rough_size(Complex z) { return std::abs(z.real()) + std::abs(z.imag()); }

// The unitary matrix that takes (a, b) to (length, 0).
struct Givens {
  Givens(Complex a, Complex b) {
    const double length = std::sqrt(std::norm(a) + std::norm(b));
    if (length > 0) std::tie(c, s) = std::pair(a / length, b / length);
  }

  Complex c = 1;
  Complex s = 0;
};

class EigenSolver {
 public:
  EigenSolver(std::vector<Complex> entries, int size)
      : entries_(std::move(entries)), stride_(size), size_(size) {}

  double radius() {
    balance();
    double scale = 0;
    for (const Complex entry : entries_) scale += rough_size(entry);
    if (scale == 0 || !std::isfinite(scale)) return scale == 0 ? 0 : HUGE_VAL;
    for (Complex& entry : entries_) entry /= scale;
    make_hessenberg();
    double largest = 0;
    for (; size_ > 2; --size_) {
      if (!split_off_last_row()) return std::numeric_limits<double>::quiet_NaN();
      largest = std::max(largest, std::abs(at(size_ - 1, size_ - 1)));
    }
    for (const Complex root : roots_of_corner()) largest = std::max(largest, std::abs(root));
    return largest * scale;
  }

 private:
  Complex& at(int row, int column) { return entries_[static_cast<std::size_t>(row) * stride_ + column]; }

  // Fields in SI units may differ by 1e20.
  void balance() {
    constexpr int kMostSweeps = 32;
    bool has_changed = true;
    for (int sweep = 0; has_changed && sweep < kMostSweeps; ++sweep) {
      has_changed = false;
      for (int i = 0; i < size_; ++i) {
        double row = 0, column = 0;
        for (int j = 0; j < size_; ++j) {
          row += j != i ? rough_size(at(i, j)) : 0;
          column += j != i ? rough_size(at(j, i)) : 0;
        }
        if (!std::isnormal(row) || !std::isnormal(column)) continue;
        const double factor = std::ldexp(1, (std::ilogb(row) - std::ilogb(column)) / 2);
        if (factor == 1) continue;
        has_changed = true;
        for (int j = 0; j < size_; ++j) {
          at(i, j) /= factor;
          at(j, i) *= factor;
        }
      }
    }
  }

  // These two act on a row or a column and the next.
  void turn_rows(int first, const Givens& turn) {
    for (int j = 0; j < size_; ++j) {
      const Complex a = at(first, j), b = at(first + 1, j);
      at(first, j) = std::conj(turn.c) * a + std::conj(turn.s) * b;
      at(first + 1, j) = turn.c * b - turn.s * a;
    }
  }

  void turn_columns(int first, const Givens& turn) {
    for (int i = 0; i < size_; ++i) {
      const Complex a = at(i, first), b = at(i, first + 1);
      at(i, first) = a * turn.c + b * turn.s;
      at(i, first + 1) = b * std::conj(turn.c) - a * std::conj(turn.s);
    }
  }

  void make_hessenberg() {
    for (int column = 0; column + 2 < size_; ++column) {
      for (int row = size_ - 2; row > column; --row) {
        const Givens turn(at(row, column), at(row + 1, column));
        turn_rows(row, turn);
        turn_columns(row, turn);
      }
    }
  }

  // Of the last two rows and columns. The first is the nearer to the last entry.
  std::array<Complex, 2> roots_of_corner() {
    const int last = size_ - 1;
    const Complex half_gap = (at(last - 1, last - 1) - at(last, last)) / 2.0;
    Complex root = std::sqrt(half_gap * half_gap + at(last - 1, last) * at(last, last - 1));
    if (std::norm(half_gap + root) < std::norm(half_gap - root)) root = -root;
    return {at(last, last) + half_gap - root, at(last, last) + half_gap + root};
  }

  bool split_off_last_row() {
    constexpr int kMostIterations = 200, kOddShiftEvery = 10;  // an odd shift breaks a cycle
    std::vector<Givens> turns;
    for (int iteration = 1; iteration <= kMostIterations; ++iteration) {
      const double left_over = rough_size(at(size_ - 1, size_ - 2));
      if (left_over <= std::numeric_limits<double>::epsilon() / size_) return true;
      const Complex shift = roots_of_corner()[0] + (iteration % kOddShiftEvery == 0 ? left_over : 0);
      for (int i = 0; i < size_; ++i) at(i, i) -= shift;
      turns.clear();
      for (int i = 0; i + 1 < size_; ++i) turn_rows(i, turns.emplace_back(at(i, i), at(i + 1, i)));
      for (int i = 0; i + 1 < size_; ++i) turn_columns(i, turns[i]);
      for (int i = 0; i < size_; ++i) at(i, i) += shift;
    }
    return false;
  }

  std::vector<Complex> entries_;
  int stride_;
  int size_;  // of the part whose eigenvalues are still to be found
};

}  // namespace

double spectral_radius(std::vector<Complex> entries, int size) {
  if (size > 1) return EigenSolver(std::move(entries), size).radius();
  return std::isfinite(rough_size(entries[0])) ? std::abs(entries[0]) : HUGE_VAL;
}

}  // namespace fp64sim::stability
