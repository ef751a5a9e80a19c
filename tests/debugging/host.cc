// A program for gdb and perf to watch, which starts much sooner than Python. Each argument is a
// step.
#include <dlfcn.h>
#include <orclink/orclink.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <tvm/ffi/function.h>
#include <unistd.h>

#include <iostream>
#include <optional>
#include <string>
#include <vector>

extern "C" [[gnu::noinline]] void Checkpoint() { asm volatile(""); }

int main(int count, char** arguments) {
  std::optional<orclink::Library> library;
  for (int index = 1; index < count; ++index) {
    const std::string step = arguments[index];
    const std::string operand = step.substr(step.find(':') + 1);
    if (step.starts_with("add:")) {
      if (!library) library.emplace(orclink::Options{.keep_module_alive = false});
      library->Add(operand);
    } else if (step.starts_with("call:")) {
      const auto result = library->module()->GetFunction(operand).value()(5).cast<int64_t>();
      std::cout << operand << " returned " << result << '\n' << std::flush;
    } else if (step.starts_with("whole:")) {
      orclink::Options options;
      options.whole_archives.emplace_back(operand);
      orclink::Load(std::vector<orclink::Input>(), options)->GetFunction("entry").value()(5);
    } else if (step.starts_with("symbolize:")) {
      const auto* address = library->module()->GetFunction(operand).value()().cast<void*>();
      const orclink::Location place = orclink::Symbolize(address).value();
      std::cout << place.file << ' ' << place.function << ' ' << place.offset << '\n';
    } else if (step.starts_with("dlopen:")) {
      if (!dlopen(operand.c_str(), RTLD_NOW | RTLD_GLOBAL)) return 1;
    } else if (step == "link") {
      library->Link();
    } else if (step == "drop") {
      library.reset();
    } else if (step == "checkpoint") {
      Checkpoint();
    } else if (step == "pid") {
      std::cout << "pid " << getpid() << '\n' << std::flush;
    } else if (step == "fork") {  // The child takes the remaining steps.
      if (int status = 0; fork() != 0) return wait(&status) < 0 || status != 0;
    } else if (step == "wait") {
      prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
      std::cout << "waiting\n" << std::flush;
      std::cin.get();
    } else {
      return 2;
    }
  }
}
