#include "base/process_name.h"

#include "base/scope.h"

#include <fcntl.h>
#include <stdio.h>

struct process_name process_name(pid_t pid)
{
    struct process_name name;
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/comm", (int)pid);

    SCOPED(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t bytes = fd < 0 ? 0 : read(fd, name.text, sizeof name.text);

    /* The last byte is a newline. */
    name.text[bytes > 0 ? bytes - 1 : 0] = '\0';
    return name;
}
