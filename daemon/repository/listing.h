/* daemon/repository/listing.h: the names of the models on disk. It reads folders, so keep it off
 * the event loops. */
#pragma once
#include "daemon/repository/footprint.h"
#include "daemon/settings/settings.h"

/* Adds the names of the loose files and of the repositories' models, and sorts the list. It fails
 * if a loose file or a repository cannot be read, but lists the others all the same. `folders` may
 * be NULL; it gets those whose change could alter the list, or a model's versions. */
bool listing_all(const struct settings *settings, struct region *memory, struct text_list *names,
                 struct footprint *folders, struct error *err);
/* Lists the models that are wanted at start. It fails if the daemon must not start. */
bool listing_first(const struct settings *settings, struct region *memory, struct text_list *names,
                   struct error *err);

/* Whether a model that is no longer found was taken out of its repository. One that has left a
 * folder or a link behind was not, and neither was one whose repository is missing, unreadable or
 * empty. */
bool listing_was_deleted(const struct settings *settings, const char *repository, const char *name);
