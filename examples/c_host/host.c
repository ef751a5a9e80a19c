// Loads and calls the object made from plugin.c, with neither Python nor TVM-FFI in the process.
#include <orclink/core.h>
#include <stdio.h>
#include <string.h>

static void host_print(const char* label, double value) { printf("%s = %g\n", label, value); }

// orclink asks for each symbol that the plugin does not define. NULL sends it on to the libraries.
static void* find_symbol(void* context, const char* name) {
  (void)context;
  return strcmp(name, "host_print") == 0 ? (void*)host_print : NULL;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: host PLUGIN.o\n", stderr);
    return 2;
  }
  const char* libraries[] = {"-lm"};
  const orclink_input input = {.path = argv[1]};
  const orclink_options options = {
      .struct_size = sizeof options,
      .libraries = libraries,
      .library_count = 1,
      .find_symbol = find_symbol,
  };
  orclink_image* image = orclink_open(&input, 1, &options);
  if (!image) {
    fprintf(stderr, "%s\n", orclink_error());
    return 1;
  }

  typedef void Report(double, double);
  Report* report = (Report*)orclink_symbol(image, "report_distance");
  if (report) {
    report(3, 4);
  } else {
    fprintf(stderr, "%s defines no report_distance\n", argv[1]);
  }
  orclink_close(image);
  return report ? 0 : 1;
}
