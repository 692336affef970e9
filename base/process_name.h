#pragma once

#include <sys/types.h>

struct process_name {
    char text[16];
};

/* As `ps -o comm` shows it, or empty if /proc does not. Unlike the command line, it holds no secret and takes
 * no lock that the process could hold. */
struct process_name process_name(pid_t pid);
