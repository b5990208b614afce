// Decodes a progressive file, in which each of several scans adds to the blocks' coefficients.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "basics.h"
#include "header.h"
#include "planes.h"
#include "scan_data.h"

namespace mmload {

// What the scans so far have given of one component.
struct Coefficients {
  Index width = 0;  // In blocks, with the padding of the last MCUs.
  // For every block, a bit for each coefficient that is not zero. Decoding the next scan needs no
  // more than that, so only the blocks in `held` keep their values.
  std::vector<std::uint64_t> nonzero;
  Box held;
  std::vector<std::int16_t> values;
  std::array<int, kBlockSize> low_bits{};  // For each coefficient, the last bit that a scan gave.
};

// Call `start`, and then `decode`. Each declines a file that shows any damage.
class ProgressiveDecoder {
 public:
  // The file must live until `decode` returns.
  void start(const Header& header);
  // Decodes every scan, and fills the planes, which were started with the same header.
  void decode(Planes& planes, const std::atomic<bool>& is_cancelled);

  [[nodiscard]] Index memory() const;

 private:
  void check_order();
  Bytes decode_scan();

  Header header_;
  ScanData data_;
  std::array<Coefficients, kMostComponents> components_;
};

}  // namespace mmload
