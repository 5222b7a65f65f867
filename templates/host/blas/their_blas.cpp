#include "their_blas.h"

#include <dlfcn.h>
#include <link.h>

#include <string>
#include <vector>

// Marks a library like this one. Two of them must not pass a product back and forth.
extern "C" {
__attribute__((visibility("default"))) int GEMMGEN_BLAS = 1;
}

namespace gg_blas {
namespace {

// How many libraries the program has loaded so far.
unsigned long long loads() {
  unsigned long long count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info *library, std::size_t, void *count) {
        *static_cast<unsigned long long *>(count) = library->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info *library, std::size_t, void *paths) {
        if (*library->dlpi_name) static_cast<std::vector<std::string> *>(paths)->push_back(library->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

// The file that holds an address, or "".
std::string file_of(const void *address) {
  Dl_info place;
  return address && dladdr(address, &place) ? place.dli_fname : "";
}

// A symbol that the library defines itself. The library then stays loaded.
void *defined_in(const std::string &path, const char *symbol) {
  void *library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return nullptr;
  void *address = dlsym(library, symbol);
  if (file_of(address) == path && file_of(dlsym(library, "GEMMGEN_BLAS")) != path) return address;
  dlclose(library);
  return nullptr;
}

}  // namespace

// RTLD_NEXT gives what the linker would have chosen. It does not see a BLAS that was loaded
// privately, as Python loads those of numpy and scipy, so then every library is asked.
void *Theirs::search() {
  const unsigned long long now = loads();
  if (now == loads_at_last_search_) return address_;
  std::vector<std::string> paths = loaded_libraries();
  if (void *next = dlsym(RTLD_NEXT, symbol)) paths.insert(paths.begin(), file_of(next));
  for (const std::string &path : paths) {
    if (void *address = defined_in(path, symbol)) return address_ = address;
  }
  dlerror();  // the program must not find our failed look-ups there
  loads_at_last_search_ = now;
  return nullptr;
}

}  // namespace gg_blas
