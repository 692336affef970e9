/* The HTTP routes that take text, a table for each shape of error. docs/developing/text.md describes them. */
#pragma once

#include "daemon/api/http/routes.h"
#include "daemon/models/text_model.h"
#include "proto/text/request.h"

extern const struct route_table openai_routes;
extern const struct route_table cohere_routes;
extern const struct route_table tei_routes;

/* ---- Within this folder ---- */

#define TEXT_KINDS_ANY (TEXT_KINDS_BROKEN - 1)

/* Ends an exchange, with the status that its API gives to this failure. */
void text_finish_take(struct exchange *exchange, status *failure, bool is_wrong_model);

/* serve.c: any route with a body. */
void serve_text(struct exchange *exchange, enum text_route route);

/* tokens.c: the reply to /tokenize. Off the loop. */
status *write_tokens(struct exchange *exchange, const struct text_model *model,
                     const struct text_request *request);

/* catalog.c */
route_handler serve_openai_models;
route_handler serve_openai_model;
route_handler serve_tei_info;
