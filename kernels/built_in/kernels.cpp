#include "kernels/built_in/kernels.hpp"

// Each width has its own copy of these, with the same names.
namespace {
#include "kernels/templates/cpu/cpu_vector.hpp"
}

#define FP64SIM_INLINED __attribute__((always_inline))

// These have only templates, of types from the other namespace.
#include "kernels/templates/common/fourier.hpp"
#include "kernels/templates/common/real_fourier.hpp"

namespace {
#include "kernels/templates/cpu/cpu_correlation.hpp"
#include "kernels/templates/cpu/cpu_fourier.hpp"
#include "kernels/templates/cpu/cpu_layer.hpp"
#include "kernels/templates/cpu/cpu_rows.hpp"
}  // namespace

const fp64sim::BuiltInKernels fp64sim::FP64SIM_KERNELS{
    kPanel,         kChunk, run_layer, run_rows, transform_tiles<FourierLines>, transform_tiles<RealLines>,
    correlate_patch};
