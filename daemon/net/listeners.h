/* The listening sockets: those that a service manager passed in, and those that the config asks for. */
#pragma once

#include "daemon/app/server.h"

struct listeners;

status *listeners_new(struct server *server, struct listeners **out_listeners);

/* Fails where listeners_new() would over --http. With `has_daemon`, the port may be in its hands. */
status *listeners_check_port(const struct config *config, bool has_daemon);

/* Connections that wait at a socket of our own are accepted first. Those at a service manager's are left
 * there, for the next daemon. Accepts NULL. */
void listeners_free(struct listeners *listeners);
