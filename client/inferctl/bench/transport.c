#include "client/inferctl/bench/transport.h"

#include "client/inferctl/interrupt.h"

#include <poll.h>

void transport_free(struct transport *transport)
{
    transport->free(transport);
}

status *transport_await(struct transport *transport, struct link *link)
{
    for (bool is_answered = false; !is_answered;) {
        if (interrupt_was_caught())
            return status_new(STATUS_CANCELLED, "interrupted");
        if (poll(&(struct pollfd){ link->fd, POLLIN }, 1, -1) > 0)
            TRY(transport->receive(link, &is_answered));
    }
    return NULL;
}
