#include "load/image.h"

#include <algorithm>

#include "load/process.h"

namespace orclink::load {

Image::~Image() {
  if (!is_registered) return;
  Process& process = Process::Get();
  process.code_bytes -= code_bytes;
  process.data_bytes -= memory.data.size();
  const auto lock = process.system.Lock();
  process.images_by_code_end.erase(memory.code.end);
  entry.Remove();
}

void Image::Register() {
  Process& process = Process::Get();
  if (process.system.ProfilerWantsNames()) {
    memory.retires_code = true;
    process.system.TellProfiler(ListFunctions());
  }
  entry.code = memory.code;
  entry.label = definitions.label.data();
  entry.symbols = definitions.list.data();
  entry.symbol_count = definitions.list.size();
  const auto lock = process.system.Lock();
  process.images_by_code_end.emplace(memory.code.end, this);
  entry.Insert();
  is_registered = true;
  process.code_bytes += code_bytes;
  process.data_bytes += memory.data.size();
}

const link::Definition* Image::FindGlobal(Name name) const {
  for (const link::Definition& symbol : definitions.list) {
    if (symbol.name == name && symbol.is_global) return &symbol;
  }
  return nullptr;
}

std::vector<os::NamedCode> Image::ListFunctions() const {
  std::vector<os::NamedCode> functions;
  for (const link::Definition& function : definitions.list) {
    if (function.names_function)
      functions.push_back(
          {function.name.text(), {function.address, function.address + function.size}});
  }
  const auto start = [](const os::NamedCode& function) { return function.range.begin; };
  std::ranges::stable_sort(functions, {}, start);
  for (os::NamedCode& function : functions) {
    const auto next = std::ranges::upper_bound(functions, function.range.begin, {}, start);
    if (next != functions.end())
      function.range.end = std::min(function.range.end, next->range.begin);
  }
  return functions;
}

}  // namespace orclink::load
