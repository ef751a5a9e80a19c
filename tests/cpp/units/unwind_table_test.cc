#include "os/linux/unwind_table.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <random>
#include <set>
#include <vector>

#include "load/memory/free_runs.h"

namespace orclink::os {
namespace {

constexpr uint64_t kPage = 4096;
constexpr uint64_t kPoolSize = 48 * kPage;

// An .eh_frame_hdr, read as an unwinder reads it. The code's addresses are never touched.
class TableMemory {
 public:
  TableMemory() { std::ranges::copy(UnwindTable::EmptyHeader(), AsPointer(address())); }

  uint64_t address() const { return AsAddress(words_.data()); }
  AddressRange pool() const {
    const uint64_t begin = (address() + UnwindTable::SizeFor(kPoolSize) + kPage) & -kPage;
    return {begin, begin + kPoolSize};
  }

  std::vector<Frame> Entries() const {
    constexpr size_t kCountWord = 3;
    std::vector<Frame> entries;
    for (size_t slot = 0; slot < words_[kCountWord]; ++slot) {
      const size_t word = kCountWord + 1 + 2 * slot;
      entries.push_back({address() + words_.at(word), address() + words_.at(word + 1)});
    }
    return entries;
  }

 private:
  std::vector<uint32_t> words_ = std::vector<uint32_t>(UnwindTable::SizeFor(kPoolSize) / 4);
};

uint64_t RecordFor(const std::vector<Frame>& entries, uint64_t address) {
  const auto after = std::ranges::upper_bound(entries, address, {}, &Frame::function);
  return after == entries.begin() ? 0 : std::prev(after)->record;
}

// Half of the modules fill every slot that they are allowed.
std::vector<Frame> RandomFrames(AddressRange code, std::mt19937_64& random) {
  size_t most = 0;
  while (UnwindTable::CodeSizeFor(most + 1) <= code.size()) ++most;
  const size_t count = random() % 2 == 0 ? most : random() % most;
  std::set<uint64_t> starts;
  if (count > 0 && random() % 2 == 0) starts.insert(code.begin);
  while (starts.size() < count) starts.insert(code.begin + random() % code.size());
  std::vector<Frame> frames;
  frames.reserve(starts.size());
  for (const uint64_t start : starts) frames.push_back({start, start + 1});
  return frames;
}

TEST(UnwindTable, StaysSortedAndFindsExactlyTheLiveFunctions) {
  const TableMemory memory;
  UnwindTable table(memory.address(), memory.pool());
  load::FreeRuns pages(memory.pool(), kPage);
  std::vector<AddressRange> modules;
  std::map<uint64_t, uint64_t> records;
  std::mt19937_64 random(1);
  for (int step = 0; step < 400; ++step) {
    const uint64_t size = kPage * (1 + random() % 5);
    if (const AddressRange code = random() % 3 ? pages.Take(size, size, 1) : AddressRange{};
        !code.empty()) {
      const std::vector<Frame> frames = RandomFrames(code, random);
      table.Extend(code.end);
      table.Publish(code, frames);
      for (const Frame& frame : frames) records[frame.function] = frame.record;
      modules.push_back(code);
    } else if (!modules.empty()) {
      std::swap(modules[random() % modules.size()], modules.back());
      table.Withdraw(modules.back());
      pages.Give(modules.back());
      std::erase_if(records, [&](auto entry) { return modules.back().Contains(entry.first); });
      modules.pop_back();
    }
    const std::vector<Frame> entries = memory.Entries();
    ASSERT_TRUE(std::ranges::is_sorted(entries, {}, &Frame::function));
    for (const auto [function, record] : records) ASSERT_EQ(RecordFor(entries, function), record);
    // Any other record is the table's own empty one, which lies before the pool.
    for (const Frame& entry : entries) {
      ASSERT_TRUE(entry.record < memory.pool().begin || records.contains(entry.function));
    }
    for (const AddressRange code : modules) {
      ASSERT_TRUE(records.contains(code.begin) ||
                  RecordFor(entries, code.begin) < memory.pool().begin);
    }
  }
}

}  // namespace
}  // namespace orclink::os
