// Prints "PROVIDER INTERFACE" for all that the named copy of libfabric offers here. It is a program of its own, since
// libfabric's providers install signal handlers and start threads.
#include <dlfcn.h>
#include <rdma/fabric.h>

#include <cstdio>

int main(int argc, char** argv) {
  void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : nullptr;
  const auto get_info =
      reinterpret_cast<decltype(&fi_getinfo)>(library != nullptr ? dlsym(library, "fi_getinfo") : nullptr);
  if (get_info == nullptr) return 1;
  fi_info* offers = nullptr;
  get_info(FI_VERSION(1, 5), nullptr, nullptr, 0, nullptr, &offers);
  for (const fi_info* offer = offers; offer != nullptr; offer = offer->next) {
    if (offer->fabric_attr->prov_name == nullptr || offer->domain_attr->name == nullptr) continue;
    printf("%s %s\n", offer->fabric_attr->prov_name, offer->domain_attr->name);
  }
  return 0;
}
