/* Lets the daemon link without daemon/http. */
#include "daemon/http/service.h"

__attribute__((weak)) status *http_service_new(struct server *server, struct http_service **out_service)
{
    return NULL;
}

__attribute__((weak)) void http_service_free(struct http_service *service)
{
}

__attribute__((weak)) status *http_accept(struct connection *connection)
{
    return UNSUPPORTED("this build has no HTTP");
}
