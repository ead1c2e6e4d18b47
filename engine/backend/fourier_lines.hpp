// What a backend is given to transform. Generated kernels compile this text too, so it includes nothing.
#ifndef FP64SIM_FOURIER_LINES
#define FP64SIM_FOURIER_LINES

namespace fp64sim {

// Lines of complex numbers in device memory. Each is read from `from`, goes through those of the steps below
// that are asked for, in their order, and is written to `to`. All distances count doubles.
struct FourierLines {
  const double* from;
  double* to;
  long long imaginary;  // from a real part to its imaginary part
  long long length, stride;
  long long count[2], apart[2];  // the lines form a plane; those along its second axis lie closest
  const double* roots;           // the cosine and sine of -2 pi j / length, for each j
  const double* twist;  // if set: likewise, the turn of element j before `forward` and after `inverse`

  long long forward;       // leaves the frequencies in the order of their reversed digits
  const double* spectrum;  // if set: factors, laid out like the lines
  long long spectrum_imaginary;
  long long adds;     // what `to` holds
  long long inverse;  // from that order, and without dividing by the length
};

}  // namespace fp64sim

#endif
