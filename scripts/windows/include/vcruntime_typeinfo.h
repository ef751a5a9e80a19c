// type_info as the compiler emits it. It must be in the global namespace: every type descriptor
// refers to the table ??_7type_info@@6B@.
#pragma once
#include <vcruntime_exception.h>

namespace vcruntime {
struct TypeNames {
  const char* readable;
  char mangled[1];
};
// The readable names that have been made, which nothing frees.
struct alignas(16) NameList {
  void* words[2];
};
inline NameList name_list;
extern "C" const char* __std_type_info_name(TypeNames* names, NameList* list);
extern "C" int __std_type_info_compare(const TypeNames* left, const TypeNames* right);
extern "C" __SIZE_TYPE__ __std_type_info_hash(const TypeNames* names);
}  // namespace vcruntime

class type_info {
 public:
  type_info(const type_info&) = delete;
  virtual ~type_info();
  const char* name() const noexcept { return __std_type_info_name(&names_, &vcruntime::name_list); }
  bool operator==(const type_info& other) const noexcept { return Compare(other) == 0; }
  bool operator!=(const type_info& other) const noexcept { return Compare(other) != 0; }
  bool before(const type_info& other) const noexcept { return Compare(other) < 0; }
  __SIZE_TYPE__ hash_code() const noexcept { return __std_type_info_hash(&names_); }

 private:
  int Compare(const type_info& other) const {
    return __std_type_info_compare(&names_, &other.names_);
  }
  mutable vcruntime::TypeNames names_;
};

namespace std {
using ::type_info;
class bad_cast : public exception {};
class bad_typeid : public exception {};
}  // namespace std
