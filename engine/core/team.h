/* Spreads ranges of units over the calling thread's OpenMP team.
 *
 * A fork and join for each step would make every step wait for every thread, also for one that another
 * process has pushed off its core. So one parallel region lasts for many steps. Within it, threads claim
 * units, first from their own share and then from others', and a step ends when its units are done. */
#pragma once

#include "base/status.h"

#include <stdint.h>

struct team_job {
    /* `thread` is below the job's width. `resumes` says that this thread's last range ended at `begin`. */
    status *(*run)(const struct team_job *job, int thread, int64_t begin, int64_t end, bool resumes);
    int64_t begin;
    int64_t end;
    double unit_ns;
    int width;
};

/* Calls `lead` on this thread, with the rest of the team standing by for team_run(). */
void team_gather(int width, void (*lead)(void *context), void *context);

/* Whether this thread is within team_gather(), where it cannot open a parallel region of its own. */
bool team_is_gathered(void);

/* Gathers the team first if it must. Returns one of the failures, if there were any. */
status *team_run(const struct team_job *job);
