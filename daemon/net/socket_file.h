/* The daemon's own Unix socket in the file system. */
#pragma once

#include "daemon/config/config.h"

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

/* Fails where socket_file_listen() would, and changes nothing. A socket that exists is taken to be this
 * daemon's: connecting to find out would make a service manager start it. */
status *socket_file_check(const struct config *config, bool *out_exists);

/* Unless another daemon has put its own there since. */
void socket_file_remove(struct socket_file *file);
