#include "daemon/api/http/service.h"

status *http_service_new(struct server *server, struct http_service **out_service)
{
    TRY_ALLOC(*out_service = calloc(1, sizeof **out_service));
    return NULL;
}

void http_service_free(struct http_service *service)
{
    free(service);
}
