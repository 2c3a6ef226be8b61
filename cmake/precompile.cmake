# Parses the standard headers that most sources use once per target, after any others that are named.
function(precompile_headers target)
  # Under ccache, Clang rejects a precompiled header whose sources have other dates.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_compile_options(${target} PRIVATE $<$<NOT:$<BOOL:${CMAKE_DISABLE_PRECOMPILE_HEADERS}>>:-fpch-preprocess>)
    target_precompile_headers(
      ${target} PRIVATE ${ARGN} <algorithm> <array> <atomic> <chrono> <cmath> <complex> <cstring> <filesystem>
      <functional> <limits> <map> <memory> <mutex> <numeric> <optional> <span> <stdexcept> <string> <string_view>
      <unordered_map> <unordered_set> <utility> <variant> <vector>)
  endif()
endfunction()
