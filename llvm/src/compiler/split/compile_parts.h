#pragma once

#include <memory>
#include <string>

#include "compiler/input/parse.h"
#include "compiler/object_cache.h"
#include "compiler/options.h"
#include "compiler/split/partition.h"

namespace orclink_llvm {

// Compiles the parts of prepared IR in parallel, and returns them as one object. The bytes do not
// depend on the threads, or on which parts `cache` holds; it may be null. Throws
// std::runtime_error.
std::string CompileParts(std::unique_ptr<ParsedIr> ir, const Partition& partition,
                         const Options& options, const ObjectCache* cache, size_t recursion_bytes);

}  // namespace orclink_llvm
