// A large link gives the same image, or the same error, on any number of threads.
#include <gtest/gtest.h>

#include <atomic>
#include <numeric>
#include <random>
#include <thread>
#include <utility>

#include "fake_link.h"

namespace orclink::link::fake {
namespace {

size_t lent_cores = 1;
size_t threads_started = 0;

void RunOnNewThreads(size_t count, FunctionRef<void(size_t)> work) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (size_t number = 1; number < count; ++number) threads.emplace_back(work, number);
  threads_started += threads.size();
  work(0);
  for (std::thread& thread : threads) thread.join();
}

WorkerSupply Lend(size_t cores) {
  lent_cores = cores;
  threads_started = 0;
  return {[] { return lent_cores; }, RunOnNewThreads};
}

// Seven archives, whose members call each other and the host, and repeat inline functions.
class RandomProgram {
 public:
  RandomProgram(unsigned seed, bool has_undefined_names) {
    constexpr size_t kMembers = 280, kFunctions = 50, kInlines = 200;
    std::mt19937 random(seed);
    const auto function = [&](size_t member, size_t index) {
      return Keep(Concat("f", member, "_", index));
    };
    for (size_t member = 0; member < kMembers; ++member) {
      File file(Concat(member, ".o"));
      for (size_t index = 0; index < 10; ++index) {
        const std::string_view name =
            Keep(Concat("inline", random() % (kInlines / 10), "_", index));
        file.Function(name).Weak().InGroup(name).Refers(kCall, function(member, 0));
      }
      for (size_t index = 0; index < kFunctions; ++index) {
        file.Function(function(member, index));
        // The last tenth of the members is never needed.
        const size_t callee = random() % (kMembers - kMembers / 10);
        if (callee != member) file.Refers(index % 5 ? kCall : kGot, function(callee, index));
        file.Refers(kCall, Keep(Concat("host", random() % (has_undefined_names ? 12 : 10))));
      }
      archives_[random() % archives_.size()].push_back(std::move(file));
    }
  }

  // The whole outcome as text. Large members are read ahead, and small ones only when needed.
  std::string Link(size_t cores, size_t member_size) {
    Linker linker;
    linker.host.workers = Lend(cores);
    linker.member_size = member_size;
    for (size_t index = 0; index < 10; ++index)
      linker.host.Define(Keep(Concat("host", index)), kFarAway + 16 * index);
    linker.Add(File("main.o").Function("main").Refers(kCall, "f0_1"));
    for (const std::vector<File>& members : archives_) linker.AddArchive("lib.a", members);
    if (std::string refusal = linker.Refusal(); !refusal.empty()) return refusal;
    std::string outcome = linker.code + linker.data;
    for (const Definition& symbol : linker.definitions.list)
      outcome += Concat(symbol.name.text(), " ", symbol.file(), " ", symbol.address, "\n");
    return outcome;
  }

 private:
  std::string_view Keep(std::string name) { return names_.emplace_back(std::move(name)); }

  std::deque<std::string> names_;
  std::array<std::vector<File>, 7> archives_;
};

TEST(Threads, ChangeNeitherTheImageNorTheError) {
  for (const bool has_undefined_names : {false, true}) {
    RandomProgram program(/*seed=*/has_undefined_names ? 2 : 1, has_undefined_names);
    const std::string alone = program.Link(/*cores=*/1, /*member_size=*/8);
    EXPECT_EQ(threads_started, 0U);
    EXPECT_EQ(alone.starts_with("2 undefined symbols"), has_undefined_names) << alone.substr(0, 99);
    for (const size_t cores : {2, 5}) {
      EXPECT_TRUE(program.Link(cores, /*member_size=*/64 * kKiB) == alone) << cores;
      EXPECT_GT(threads_started, 0U);
    }
  }
}

TEST(Threads, DoNotStartForASmallLink) {
  Linker linker;
  linker.host.workers = Lend(8);
  linker.Add(File("a.o").Function("a").Refers(kCall, "b"));
  linker.AddArchive("lib.a", {File("b.o").Function("b")}).Run();
  EXPECT_EQ(threads_started, 0U);
}

TEST(Threads, VisitWhatTheyFindInOrderAndOnTheCallersThread) {
  std::vector<int> numbers(100'000);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::vector<int*> items;
  items.reserve(numbers.size());
  for (int& number : numbers) items.push_back(&number);
  int next = 0;
  Workers(Lend(3)).ForEachIf(
      items, [](int number) { return number % 7 == 0; },
      [&, caller = std::this_thread::get_id()](int number) {
        EXPECT_EQ(number, std::exchange(next, next + 7));
        EXPECT_EQ(std::this_thread::get_id(), caller);
      });
  EXPECT_EQ(next, 100'002);
  EXPECT_EQ(threads_started, 2U);
}

TEST(Threads, FirstBatchThatFailsIsReportedEvenIfItFailsLast) {
  std::atomic<bool> later_has_failed = false;
  try {
    Workers(Lend(2)).Run({100, kGiB}, [&](Batch batch) {
      while (batch.number == 3 && !later_has_failed) std::this_thread::yield();
      if (batch.number == 9) later_has_failed = true;
      if (batch.number == 3 || batch.number == 9) Fail("batch ", batch.number);
    });
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "batch 3");
  }
}

}  // namespace
}  // namespace orclink::link::fake
