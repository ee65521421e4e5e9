/* daemon/repository/build.h: from one of a model's files to a version that is ready to serve. */
#pragma once
#include "daemon/repository/landing.h"
#include "daemon/repository/model_source.h"
#include "daemon/repository/state.h"

/* One load of an entry, which may build several versions. */
struct load {
    struct repository *repository;
    struct entry *entry;
    enum load_cause cause;
    struct model_source source;
    struct footprint settings_files;
    struct footprint sources; /* all that it has read or kept, or tried to read */

    struct list built;    /* residents that are yet to serve */
    struct buffer kept;   /* the numbers, as int64_t, of the entry's residents that stay */
    size_t n_serving;     /* of both kinds */
    struct error fault;   /* the first */
    bool is_postponed;    /* a file is being written */
    bool evicted_in_vain; /* so trying again by ourselves would only upset other models */
    bool has_bad_settings;
};

/* How long the load's files wait. `old` is the version in memory that they replace, or NULL. */
struct landing build_landing(const struct load *load, const struct resident *old);
/* Adds a resident to `load->built`. It may evict other models. */
bool build_version(struct load *load, const struct model_file *file, struct error *err);
