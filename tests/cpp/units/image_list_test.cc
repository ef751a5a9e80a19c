#include "load/image_list.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>
#include <vector>

namespace orclink::load {
namespace {

// Sizes from a page to several blocks, so that images share blocks, span them and end on their
// bounds.
TEST(ImageList, FindsEachAddressThroughRandomInsertionsAndRemovals) {
  std::mt19937 random(1);  // NOLINT(*-random-generator-seed)
  std::deque<ImageEntry> entries;
  for (uint64_t address = kGiB; entries.size() < 300;) {
    const uint64_t pages = random() % 10 == 0 ? 1 + random() % 200 : 1 + random() % 3;
    entries.emplace_back().code = {address, address + pages * 4 * kKiB};
    address = entries.back().code.end;
  }
  ImageList list;
  std::vector<bool> is_listed(entries.size());
  const auto toggle = [&](size_t index) {
    is_listed[index] ? list.Remove(entries[index]) : list.Insert(entries[index]);
    is_listed[index].flip();
  };
  for (int round = 0; round < 40; ++round) {
    for (int step = 0; step < 50; ++step) toggle(random() % entries.size());
    int64_t unseen = std::ranges::count(is_listed, true);
    for (const ImageEntry* entry = ImageList::First(); entry; entry = entry->next) --unseen;
    ASSERT_EQ(unseen, 0);
    for (size_t index = 0; index < entries.size(); ++index) {
      const ImageEntry* expected = is_listed[index] ? &entries[index] : nullptr;
      ASSERT_EQ(list.Find(entries[index].code.begin), expected);
      ASSERT_EQ(list.Find(entries[index].code.end - 1), expected);
    }
  }
  for (size_t index = 0; index < entries.size(); ++index) {
    if (is_listed[index]) toggle(index);
  }
  EXPECT_EQ(ImageList::First(), nullptr);
}

}  // namespace
}  // namespace orclink::load
