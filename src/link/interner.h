// One Symbol for each name. In a large link, threads intern the names of different files at once.
// They take no lock: a name's bucket is a list, which grows only at its head.
#pragma once

#include <atomic>
#include <bit>
#include <new>
#include <span>
#include <utility>

#include "link/chunk.h"

namespace orclink::link {

class Interner : NoCopy {
 public:
  // Call this first, and never while a thread interns. More names than `count` only cost time.
  void Reserve(size_t count, BumpAllocator& allocator) {
    if (count < buckets_.size()) return;
    const auto outgrown =
        std::exchange(buckets_, allocator.NewArray<Bucket>(std::bit_ceil(count + 1)));
    for (Bucket& old : outgrown) {
      for (Node* node = old; node;) {
        Bucket& bucket = BucketOf(node->symbol.name);
        Node* const moved = std::exchange(node, node->next);
        moved->next = bucket.load(std::memory_order_relaxed);
        bucket.store(moved, std::memory_order_relaxed);
      }
    }
  }

  // A new Symbol has only its name, which points at the caller's text.
  Symbol& Intern(Name name, BumpAllocator& allocator) {
    Bucket& bucket = BucketOf(name);
    Node* head = bucket.load(std::memory_order_acquire);
    for (Node* added = nullptr;;) {
      if (Symbol* found = FindFrom(head, name)) return *found;
      if (!added) added = new (allocator.Reserve<Node>(1)) Node{.symbol = {.name = name}};
      added->next = head;
      if (bucket.compare_exchange_strong(head, added)) return added->symbol;
    }
  }

  // Asking for several names at once lets their cache misses overlap.
  void PrefetchBucket(Name name) const { Prefetch(&BucketOf(name)); }

  Symbol* Find(Name name) const { return FindFrom(BucketOf(name), name); }

 private:
  struct Node {
    Node* next = nullptr;
    Symbol symbol;
  };
  using Bucket = std::atomic<Node*>;

  Bucket& BucketOf(Name name) const { return buckets_[name.hash() & (buckets_.size() - 1)]; }

  static Symbol* FindFrom(Node* node, Name name) {
    while (node && node->symbol.name != name) node = node->next;
    return node ? &node->symbol : nullptr;
  }

  std::span<Bucket> buckets_;
};

}  // namespace orclink::link
