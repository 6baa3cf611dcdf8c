/* A thread's first error comes when no memory is left, in a library that was loaded at run time. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <zcube/zcube.h>

int main(int count, char** arguments) {
  void* library = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
  zcube_status (*create)(zcube_config**) = NULL;
  zcube_config* config = NULL;
  if (library != NULL) *(void**)&create = dlsym(library, "zcube_config_create");
  if (create == NULL || create(&config) != ZCUBE_OK) return puts("cannot load the library"), 1;

  const struct rlimit nothing_more = {0, 0};
  if (setrlimit(RLIMIT_AS, &nothing_more) != 0) return perror("setrlimit"), 1;
  for (size_t size = 4096; size > 0; size -= 8) {
    for (void* volatile taken = &size; taken != NULL;) taken = malloc(size);
  }
  return create(&config) == ZCUBE_ERR_NO_MEMORY ? 0 : 1;
}
