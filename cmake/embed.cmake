# The build step behind fp64sim_embed.
set(entries "")
foreach(path IN LISTS FILES)
  get_filename_component(name ${path} NAME)
  if(name MATCHES "[.]npy$")
    file(SIZE ${path} size)
    file(READ ${path} digits HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${digits}")
    string(APPEND entries "      {\"${name}\", {\"${bytes}\", ${size}}},\n")
  else()
    file(READ ${path} text)
    string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
  endif()
endforeach()
file(WRITE ${OUTPUT} "#include <map>
#include <string_view>

namespace fp64sim {
const std::map<std::string_view, std::string_view>& ${FUNCTION}() {
  static const std::map<std::string_view, std::string_view> files{
${entries}  };
  return files;
}
}  // namespace fp64sim
")
