/* Where --url leads. Start from zeroes. */
#pragma once

#include "base/text.h"

#include <sys/socket.h>

struct endpoint {
    const char *url;
    struct text authority; /* For the Host header. */
    struct text prefix;    /* Of every path; it has no slash at its end. */
    struct sockaddr_storage address;
    socklen_t address_bytes;
};

/* Takes "http://HOST[:PORT][/PREFIX]", where the scheme may be left out, or "unix:PATH". Of a host's
 * addresses it keeps the first that accepts a connection. It needs endpoint_fini() whatever the outcome. */
status *endpoint_init(struct endpoint *endpoint, const char *url);
void endpoint_fini(struct endpoint *endpoint);

/* A blocking socket, whose sends have a time limit. */
status *endpoint_connect(const struct endpoint *endpoint, int *out_fd);
