/* cuda/tuning/contest.h: picks the fastest candidate that is right. It touches no GPU itself. */
#pragma once
#include "cuda/tuning/candidate.h"
#include "cuda/tuning/notebook.h"

struct verdict {
    enum {
        AGREES,
        DROPPED,   /* it failed to run, or its results differ */
        POSTPONED, /* nothing can be judged now, as for lack of memory */
        POISONED,  /* the GPU is lost */
    } outcome;
    double microseconds;
    std::string reason;
};

struct contest {
    std::string key;           /* all that the result depends on, in one line */
    std::vector<offer> offers; /* the first is what runs if there is no winner */
    offer reference;           /* wins untried if the first has failed and no other agrees */
    std::function<verdict(const candidate &)> judge;
    /* Asked before each trial. The best so far then wins. */
    std::function<bool()> is_out_of_time;
    std::function<void(const std::string &line, bool is_trouble)> report;
};

struct contest_result {
    std::unique_ptr<candidate> winner; /* may be null */
    std::string poisoned_by;           /* empty while the GPU is well */
};

/* A winner that the notebook names is built without any trial. */
contest_result hold_contest(const contest &rules, const notebook &book);
