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

# Arm's assembler has a library. Its interface changes often, so the system's serves only if it is laid out like the
# pinned one, whose sources are otherwise compiled in.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  find_path(ASMJIT_INCLUDE_DIR asmjit/arm/a64utils.h)
  find_library(ASMJIT_LIBRARY libasmjit.a)
  if(NOT ASMJIT_INCLUDE_DIR OR NOT ASMJIT_LIBRARY)
    message(STATUS "asmjit is not installed: fetching it")
    FetchContent_Declare(asmjit GIT_REPOSITORY https://github.com/asmjit/asmjit
                         GIT_TAG 5b5b0b38775938df4d3779604ff1db60b9a9dcbf SOURCE_SUBDIR sources-only)
    FetchContent_MakeAvailable(asmjit)
    set(ASMJIT_INCLUDE_DIR ${asmjit_SOURCE_DIR}/src)
    file(GLOB asmjit_sources ${ASMJIT_INCLUDE_DIR}/asmjit/core/*.cpp ${ASMJIT_INCLUDE_DIR}/asmjit/arm/*.cpp)
    add_library(asmjit_objects OBJECT ${asmjit_sources})
    target_compile_definitions(asmjit_objects PRIVATE ASMJIT_STATIC ASMJIT_NO_X86 ASMJIT_NO_JIT)
    target_compile_options(asmjit_objects PRIVATE -w -ffunction-sections -fdata-sections)
  endif()
endif()

function(link_assembler target)
  if(NOT ASMJIT_INCLUDE_DIR)
    return()
  endif()
  target_include_directories(${target} SYSTEM PRIVATE ${ASMJIT_INCLUDE_DIR})
  if(TARGET asmjit_objects)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:asmjit_objects>)
  else()
    target_link_libraries(${target} PRIVATE ${ASMJIT_LIBRARY})
  endif()
endfunction()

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
