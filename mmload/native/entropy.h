// Entropy decoding: from a baseline file's scan to blocks of coefficients, several files in
// lockstep.
#pragma once

#include <array>

#include "basics.h"
#include "header.h"
#include "huffman.h"
#include "scan_data.h"

namespace mmload {

// One file's scan, which is decoded a run of whole MCUs at a time.
//
// Call `start`. Then, until `is_done`: `decode_in_lockstep` until it returns this scan,
// `finish_run` to get the blocks, and `start_run`. Each declines a file that shows any damage.
class Scan {
 public:
  // The file may be freed afterwards. `busy` holds the tables that other scans are using.
  void start(const Header& header, HuffmanTables& tables, HuffmanTables::Slots busy);
  // The blocks of a run that is not needed are checked all the same, but hold leftovers.
  void start_run(bool is_needed);
  std::span<const std::int16_t> finish_run();

  [[nodiscard]] Index most_blocks_in_run() const { return blocks_in_full_run_; }
  [[nodiscard]] bool is_done() const { return blocks_left_ == 0; }
  [[nodiscard]] HuffmanTables::Slots slots() const { return slots_; }
  [[nodiscard]] Index memory() const { return data_.memory(); }

 private:
  friend class Lockstep;

  static constexpr int kBlocksInRun = 48;  // More would spare stops, but miss the cache.
  static constexpr int kCoefficientsInRun = kBlocksInRun * kBlockSize;

  void plan_runs(const Header& header, HuffmanTables& tables, HuffmanTables::Slots busy);

  alignas(64) std::array<std::int16_t, kCoefficientsInRun + kLeading> coefficients_{};
  // For each coefficient of the run, where its table starts. The run ends at an empty table.
  std::array<std::uint16_t, kCoefficientsInRun + 1> table_at_{};
  std::uint64_t bit_ = 0;   // The next one to read, in `data_`.
  std::uint64_t next_ = 0;  // The next coefficient of the run, in zigzag order.

  ScanData data_;
  Index interval_ = 0;
  Index blocks_in_interval_ = 0;
  Index blocks_left_in_interval_ = 0;
  Index blocks_left_ = 0;
  Index blocks_in_full_run_ = 0;
  Index blocks_in_run_ = 0;

  std::array<Index, kMostComponents> blocks_of_{};  // In an MCU.
  std::array<int, kMostComponents> last_dc_{};
  HuffmanTables::Slots slots_;
};

// Decodes up to `kLanes` scans until one ends its run or meets an invalid code. Returns that one.
int decode_in_lockstep(std::span<Scan> scans, const HuffmanTables& tables);

}  // namespace mmload
