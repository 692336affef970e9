/* The native protocol, as docs/protocol.md specifies it. */
#pragma once

#include "daemon/net/connection.h"

/* A connection_accept. */
status *native_accept(struct connection *connection);
