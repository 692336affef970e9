/* The listening sockets: those that a service manager passed in, and those that the config asks for. */
#pragma once

#include "daemon/net/connection.h"

struct listeners;

status *listeners_new(const struct config *config, struct loop *loop, struct connections *connections,
                      struct listeners **out_listeners);

/* Fails where listeners_new() would over --http. With `has_daemon`, the port may be in its hands. */
status *listeners_check_port(const struct config *config, bool has_daemon);

/* Accepts the connections that wait at a socket of our own. Those at a service manager's are left there, for
 * the next daemon. */
void listeners_accept_backlog(struct listeners *listeners);

/* Accepts NULL. */
void listeners_free(struct listeners *listeners);
