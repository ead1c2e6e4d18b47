// What a TIFF's stored numbers stand for, by ImageJ's calibration and GDAL's tags.
#pragma once

#include "io/arrays/tiff/tiff_file.hpp"

namespace fp64sim::tiffs {

// `page` stands at the first page. `sample_axis` is the array's axis of samples, or negative.
Array with_tags_applied(const Array& stored, const ArrayFile& file, const File& page, int sample_axis);

}  // namespace fp64sim::tiffs
