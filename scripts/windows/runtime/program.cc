// The entry point of a console program.
#include "tables.h"

extern "C" {

int main(int count, char** arguments);
int _configure_narrow_argv(int mode);
int* __p___argc();
char*** __p___argv();
int _crt_atexit(Function function);
[[noreturn]] void exit(int status);

void mainCRTStartup() {
  _configure_narrow_argv(1);  // Without expanding wildcards.
  _crt_atexit(RunExitHandlers);
  RunInitializers();
  exit(main(*__p___argc(), *__p___argv()));
}

}  // extern "C"
