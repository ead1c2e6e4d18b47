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

// Lines of real numbers, to be taken to the amplitudes of their waves, or back, or there and back. A line's
// values become parts of a complex line: 2j is the real part of element j, and 2j + 1 the imaginary one.
// engine/exec/fft/wave_tables.hpp has the maths.
struct RealLines {
  static constexpr int kMostTerms = 64, kMostPower = 8;
  static constexpr int kSpareElements = kMostPower / 2 + 1;  // after a tile's last, for a line's polynomial

  struct Place {
    long long part;
    double factor;
  };
  struct Mixing {  // from the four parts of two elements, which may be the same, to four amplitudes in them
    long long elements[2];
    double matrix[4][4];
  };

  // `length` is that of the complex line. It has no `imaginary` and no `spectrum`.
  FourierLines lines;
  long long cells;
  const double* chirp;  // if set: the spectrum of Bluestein's convolution, which stands for the transform
  const Mixing* mixings;
  long long mixing_count;
  // Where each value that is read goes, where each wave's amplitude lies, and where each that is written
  // comes from. After `cells` entries, the first two list all other parts.
  const Place *reads, *waves, *writes;

  // On the way there and back, each amplitude is divided by a polynomial of three numbers. These come from
  // tables: by the line's place along the two axes of its plane, and by the wave.
  const double* variables[3];
  long long terms, degree;  // the latter in the last variable
  double coefficients[kMostTerms];
  unsigned char powers[kMostTerms][4];
};

}  // namespace fp64sim

#endif
