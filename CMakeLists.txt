# Builds the native core. Where that cannot be done, it builds nothing and succeeds, and mmload
# then runs on its Python fallback.
cmake_minimum_required(VERSION 3.18...4.0)
project(mmload LANGUAGES NONE)

option(MMLOAD_STRICT "Fail on a warning, or if the core cannot be built" OFF)
set(MMLOAD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

macro(skip_the_core_unless condition lacking)
  if(NOT ${condition})
    if(MMLOAD_STRICT)
      message(FATAL_ERROR "The native core needs ${lacking}.")
    endif()
    message(WARNING "The native core is left out, since it needs ${lacking}.")
    return()
  endif()
endmacro()

include(CheckLanguage)
check_language(CXX)
skip_the_core_unless(CMAKE_CXX_COMPILER "a C++ compiler")
enable_language(CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(CheckCXXSourceCompiles)
check_cxx_source_compiles([[
  #include <unistd.h>
  #include <algorithm>
  #include <bit>
  #include <span>
  #include <utility>
  int main() {
    int items[1];
    std::ranges::fill(std::span(items), __builtin_bswap64(std::bit_ceil(1U)));
    return std::cmp_equal(items[0], 0);
  }
]] COMPILES_THE_CORE)
skip_the_core_unless(COMPILES_THE_CORE "GCC 11 or Clang 15, on a POSIX system")

find_package(Python COMPONENTS Interpreter Development.Module)
skip_the_core_unless(Python_Development.Module_FOUND "Python's headers")
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS mmload/native/*.cpp)
nanobind_add_module(_core NOMINSIZE NOSTRIP FREE_THREADED NB_SUPPRESS_WARNINGS ${sources})
# A fused multiply-add rounds once, so crops and pixels would depend on the processor.
target_compile_options(_core PRIVATE -ffp-contract=off)

if(MMLOAD_STRICT)
  target_compile_options(_core PRIVATE -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Werror)
endif()
if(MMLOAD_SANITIZE)
  target_compile_options(_core PRIVATE -g -O1 -fsanitize=${MMLOAD_SANITIZE} -fno-sanitize-recover=all)
  target_compile_definitions(_core PRIVATE _GLIBCXX_ASSERTIONS)
  target_link_options(_core PRIVATE -fsanitize=${MMLOAD_SANITIZE})
endif()

install(TARGETS _core LIBRARY DESTINATION mmload/native)
