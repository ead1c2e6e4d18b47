#include "io/arrays/array_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "engine/core/wording.hpp"
#include "io/arrays/flat_array.hpp"
#include "io/arrays/hdf5/hdf5_array.hpp"
#include "io/arrays/netcdf/classic_array.hpp"
#include "io/arrays/numpy/npy.hpp"
#include "io/arrays/numpy/npz.hpp"
#include "io/arrays/tiff/slice_names.hpp"
#include "io/arrays/tiff/tiff_slices.hpp"
#include "io/arrays/tiff/tiff_stack.hpp"

namespace fp64sim {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

struct Foreign {
  std::size_t offset;
  std::string_view signature;
  std::string_view kind;
  std::string_view cure;  // a hint or, with a module, the Python that loads the file
  std::string_view module{};
  bool is_xyz = false;
};

constexpr Foreign kForeignKinds[] = {
    {0, "version https://git-lfs", "a Git LFS pointer", "fetch the data that it stands for: git lfs pull"},
    {0, "\x1F\x8B\x08", "compressed with gzip", "unpack it first: gunzip FILE"},
    {0, "MATLAB 5.0", "a MATLAB file in the old format", "scipy.io.loadmat(FILE)[NAME]", "scipy.io", true},
    {0, "\x89PNG", "a PNG image", "numpy.asarray(PIL.Image.open(FILE))[None]", "PIL.Image"},
    {0, "\xFF\xD8\xFF", "a JPEG image", "numpy.asarray(PIL.Image.open(FILE))[None]", "PIL.Image"},
    {0, "NRRD0", "a NRRD volume", "nrrd.read(FILE, index_order='C')[0]", "nrrd"},
    {0, "SIMPLE  =", "a FITS file", "astropy.io.fits.getdata(FILE)", "astropy.io.fits"},
    {0, "# vtk", "a VTK file", "pyvista.read(FILE)[NAME].reshape(SHAPE)", "pyvista"},
    {0, "\x80\x04\x95", "a Python pickle", "pickle.load(open(FILE, 'rb'))", "pickle"},
    {0, "ZISRAWFILE", "a Zeiss CZI image", "czifile.imread(FILE).squeeze()", "czifile"},
    {0, "\xDA\xCE\xBE\x0A", "a Nikon ND2 image", "nd2.imread(FILE)", "nd2"},
    {128, "DICM", "a DICOM image",
     "pydicom.pixels.apply_modality_lut(pydicom.pixels.pixel_array(FILE), pydicom.dcmread(FILE))",
     "pydicom.pixels"},
    {208, "MAP ", "an MRC volume", "mrcfile.read(FILE)", "mrcfile"},
    {344, "n+1\0"sv, "a NIfTI volume", "nibabel.load(FILE).get_fdata()", "nibabel", true},
};

std::string hint_for(const Foreign& kind, const ArrayFile& file) {
  std::string hint =
      kind.module.empty() ? std::string(kind.cure) : python_that_converts(kind.module, kind.cure);
  if (!kind.is_xyz) return hint;
  return hint + "\n  and read it with " + (file.is_in_config() ? "axes: xyz" : "--axes xyz");
}

std::string advice_for_missing(const ArrayFile& file) {
  const fs::path& path = file.path;
  std::vector<std::string> siblings;
  std::error_code ignored;
  constexpr std::size_t kMostSiblings = 10'000;
  for (fs::directory_iterator entry(fs::absolute(path, ignored).parent_path(), ignored);
       entry != fs::directory_iterator() && siblings.size() < kMostSiblings; entry.increment(ignored)) {
    siblings.push_back(entry->path().filename());
  }
  std::string guess =
      did_you_mean(path.filename().string(), std::vector<std::string_view>(siblings.begin(), siblings.end()));
  if (!guess.empty()) return guess;
  if (const auto lookalike = find_lookalike(path.string())) {
    return fmt::format("{}: {}", lookalike->cause, lookalike->hint);
  }
  if (path.string().find('\\') != std::string::npos) return "separate folders with /, not \\";
  if (path.string().find('~') != std::string::npos) return "~ is not expanded here: write the whole path";
  return file.is_in_config() ? "a path in a config is relative to the config file's folder" : "";
}

struct Contents {
  std::string head;  // enough for any signature or .npy header
  Index bytes;
};

Contents look_at(const ArrayFile& file, std::size_t head_bytes = npy::kLongestHeader) {
  std::error_code error;
  const fs::file_type type = fs::status(file.path, error).type();
  if (type == fs::file_type::not_found) file.refuse("does not exist", advice_for_missing(file));
  if (type == fs::file_type::directory) file.refuse("is a folder, not a file");
  if (!error && type != fs::file_type::regular) file.refuse("is not an ordinary file");
  std::ifstream stream(file.path, std::ios::binary);
  if (!stream) file.refuse("cannot be read: " + std::generic_category().message(errno));
  Contents contents{std::string(head_bytes, '\0'), static_cast<Index>(fs::file_size(file.path, error))};
  stream.read(contents.head.data(), std::ssize(contents.head));
  contents.head.resize(stream.gcount());
  if (contents.head.empty()) file.refuse("is empty", "write or copy it again");
  return contents;
}

void refuse_if_foreign(const ArrayFile& file, std::string_view head, std::string_view expected) {
  for (const Foreign& each : kForeignKinds) {
    if (head.size() > each.offset && head.substr(each.offset).starts_with(each.signature)) {
      file.refuse(fmt::format("is {}, not {}", each.kind, expected), hint_for(each, file));
    }
  }
}

// Reading more than its first bytes would take most of the time for a small slice.
tiffs::SliceFile open_slice_file(const ArrayFile& file) {
  constexpr std::size_t kLongestSignature = 512;
  const Contents contents = look_at(file, kLongestSignature);
  if (tiffs::is_tiff(contents.head)) return tiffs::open_slice(file, contents.bytes);
  refuse_if_foreign(file, contents.head, "a TIFF slice");
  file.refuse("is not a TIFF slice", "a folder or a pattern stands for TIFF files of one page each");
}

Array open_by_content(const ArrayFile& file) {
  constexpr std::string_view kExpected = "HDF5, NetCDF, TIFF, .npy or .npz";
  if (file.in_memory && file.dataset)
    file.refuse("is an array, which has no datasets", "leave the dataset out");
  if (file.in_memory) return *file.in_memory;
  if (tiffs::names_slices(file.path)) return tiffs::open_slices(file, open_slice_file);
  const Contents contents = look_at(file);
  if (contents.head.starts_with(npy::kMagic)) {
    if (file.dataset)
      file.refuse("is a .npy file, which holds one array and no datasets", "leave the dataset out");
    return npy::open(file, contents.head, contents.bytes, bytes_of(file));
  }
  if (tiffs::is_tiff(contents.head)) {
    if (file.dataset)
      file.refuse("is a TIFF file, which holds one stack and no datasets", "leave the dataset out");
    return tiffs::open(file, contents.bytes);
  }
  if (npz::is_zip(contents.head)) return npz::open(file, contents.bytes);
  if (netcdf::is_classic(contents.head)) return netcdf::open_classic(file, contents.bytes);
  if (hdf5::is_hdf5(file.path)) return hdf5::open_dataset(file);
  refuse_if_foreign(file, contents.head, kExpected);
  const auto is_binary = [](char c) { return is_control(c) && c != '\n' && c != '\r' && c != '\t'; };
  if (std::none_of(contents.head.begin(), contents.head.end(), is_binary)) {
    file.refuse(
        fmt::format("is text, not {}", kExpected),
        python_that_converts("", "numpy.loadtxt(FILE).reshape(SHAPE)") +
            "\n  for a CSV file with a header, give loadtxt delimiter=',', skiprows=1 and usecols=[COLUMNS]");
  }
  file.refuse(fmt::format("is not {}", kExpected),
              "a field can be read from raw bytes if you give their type, as in dtype: float32; for anything "
              "else, write the array with numpy.save");
}

// "FILE.npz:NAME", unless a file has that whole name.
ArrayFile with_member_apart(ArrayFile file) {
  constexpr std::string_view kEnding = ".npz:";
  const std::string text = file.path.string();
  const std::size_t found = text.rfind(kEnding);
  std::error_code absent;
  if (found == std::string::npos || file.in_memory || fs::exists(file.path, absent)) return file;
  if (file.dataset) file.refuse("names an array, and so does 'dataset'", "remove one of them");
  file.path = text.substr(0, found + kEnding.size() - 1);
  file.dataset = text.substr(found + kEnding.size());
  return file;
}

}  // namespace

