/* For a list of a library's symbols, X(name) ..., that are looked up after dlopen. */
#ifndef CLI_FORMATS_SYMBOLS_H
#define CLI_FORMATS_SYMBOLS_H

#include <dlfcn.h>

/* A member that points to the symbol. */
#define DECLARE_SYMBOL(name) __typeof__(name) *(name);

/* Whether it was found. A name that is a macro, as HDF5's versioned ones are, must come expanded. */
#define RESOLVE_SYMBOL(table, library, name) (*(void **)&(table).name = dlsym(library, #name))

#endif
