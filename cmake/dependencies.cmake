# Each dependency comes from the system if it is there, and otherwise from a pinned release.
include(FetchContent)

find_package(Threads REQUIRED)

# Sets `variable` to the folder that holds `header`. A fetched repository has it under `folder`, and
# the system may have it under any further argument.
function(find_headers variable header repository tag folder)
  find_path(${variable} ${header} PATH_SUFFIXES ${ARGN})
  if(NOT ${variable})
    message(STATUS "${header} is not installed: fetching ${repository}")
    get_filename_component(name ${repository} NAME_WE)
    # Nothing is built, so SOURCE_SUBDIR names a folder that does not exist.
    FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    set(${variable} ${${name}_SOURCE_DIR}/${folder} PARENT_SCOPE)
  endif()
endfunction()

# The library needs only the headers of these, so a program that links it needs nothing more.
find_headers(HWY_INCLUDE_DIR hwy/highway.h https://github.com/google/highway 1.0.3 .)
find_headers(XBYAK_INCLUDE_DIR xbyak/xbyak.h https://github.com/herumi/xbyak v6.68 .)
find_headers(JSON_INCLUDE_DIR nlohmann/json.hpp https://github.com/nlohmann/json v3.11.3 include)
find_headers(EIGEN_INCLUDE_DIR Eigen/Eigenvalues https://gitlab.com/libeigen/eigen 3.4.0 . eigen3)

if(REPRISE_TESTS)
  find_package(GTest QUIET)
  if(NOT GTest_FOUND)
    message(STATUS "GoogleTest is not installed: fetching it")
    set(INSTALL_GTEST OFF CACHE BOOL "" FORCE)
    FetchContent_Declare(googletest GIT_REPOSITORY https://github.com/google/googletest GIT_TAG v1.14.0 GIT_SHALLOW ON)
    FetchContent_MakeAvailable(googletest)
  endif()
endif()

if(REPRISE_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
endif()
