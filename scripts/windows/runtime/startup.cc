// Constructors and exit handlers, for a DLL or a program.
#include "tables.h"

using CheckedFunction = int (*)();
TABLE_BOUNDS(CheckedFunction, c_initializers, ".CRT$XI");
TABLE_BOUNDS(Function, constructors, ".CRT$XC");
TABLE_BOUNDS(Function, early_terminators, ".CRT$XP");
TABLE_BOUNDS(Function, terminators, ".CRT$XT");

struct ExitTable {
  void* pointers[3];
};
static ExitTable exit_table;

extern "C" {

int _initterm_e(const CheckedFunction* first, const CheckedFunction* last);
int _initialize_onexit_table(ExitTable* table);
int _register_onexit_function(ExitTable* table, Function function);
int _execute_onexit_table(ExitTable* table);
void __dyn_tls_init(void* module, Reason reason, void*);
[[noreturn]] void abort();

int _fltused;

int atexit(Function function) { return _register_onexit_function(&exit_table, function); }

void RunInitializers() {
  _initialize_onexit_table(&exit_table);
  if (_initterm_e(&c_initializers_first, &c_initializers_last) != 0) abort();
  _initterm(&constructors_first, &constructors_last);
  __dyn_tls_init(nullptr, kThreadAttach, nullptr);
}

void RunExitHandlers() {
  _execute_onexit_table(&exit_table);
  _initterm(&early_terminators_first, &early_terminators_last);
  _initterm(&terminators_first, &terminators_last);
}

[[gnu::weak]] int DllMain(void*, Reason, void*) { return 1; }

int _DllMainCRTStartup(void* module, Reason reason, void* reserved) {
  if (reason == kProcessAttach) RunInitializers();
  const int result = DllMain(module, reason, reserved);
  if (reason == kProcessDetach) RunExitHandlers();
  return result;
}

}  // extern "C"

// Every type descriptor points to the virtual table of type_info. Its one entry is never called.
extern const Function type_info_table[1] asm("??_7type_info@@6B@") = {nullptr};
