/* The daemon's own Unix socket in the file system. */
#pragma once

#include "daemon/config.h"

#include <sys/un.h>

/* Zeroed storage is no file. */
struct socket_file {
    struct sockaddr_un address;
    dev_t device;
    ino_t inode;
};

/* Listens at the configured or the default path, with the configured mode and group. A socket that nothing
 * listens on is replaced; a live one, or a file of another kind, is an error. It changes the umask meanwhile.
 */
status *socket_file_listen(struct socket_file *file, const struct config *config, int *out_fd);

/* Unless another daemon has put its own there since. */
void socket_file_remove(struct socket_file *file);
