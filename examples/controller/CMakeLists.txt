# A project of its own, which uses an installed Reprise. Python is needed only to export the policy.
cmake_minimum_required(VERSION 3.22)
project(controller LANGUAGES C CXX)

find_package(reprise 0.1 REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)

add_custom_command(OUTPUT policy.program expected.safetensors DEPENDS policy.py
                   COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/policy.py)
add_custom_target(policy ALL DEPENDS policy.program)

add_link_options($<IF:$<PLATFORM_ID:Darwin>,LINKER:-dead_strip,LINKER:--gc-sections>)
# It then carries only the parts of the C++ library that it calls, and runs where that is not installed.
add_link_options($<$<PLATFORM_ID:Linux>:-static-libstdc++>)

enable_testing()
foreach(source check.cpp latency.cpp plain.c)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE reprise::reprise)
endforeach()
add_test(NAME check COMMAND check policy.program expected.safetensors)
foreach(name fleet spread)
  add_test(NAME ${name} COMMAND check ${name}.program ${name}.safetensors)
endforeach()
add_test(NAME plain COMMAND plain policy.program)
