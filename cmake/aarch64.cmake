# Cross-compiles with Debian's toolchain, and runs the tests under qemu-user. ARM64_SYSTEM names a folder in which
# Debian's arm64 packages are unpacked, as by scripts/test-arm.sh.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ARM64_SYSTEM)
set(CMAKE_PREFIX_PATH ${ARM64_SYSTEM}/usr)
set(CMAKE_CXX_FLAGS_INIT "-idirafter ${ARM64_SYSTEM}/usr/include -Wno-psabi")
# The default CPU has features that are many times slower to emulate.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu neoverse-n1 -L ${ARM64_SYSTEM})
