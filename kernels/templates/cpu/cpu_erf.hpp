// Follows engine/expr/erf.hpp and cpu_vector.hpp.
namespace op {

template <class T>
FP64SIM_INLINE T erf(T x) {
  return fp64sim::error_function(
      x, [](T a, T b, T c) { return op::fma(a, b, c); }, [](T a) { return op::exp(a); });
}

}  // namespace op
