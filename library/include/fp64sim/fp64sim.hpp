// The whole of fp64sim's C++ interface.
#pragma once

#include "fp64sim/convolve.hpp"
#include "fp64sim/error.hpp"
#include "fp64sim/run.hpp"
#include "fp64sim/simulation.hpp"
