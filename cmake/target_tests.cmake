# The back end and its tests alone, which is all that CI has time to build for another CPU.
file(GLOB target_sources CONFIGURE_DEPENDS src/core/*.cpp src/codegen/*.cpp src/codegen/*/assembler.cpp
     src/cpu/simd/formula.cpp tests/codegen/target_test.cpp)
add_executable(target_tests EXCLUDE_FROM_ALL ${target_sources})
target_include_directories(target_tests PRIVATE include src)
target_include_directories(target_tests SYSTEM PRIVATE ${HWY_INCLUDE_DIR} ${XBYAK_INCLUDE_DIR})
target_compile_options(target_tests PRIVATE -O0)
compile_by_folder(target_tests "/tests/|/src/(cpu|codegen/[a-z0-9]+)/")
target_link_libraries(target_tests PRIVATE GTest::gtest_main)
link_assembler(target_tests)
