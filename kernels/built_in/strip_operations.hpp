// Each operation of engine/expr/op.hpp as a loop over a strip, for interpreter.cpp. The loops call the same
// text as compiled kernels do, so they give the same bits.

constexpr int kGroup = 4;  // vectors

// Where a value lies, for each cell of a strip. A number is a single group, with both strides 0.
struct View {
  const double* first;
  Index down;   // to the next row
  Index along;  // to the next group in a row

  Index to_next_vector() const { return along / kGroup; }
};

template <class... Operands>
constexpr int arity_of(Vector (*)(Operands...)) {
  return sizeof...(Operands);
}

// Only the quick operations gain from being unrolled.
template <auto function, bool is_quick>
void over_strip(const View* views, const int* operands, Vector* to, Index rows, Index width) {
  constexpr int arity = arity_of(function);
  const View a = views[operands[0]], b = views[operands[arity > 1 ? 1 : 0]], c = views[operands[arity - 1]];
  for (Index row = 0; row < rows; ++row) {
    const double *x = a.first + row * a.down, *y = b.first + row * b.down, *z = c.first + row * c.down;
    const auto compute = [&](Index v) __attribute__((always_inline)) {
      if constexpr (arity == 1) return function(load_vector(x + v * kLanes));
      if constexpr (arity == 2) return function(load_vector(x + v * kLanes), load_vector(y + v * kLanes));
      if constexpr (arity == 3)
        return function(load_vector(x + v * kLanes), load_vector(y + v * kLanes),
                        load_vector(z + v * kLanes));
    };
    Index left = width;
    if constexpr (is_quick) {
      for (; left >= kGroup; left -= kGroup, to += kGroup, x += a.along, y += b.along, z += c.along) {
        FP64SIM_UNROLLED for (int v = 0; v < kGroup; ++v) to[v] = compute(v);
      }
      FP64SIM_UNROLLED for (int v = 0; v < kGroup - 1; ++v) {
        if (v < left) *to++ = compute(v);
      }
    } else {
      const Index dx = a.to_next_vector(), dy = b.to_next_vector(), dz = c.to_next_vector();
      for (; left > 0; --left, x += dx, y += dy, z += dz) *to++ = compute(0);
    }
  }
}

struct Operation {
  const char* name;
  void (*over_strip)(const View* views, const int* operands, Vector* to, Index rows, Index width);
};

// Each is a function of its own first, since some are templates or have overloads.
#define FP64SIM_OPERATION(name, is_quick, parameters, ...)                      \
  Operation {                                                                   \
#name, over_strip < +[] parameters __attribute__((always_inline))->Vector { \
      return op::name(__VA_ARGS__);                                             \
    }                                                                           \
    , is_quick >                                                                \
  }
#define FP64SIM_UNARY(name, is_quick) FP64SIM_OPERATION(name, is_quick, (Vector a), a)
#define FP64SIM_BINARY(name, is_quick) FP64SIM_OPERATION(name, is_quick, (Vector a, Vector b), a, b)
#define FP64SIM_TERNARY(name, is_quick) \
  FP64SIM_OPERATION(name, is_quick, (Vector a, Vector b, Vector c), a, b, c)

constexpr bool kQuick = true, kSlow = false;

// clang-format off
constexpr Operation kOperations[] = {
    FP64SIM_BINARY(add, kQuick), FP64SIM_BINARY(subtract, kQuick), FP64SIM_BINARY(multiply, kQuick),
    FP64SIM_TERNARY(fma, kQuick), FP64SIM_TERNARY(where, kQuick), FP64SIM_UNARY(negate, kQuick),
    FP64SIM_UNARY(abs, kQuick), FP64SIM_BINARY(min, kQuick), FP64SIM_BINARY(max, kQuick),
    FP64SIM_BINARY(less, kQuick), FP64SIM_BINARY(less_equal, kQuick), FP64SIM_BINARY(greater, kQuick),
    FP64SIM_BINARY(greater_equal, kQuick), FP64SIM_BINARY(equal, kQuick), FP64SIM_BINARY(not_equal, kQuick),
    FP64SIM_UNARY(logical_not, kSlow), FP64SIM_BINARY(logical_and, kSlow), FP64SIM_BINARY(logical_or, kSlow),
    FP64SIM_BINARY(divide, kSlow), FP64SIM_UNARY(sqrt, kSlow), FP64SIM_UNARY(sign, kSlow),
    FP64SIM_UNARY(floor, kSlow), FP64SIM_UNARY(ceil, kSlow), FP64SIM_UNARY(round, kSlow),
    FP64SIM_BINARY(mod, kSlow), FP64SIM_BINARY(pow, kSlow), FP64SIM_BINARY(hypot, kSlow),
    FP64SIM_UNARY(cbrt, kSlow), FP64SIM_UNARY(exp, kSlow), FP64SIM_UNARY(expm1, kSlow),
    FP64SIM_UNARY(log, kSlow), FP64SIM_UNARY(log1p, kSlow), FP64SIM_UNARY(log2, kSlow),
    FP64SIM_UNARY(log10, kSlow), FP64SIM_UNARY(erf, kSlow), FP64SIM_UNARY(erfc, kSlow),
    FP64SIM_UNARY(sin, kSlow), FP64SIM_UNARY(cos, kSlow), FP64SIM_UNARY(tan, kSlow),
    FP64SIM_UNARY(asin, kSlow), FP64SIM_UNARY(acos, kSlow), FP64SIM_UNARY(atan, kSlow),
    FP64SIM_UNARY(sinh, kSlow), FP64SIM_UNARY(cosh, kSlow), FP64SIM_UNARY(tanh, kSlow),
    FP64SIM_UNARY(asinh, kSlow), FP64SIM_UNARY(acosh, kSlow), FP64SIM_UNARY(atanh, kSlow),
    FP64SIM_BINARY(atan2, kSlow), FP64SIM_TERNARY(philox, kSlow), FP64SIM_BINARY(table, kSlow),
    FP64SIM_BINARY(table_slope, kSlow),
};
// clang-format on

int operation_named(const char* name) {
  for (const Operation& each : kOperations) {
    if (__builtin_strcmp(each.name, name) == 0) return static_cast<int>(&each - kOperations);
  }
  return -1;
}
