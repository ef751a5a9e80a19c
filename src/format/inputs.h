#pragma once

#include <memory>
#include <string>
#include <vector>

#include "format/archive.h"
#include "format/object.h"

namespace orclink::format {

// The checked objects and archives of one link, in the order given.
struct Inputs {
  struct PlacedArchive {
    std::shared_ptr<const Archive> archive;
    size_t objects_before = 0;
    bool is_whole = false;  // Every member is among the objects, so it is not searched.
  };

  // The content decides whether it is an object or an archive. With `whole_archive`, every member
  // of an archive is linked.
  void Add(const Format& format, std::string name, Buffer buffer, bool whole_archive,
           Archive::MemberReader read_member);
  // A failure changes nothing.
  void Append(Inputs later);

  bool empty() const { return objects.empty() && archives.empty(); }
  // "kernel.o", or "kernel.o and 2 more".
  std::string Label() const;

  std::vector<PlacedArchive> archives;
  std::vector<std::unique_ptr<Object>> objects;
};

}  // namespace orclink::format
