/* Keeps the operator's OpenMP settings from working against the scheduler. libgomp reads them, and binds the
 * main thread, in a constructor, so the first of these functions has to run before main(). */
#pragma once

#include <sched.h>

/* For the executable's .preinit_array. It hides the variables that the budget replaces, and bounds spinning.
 */
void openmp_before_constructors(int argc, char **argv, char **environment);

/* First thing in main(): gives the environment and the main thread's affinity back. */
void openmp_after_constructors(void);

/* The CPUs that the process was started on. */
const cpu_set_t *openmp_process_cpus(void);

/* engine_thread_init(), with a binding that suits the thread. The team is bound as OMP_PROC_BIND and its kin
 * say, unless that crowds it. Any other thread may use all of the process's CPUs. */
void openmp_thread_init(int team_width);

/* Why the spinning that the operator asked for was cut short, or NULL. */
const char *openmp_spin_complaint(void);

/* Why the team was not bound as the operator asked, or NULL. Once the team exists. */
const char *openmp_binding_complaint(void);
