/* KServe's Open Inference Protocol over HTTP, with Triton's extensions, and /metrics. */
#pragma once

#include "daemon/api/http/routes.h"

extern const struct route_table kserve_routes;

route_handler serve_live, serve_ready, serve_model_ready;                      /* health.c */
route_handler serve_server_metadata, serve_model_metadata, serve_model_config; /* metadata.c */
route_handler serve_infer;                                                     /* infer.c */
route_handler serve_statistics, serve_metrics;                                 /* statistics.c */
route_handler serve_index, serve_load, serve_unload;                           /* control.c */

/* The entry that the exchange's path names, in whatever state; borrowed. */
status *lookup_entry(const struct exchange *exchange, struct model_entry **out_entry);
