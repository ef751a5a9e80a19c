#include "support/concurrent_index.h"

#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <map>
#include <random>
#include <string>
#include <thread>

namespace orclink {
namespace {

struct NamedEntry {
  explicit NamedEntry(std::string spelling) : text(std::move(spelling)), name(text) {}

  std::string text;
  Name name;
};

TEST(ConcurrentIndex, AgreesWithStdMapAndKeepsTheFirstEntry) {
  std::mt19937_64 random(1);
  std::deque<NamedEntry> entries;
  ConcurrentIndex<NamedEntry> index;
  std::map<std::string, const NamedEntry*> reference;
  for (int step = 0; step < 10000; ++step) {
    std::string name(random() % 7, '\0');
    for (char& letter : name) letter = static_cast<char>(random() % 4);
    const auto known = reference.find(name);
    ASSERT_EQ(index.Find(Name(name)), known == reference.end() ? nullptr : known->second);
    if (random() % 2 == 0) continue;
    index.Insert(entries.emplace_back(name));
    ASSERT_EQ(index.Find(Name(name)), reference.try_emplace(name, &entries.back()).first->second);
  }
  index.ForEach([&](const NamedEntry& entry) { EXPECT_EQ(reference.erase(entry.text), 1U); });
  EXPECT_TRUE(reference.empty());
}

TEST(ConcurrentIndex, ReaderFindsAllThatIsInsertedWhileItGrows) {
  constexpr int kCount = 20000;
  std::deque<NamedEntry> entries;
  ConcurrentIndex<NamedEntry> index;
  std::atomic<int> inserted = 0;
  const std::jthread writer([&] {
    for (int number = 0; number < kCount; inserted = ++number) {
      index.Insert(entries.emplace_back(std::to_string(number)));
    }
  });
  std::mt19937 random(1);
  for (int count = 0; count < kCount;) {
    count = inserted;
    if (count == 0) continue;
    const std::string name = std::to_string(random() % count);
    const NamedEntry* found = index.Find(Name(name));
    ASSERT_TRUE(found && found->text == name) << name;
  }
}

}  // namespace
}  // namespace orclink