std::string python_that_converts(std::string_view module, std::string_view loading) {
  return fmt::format("convert it in Python:\n    import numpy{}{}\n    numpy.save('out.npy', {})",
                     module.empty() ? "" : ", ", module, loading);
}

void ArrayFile::refuse(std::string_view predicate, std::string_view hint) const {
  throw ConfigError(where, fmt::format("'{}' {}", path.string(), predicate), hint);
}

void ArrayFile::refuse_once_misread(std::string_view predicate, std::string_view hint) const {
  constexpr std::string_view kForOldRuns =
      "\n  a run that misread this file can then go on in a new folder, with --out DIR --restart CHECKPOINT";
  refuse(predicate, fmt::format("{}{}", hint, is_in_config() && !in_memory ? kForOldRuns : ""));
}

Array open_array(const ArrayFile& file) {
  Array array = open_by_content(with_member_apart(file));
  if (array.axes() == 0) file.refuse("has the shape [], so it is one number and no array", "give it an axis");
  if (element_count(array.shape()) == 0) {
    file.refuse(fmt::format("holds no values: its shape is {}", shape_text(array.shape())));
  }
  return array;
}

Array open_raw(const ArrayFile& file, NumberType type, Extents shape, bool channels_first) {
  if (file.in_memory) file.refuse("is an array, but 'dtype' is for raw bytes", "remove 'dtype'");
  const Contents contents = look_at(file);
  const Index channel_bytes = element_count(shape) * type.bytes;
  // Raw bytes may begin with four that look like a signature.
  const bool is_packed =
      tiffs::is_tiff(contents.head) || npz::is_zip(contents.head) || netcdf::is_classic(contents.head);
  if (contents.head.starts_with(npy::kMagic) || hdf5::is_hdf5(file.path) ||
      (is_packed && contents.bytes % channel_bytes != 0)) {
    file.refuse("has a header that gives its type and shape, but 'dtype' is for raw bytes", "remove 'dtype'");
  }
  if (contents.bytes % channel_bytes != 0) {
    refuse_if_foreign(file, contents.head, "raw bytes");
    file.refuse(
        fmt::format("has {} bytes, but {} cells of {} each take {} for each channel", contents.bytes,
                    shape_text(shape), counted(type.bytes, "byte"), channel_bytes),
        "check 'dtype' and grid.shape, and that the file is whole and has no header or record markers");
  }
  shape.insert(channels_first ? shape.begin() : shape.end(), contents.bytes / channel_bytes);
  return flat_array(bytes_of(file), type, shape, 0);
}

}  // namespace fp64sim
