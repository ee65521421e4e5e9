/* cuda/tuning/library.h: NVIDIA's libraries, which are large and so never linked or shipped. */
#pragma once
#include <dlfcn.h>
#include <stdlib.h>

#include <sstream>
#include <string>

/* Looks in the folders of $INFERD_CUDA_LIBRARY_PATH, then wherever the system does. The library is
 * never closed. */
inline void *open_library(const std::string &name)
{
    const char *path = getenv("INFERD_CUDA_LIBRARY_PATH");
    std::istringstream folders(path ? path : "");
    for (std::string folder; std::getline(folders, folder, ':');)
        if (void *library = folder.empty()
                                ? nullptr
                                : dlopen(folder.append("/").append(name).c_str(), RTLD_NOW))
            return library;
    return dlopen(name.c_str(), RTLD_NOW);
}

/* A base for a table of a library's functions, each declared by LIBRARY_FUNCTION. */
struct function_table {
    void *library;
    bool is_complete = true;

    explicit function_table(const std::string &name) : library(open_library(name))
    {
    }

    void *find(const char *name)
    {
        void *function = library ? dlsym(library, name) : nullptr;
        is_complete = is_complete && function;
        return function;
    }
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name that it declares */
#define LIBRARY_FUNCTION(name) decltype(&::name) name = (decltype(&::name))find(#name)
