#pragma once

#include <string>

#include "os/linux/carrier.h"

namespace orclink::os {

// Everything in a carrier's file but the segment's content. The last program header is a spare one.
// Offsets equal addresses, less the preferred address.
struct CarrierFile {
  static constexpr size_t kProgramHeaders = 6;

  // `initializer` is a function of ours for glibc to call first, or 0.
  CarrierFile(const CarrierPlan& plan, uint64_t initializer);

  std::string bytes;
  uint64_t answers = 0;
  uint64_t dynamic = 0;
  uint64_t segment = 0;
  uint64_t reserved = 0;

 private:
  uint64_t Append(std::string_view table);
  void WriteDynamicTables(const CarrierPlan& plan, uint64_t initializer);
  void WriteHeaders(const CarrierPlan& plan);
};

}  // namespace orclink::os
