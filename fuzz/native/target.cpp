// The libFuzzer target. No file may trip a sanitizer, or part the AVX2 and the portable kernels.
#include <cstdlib>

#include "exercise.h"
#include "simd.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  mmload::allow_avx2(false);
  const std::uint64_t portable = mmload::exercise({data, size});
  mmload::allow_avx2(true);
  if (mmload::exercise({data, size}) != portable) {
    std::abort();
  }
  return 0;
}
