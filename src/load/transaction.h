#pragma once

#include <memory>
#include <string>

#include "link/link.h"
#include "load/environment.h"
#include "load/instance.h"

namespace orclink::load {

// Adds one image to an instance. Call Link, Commit, Construct and Publish, in that order. Until
// Commit returns none of the image's code has run, and destroying the transaction leaves nothing
// behind.
class Transaction : NoCopy {
 public:
  Transaction(Instance& instance, format::Inputs inputs);
  ~Transaction();

  // Links the image into memory. `report` gets duplicate and undefined symbols; if it returns, the
  // image may be described but must not be committed.
  void Link(FunctionRef<void(const Error&)> report = [](const Error& error) { throw error; });
  // Gives the image to the instance, and shows it to debuggers.
  void Commit();
  // Runs the image's IFUNC resolvers and constructors. An exception from them propagates, and the
  // image's destructor functions then never run.
  void Construct();
  // Gives back the memory of a large constant that nothing in the image refers to. Its symbol is
  // then not published.
  void DiscardIfUnreferenced(Name name);
  // Lets lookups and later links find the image's symbols.
  void Publish();

  // Finds a global symbol of this link, or else of an earlier link.
  const link::Definition* Find(Name name) const;

  const std::string& label() const { return label_; }
  const link::Link& link() const { return link_; }
  const Image& image() const { return image_; }
  const link::Initializers& initializers() const { return result_.initializers; }
  bool is_needed_by_libraries() const { return !environment_.needed_by_libraries.empty(); }

 private:
  format::Inputs Prepare(format::Inputs inputs);
  void Allocate();
  void CopySection(const link::SectionCopy& section);
  void CreateThreadLocals(format::TlsPlan& plan);
  void ReadDebugSections();
  void Protect();
  void Adopt();

  Instance& instance_;
  const std::string label_;
  std::unique_ptr<Image> unadopted_ = std::make_unique<Image>();
  Image& image_ = *unadopted_;
  Environment environment_;
  link::Link link_;
  link::MemoryNeeds needs_;
  link::Result result_;
  const link::Definition* discarded_ = nullptr;
  bool tells_debugger_ = false;
  bool is_constructing_ = false;  // The image's destructors are registered, but must not run yet.
};

}  // namespace orclink::load
