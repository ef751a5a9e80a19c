// A plugin in plain C. It is compiled with -c and never linked.
#include <math.h>

void host_print(const char* label, double value);

void report_distance(double x, double y) { host_print("distance", hypot(x, y)); }
