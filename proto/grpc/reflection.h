/* Server reflection, by which tools such as grpcurl learn the schema without a .proto file. */
#pragma once

#include "proto/grpc/message.h"
#include "proto/http/payload.h"

/* Reads a ServerReflectionRequest, and adds the fields of its reply. */
status *grpc_reflect(const struct payload *request, struct message *reply);
