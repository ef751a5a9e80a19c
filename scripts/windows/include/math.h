// libc++ expects these templates from Microsoft's header of this name. MinGW's has macros.
#pragma once

#ifdef __cplusplus
extern "C++" {
template <typename Real>
bool isfinite(Real value) {
  return __builtin_isfinite(value);
}
template <typename Real>
bool isinf(Real value) {
  return __builtin_isinf(value);
}
template <typename Real>
bool isnan(Real value) {
  return __builtin_isnan(value);
}
template <typename Real>
bool isnormal(Real value) {
  return __builtin_isnormal(value);
}
}
#endif

#include_next <math.h>
