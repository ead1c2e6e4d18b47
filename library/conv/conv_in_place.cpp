#include "library/conv/conv_in_place.hpp"

#include <algorithm>

#include "engine/plan/interpreter.hpp"
#include "engine/plan/layer.hpp"

namespace fp64sim {

std::unique_ptr<InPlaceFilter> InPlaceFilter::of(const ConvLayer& layer, const ConvProblem& lowered,
                                                 Instance& instance) {
  const Plan& plan = instance.plan();
  const bool has_strides = std::ranges::any_of(layer.axes, [](const ConvAxis& axis) {
    return axis.input_phases_apart() * axis.output_phases_apart() > 1;
  });
  const bool suits = instance.backend().on_host() && !lowered.is_by_fft() && !has_strides &&
                     layer.inputs == 1 && layer.outputs == 1 && plan.slots.size() == 2 &&
                     is_layer(plan.passes.front());
  return suits ? std::make_unique<InPlaceFilter>(layer, lowered, instance) : nullptr;
}

InPlaceFilter::InPlaceFilter(const ConvLayer& layer, const ConvProblem& lowered, Instance& instance)
    : instance_(instance),
      call_(std::get<Compute>(instance.plan().step.front().node).calls.front()),
      kernels_(instance.backend().compile(instance.plan().passes)) {
  for (const int axis : {kZ, kY, kX})
    shift_[axis] = layer.axes[axis].input_index(lowered.first_input[axis], 0);
}

bool InPlaceFilter::run(const ConstView& input, const Box& read, const View& output) const {
  const Box loaded = read.with_range(kX, read.lo[kX], read.hi[kX] + Layout::kSlack);
  if (intersect(loaded, input.box) != loaded || input.strides[1 + kX] != 1 || output.strides[1 + kX] != 1)
    return false;
  for (const int axis : {kZ, kY}) {
    if (output.box.extent()[axis] > 1 && input.strides[1 + axis] != output.strides[1 + axis]) return false;
  }
  Layout layout(output.box.hi, output.box, {});
  layout.plane = input.strides[1 + kZ];
  layout.row = input.strides[1 + kY];
  std::vector<double*> buffers;
  for (const int slot : call_.slots) {
    const bool is_input = instance_.plan().slots[slot].field == ConvProblem::kInput;
    buffers.push_back(is_input ? const_cast<double*>(input.part(output.box.shifted(shift_)).data)
                               : output.data);
  }
  std::vector<double> scalars(HostCode::kFirstScalar);
  scalars.push_back(instance_.executor().scalar(0));  // the bias
  const Task task =
      Launch{kernels_.front().get(), output.box, std::move(buffers), evaluate(call_.uniforms, scalars)};
  instance_.backend().run(layout, {&task, 1});
  return true;
}

}  // namespace fp64sim
