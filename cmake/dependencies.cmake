# Each dependency comes from the system if it is there, and otherwise from a pinned release.
include(FetchContent)

find_package(Threads REQUIRED)

find_package(hwy CONFIG QUIET)
if(NOT hwy_FOUND)
  message(STATUS "Highway is not installed: fetching it")
  foreach(part CONTRIB EXAMPLES INSTALL TESTS)
    set(HWY_ENABLE_${part} OFF CACHE BOOL "" FORCE)
  endforeach()
  set(CMAKE_POLICY_VERSION_MINIMUM 3.10)
  FetchContent_Declare(highway GIT_REPOSITORY https://github.com/google/highway GIT_TAG 1.0.3 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(highway)
  add_library(hwy::hwy ALIAS hwy)
endif()

find_path(XBYAK_INCLUDE_DIR xbyak/xbyak.h)
if(NOT XBYAK_INCLUDE_DIR)
  message(STATUS "Xbyak is not installed: fetching it")
  # Only its headers are needed, so SOURCE_SUBDIR names a folder with no build file.
  FetchContent_Declare(xbyak GIT_REPOSITORY https://github.com/herumi/xbyak GIT_TAG v6.68 GIT_SHALLOW ON SOURCE_SUBDIR xbyak)
  FetchContent_MakeAvailable(xbyak)
  set(XBYAK_INCLUDE_DIR ${xbyak_SOURCE_DIR})
endif()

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
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
endif()
