# What `find_package(reprise)` reads. A C program needs the C++ runtime too, hence the language.
enable_language(CXX)
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/repriseTargets.cmake)
# The same name as under `add_subdirectory`.
if(NOT TARGET reprise)
  add_library(reprise ALIAS reprise::reprise)
endif()
