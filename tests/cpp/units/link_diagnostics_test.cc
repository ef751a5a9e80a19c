// What a link says when it fails.
#include <gtest/gtest.h>

#include "fake_link.h"

namespace orclink::link::fake {
namespace {

std::string RefusalOf(const std::vector<File>& files) {
  Linker linker;
  linker.host.Define("distant", kFarAway);
  for (const File& file : files) linker.Add(file);
  return linker.Refusal();
}

TEST(Diagnostics, ListEveryUndefinedSymbolWithItsUsers) {
  EXPECT_EQ(
      RefusalOf({File("a.o").Function("f").Refers(kCall, "_Z5scalef").Refers(kCall, "_Z5scalef"),
                 File("b.o").Function("g").Refers(kCall, "other").Refers(kGot, "_Z5scalef")}),
      "2 undefined symbols\n  scale(float), used by f in a.o, and by g in b.o\n"
      "  other, used by g in b.o");
}

TEST(Diagnostics, SuggestTheLikelyMend) {
  const auto hint = [](std::string_view wanted, const File& other) {
    const std::string text = RefusalOf({File("a.o").Function("f").Refers(kCall, wanted), other});
    return text.substr(text.rfind('\n') + 1);
  };
  EXPECT_EQ(hint("compute", File("b.o").Function("compote")), "    b.o defines compote");
  EXPECT_EQ(hint("compute", File("b.o").Function("compute").Local()),
            "    b.o defines compute, but as static");
  EXPECT_EQ(hint("scale", File("b.o").Function("_Z5scalef")),
            "    b.o defines scale(float): is an extern \"C\" missing?");
  EXPECT_EQ(hint("_Z7distantv", File("b.o")),
            "    the process defines distant: is an extern \"C\" missing?");
  EXPECT_EQ(hint("compute", File("b.o").Function("unrelated")), "  compute, used by f in a.o");
}

TEST(Diagnostics, NameBothPlacesOfADuplicate) {
  EXPECT_EQ(RefusalOf({File("a.o").Function("f"), File("b.o").Variable("f")}),
            "1 duplicate symbol\n  f\n    defined in a.o (code+0x0)\n"
            "    defined again in b.o (data+0x0)");
}

TEST(Diagnostics, ALinkGoesOnIfTheReportReturns) {
  Format format;
  format.files = {File("a.o").Function("f").Refers(kCall, "absent")};
  format::Inputs inputs;
  for (const char* name : {"a.o", "b.o"}) inputs.objects.push_back(format.Parse(name, {"0"}));
  Host host;
  Link link(format, std::move(inputs), host, nullptr);
  std::vector<std::string> reports;
  link.Plan([&](const Error& error) { reports.emplace_back(Split(error.what(), '\n').first); });
  link.ForEachMissingImport(
      [&](Name name, const Import&, bool) { reports.emplace_back(name.text()); });
  EXPECT_EQ(reports,
            (std::vector<std::string>{"1 duplicate symbol", "1 undefined symbol", "absent"}));
}

TEST(Diagnostics, ExplainAReferenceThatIsOutOfRange) {
  EXPECT_EQ(RefusalOf({File("a.o").Function("f").Refers(kNear, "distant")}),
            Concat("relocation NEAR against distant is out of range: ", kFarAway - kCodeBase,
                   " is not in [-2147483648, 2147483647]\n  used by f in a.o (code+0x0)\n"
                   "  the module cannot be placed within reach: compile with -fPIC"));
}

TEST(Diagnostics, RangeEndsAreExact) {
  const auto fits = [](int64_t distance) {
    return RefusalOf({File("a.o").Function("f").Refers(kNear, "f", distance)}).empty();
  };
  EXPECT_TRUE(fits(INT32_MAX));
  EXPECT_TRUE(fits(INT32_MIN));
  EXPECT_FALSE(fits(int64_t{INT32_MAX} + 1));
  EXPECT_FALSE(fits(int64_t{INT32_MIN} - 1));
}

TEST(Diagnostics, RefuseAThreadLocalUsedAsAVariable) {
  EXPECT_EQ(RefusalOf({File("a.o").Function("f").Refers(kGot, "x"),
                       File("b.o").Define("x", Role::kThreadLocal)}),
            "f in a.o (code+0x0) refers to x as an ordinary symbol, but its definition is "
            "thread-local (TLS)");
}

TEST(Diagnostics, RefuseAConstructorThatIsNotCode) {
  EXPECT_EQ(
      RefusalOf(
          {File("a.o").Variable("x").Define("list", Role::kConstructors, 8).Refers(kPointer, "x")}),
      "the entry at a.o (data+0x0) is damaged: it does not point at a function");
}

TEST(Diagnostics, RefuseWhatIsPastALimitBeforeAskingForMemory) {
  EXPECT_EQ(RefusalOf({File("a.o").Define("f", Role::kCode, 2 * kGiB)}),
            "its code takes 2 GiB, past the limit of 1 GiB");
  EXPECT_EQ(
      RefusalOf(
          {File("a.o").Define("x", Role::kData, 40 * kGiB).Define("y", Role::kData, 40 * kGiB)}),
      "its sections add up to more than the limit of 64 GiB");
}

}  // namespace
}  // namespace orclink::link::fake
