// The report on undefined symbols. It takes time in proportion to the input, whatever the names.
#include <algorithm>
#include <array>

#include "link/diagnostics.h"
#include "support/text.h"

namespace orclink::link {
namespace {

// Every symbol is listed, but a hint costs a search of the module and of every open library.
constexpr size_t kMostHints = 20;
constexpr size_t kMostUsers = 3;

// "scale" for "scale(float)".
std::string_view WithoutSignature(std::string_view demangled) {
  return Split(demangled, '(').first;
}

// Hints for the runtimes that kernels most often leave out.
std::string_view HintForKnownRuntime(std::string_view name) {
  constexpr auto kRuntimes = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"__cudaRegisterLinkedBinary",
       "nvcc compiled it with -rdc=true or -dc: add the object from nvcc -dlink"},
      {"__fatbinwrap", "nvcc -dlink made it: add the objects that were given to that command"},
      {"__cuda", "it is CUDA's runtime's: pass libcudart in libraries="},
      {"cuda_dialect_", "it is CuTe's runtime's: pass libcute_dsl_runtime in libraries="},
      {"cuda", "it is CUDA's runtime's: pass libcudart in libraries="},
      {"cublas", "it is cuBLAS's: pass libcublas in libraries="},
      {"cudnn", "it is cuDNN's: pass libcudnn in libraries="},
      {"nccl", "it is NCCL's: pass libnccl in libraries="},
      {"GOMP_", "it is GCC's OpenMP runtime's: pass libgomp in libraries="},
      {"__kmpc_", "it is LLVM's OpenMP runtime's: pass libomp in libraries="},
      {"omp_", "it is OpenMP's: pass libgomp, or for clang libomp, in libraries="},
      {"_gfortran_", "it is GNU Fortran's runtime's: pass libgfortran in libraries="},
      {"_RTC_", "cl.exe compiled it with /RTCc: compile without that"},
      {"__vdecl_", "cl.exe vectorised a call: put `#pragma loop(no_vector)` before its loop"},
      {"__std_",
       "it is in the static part of Microsoft's C++ library: pass msvcprt.lib in libraries="},
  });
  for (const auto& [prefix, hint] : kRuntimes) {
    if (name.starts_with(prefix)) return hint;
  }
  const bool is_driver =
      name.size() > 2 && name.starts_with("cu") && name[2] >= 'A' && name[2] <= 'Z';
  return is_driver ? "it is CUDA's driver's: pass libcuda.so.1 in libraries=" : "";
}

class HintFinder {
 public:
  HintFinder(std::span<InputFile* const> files, const format::Inputs& inputs,
             const EarlierLinks* earlier, Environment& environment)
      : environment_(environment) {
    using Type = format::Symbol::Type;
    for (const InputFile* file : files) {
      for (const format::Symbol& entry : file->object->symbols) {
        if (entry.kind == format::Symbol::Kind::kUndefined || entry.type == Type::kSection ||
            entry.type == Type::kFile)
          continue;
        Offer(entry.name, file->object->name, nullptr,
              entry.binding == format::Symbol::Binding::kLocal);
      }
    }
    for (const auto& placed : inputs.archives) {
      for (const auto& [name, member] : placed.archive->index()) Offer(name.text(), {}, member);
    }
    if (!earlier) return;
    for (const auto& [name, offer] : earlier->archive_symbols) Offer(name.text(), {}, offer.member);
    earlier->globals.ForEach(
        [&](const Definition& known) { Offer(known.name.text(), known.file(), nullptr); });
  }

  std::string For(const Symbol& symbol) const {
    const std::string_view name = symbol.name.text();
    const std::string library = environment_.FindDefiningLibrary(name);
    if (!library.empty()) {
      return library + (symbol.is_hidden()
                            ? " defines it, but it is declared hidden, so it must be in this module"
                            : " defines it but is not global: pass it in libraries=");
    }
    const std::string wanted = Demangled(name);
    if (const Candidate* nearest = FindNearest(name, wanted)) {
      const std::string found =
          Concat(Printable(nearest->member ? nearest->member->FullName() : nearest->file),
                 " defines ", nearest->demangled);
      if (nearest->is_local) return found + ", but as static";
      const bool one_is_c = (nearest->name == nearest->demangled) != (name == wanted);
      return one_is_c ? found + ": is an extern \"C\" missing?" : found;
    }
    const std::string_view plain = WithoutSignature(wanted);
    if (plain != wanted &&
        environment_.Find(plain, false, false).source != Import::Source::kNowhere) {
      return Concat("the process defines ", plain, ": is an extern \"C\" missing?");
    }
    return std::string(HintForKnownRuntime(name));
  }

 private:
  struct Candidate {
    std::string_view name;
    std::string demangled;
    std::string_view file;  // Empty for an archive's member.
    const format::Archive::Member* member;
    bool is_local;
  };

  void Offer(std::string_view name, std::string_view file, const format::Archive::Member* member,
             bool is_local = false) {
    candidates_.push_back({name, Demangled(name), file, member, is_local});
  }

  // The same name with another signature, else the closest spelling.
  const Candidate* FindNearest(std::string_view name, std::string_view demangled) const {
    const std::string_view wanted = WithoutSignature(demangled);
    const Candidate* nearest = nullptr;
    unsigned to_beat = MostTyposIn(wanted) + 1;
    for (const Candidate& candidate : candidates_) {
      const std::string_view offered = WithoutSignature(candidate.demangled);
      if (candidate.is_local) {
        if (!nearest && (candidate.name == name || candidate.demangled == demangled)) {
          nearest = &candidate;
          to_beat = 1;
        }
      } else if (candidate.name != name && !wanted.empty()) {
        if (offered == wanted) return &candidate;
        const unsigned distance = EditDistance(wanted, offered, to_beat);
        if (distance >= to_beat) continue;
        nearest = &candidate;
        to_beat = std::max(distance, 1U);
      }
    }
    return nearest;
  }

  Environment& environment_;
  std::vector<Candidate> candidates_;
};

}  // namespace

std::string DescribeUndefinedSymbols(std::span<const std::pair<const Symbol*, Site>> uses,
                                     std::span<InputFile* const> files,
                                     const format::Inputs& inputs, const EarlierLinks* earlier,
                                     Environment& environment) {
  struct Users {
    const Symbol* symbol;
    std::vector<std::string> names;
  };
  SiteNamer namer;
  NameTable<Users> users;
  for (const auto& [symbol, site] : uses) {
    std::vector<std::string>& known = users.Insert(symbol->name, {symbol}).first.names;
    if (known.size() > kMostUsers) continue;
    std::string user = namer.User(site);
    if (std::ranges::count(known, user) == 0)
      known.push_back(known.size() < kMostUsers ? std::move(user) : "others");
  }
  const HintFinder hints(files, inputs, earlier, environment);
  std::string message = Concat(users.size(), " undefined symbol", users.size() > 1 ? "s" : "");
  size_t count = 0;
  for (const auto& [name, entry] : users) {
    message += "\n  " + Demangled(name.text());
    for (const std::string& user : entry.names)
      message += (&user == entry.names.data() ? ", used by " : ", and by ") + user;
    const std::string hint = count++ < kMostHints ? hints.For(*entry.symbol) : "";
    if (!hint.empty()) message += "\n    " + hint;
  }
  return message;
}

}  // namespace orclink::link
