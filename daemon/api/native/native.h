/* The native protocol, as docs/contributing/protocol.md specifies it. */
#pragma once

#include "daemon/net/connection.h"

/* A connection_accept, whose service is a struct api. */
status *native_accept(struct connection *connection, void *service);
