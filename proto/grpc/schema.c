#include "proto/grpc/schema.h"

#include <string.h>

#define FIELDS(...) ((const struct schema_field[]){ __VA_ARGS__, { 0 } })
#define MESSAGE(name, ...) (&(const struct schema_type){ name, FIELDS(__VA_ARGS__) })
#define EMPTY(name) MESSAGE(name, { 0 })
#define ENUM(name, ...) \
    (&(const struct schema_type){ name, .values = (const char *const[]){ __VA_ARGS__, NULL } })

/* clang-format off */

/* ---- Inference ---- */

static const struct schema_type parameter = { "InferParameter", FIELDS(
    { 1, "bool_param", FIELD_BOOL, FORM_CHOICE },
    { 2, "int64_param", FIELD_INT64, FORM_CHOICE },
    { 3, "string_param", FIELD_STRING, FORM_CHOICE },
    { 4, "double_param", FIELD_DOUBLE, FORM_CHOICE },
    { 5, "uint64_param", FIELD_UINT64, FORM_CHOICE }), "parameter_choice" };

static const struct schema_type contents = { "InferTensorContents", FIELDS(
    { 1, "bool_contents", FIELD_BOOL, FORM_REPEATED },
    { 2, "int_contents", FIELD_INT32, FORM_REPEATED },
    { 3, "int64_contents", FIELD_INT64, FORM_REPEATED },
    { 4, "uint_contents", FIELD_UINT32, FORM_REPEATED },
    { 5, "uint64_contents", FIELD_UINT64, FORM_REPEATED },
    { 6, "fp32_contents", FIELD_FLOAT, FORM_REPEATED },
    { 7, "fp64_contents", FIELD_DOUBLE, FORM_REPEATED },
    { 8, "bytes_contents", FIELD_BYTES, FORM_REPEATED }) };

static const struct schema_field tensor_fields[] = {
    { 1, "name", FIELD_STRING },
    { 2, "datatype", FIELD_STRING },
    { 3, "shape", FIELD_INT64, FORM_REPEATED },
    { 4, "parameters", FIELD_MESSAGE, FORM_MAP, &parameter },
    { 5, "contents", FIELD_MESSAGE, FORM_SINGLE, &contents },
    { 0 },
};
static const struct schema_type input_tensor = { "ModelInferRequest.InferInputTensor", tensor_fields };
static const struct schema_type output_tensor = { "ModelInferResponse.InferOutputTensor", tensor_fields };

static const struct schema_type infer_request = { "ModelInferRequest", FIELDS(
    { 1, "model_name", FIELD_STRING },
    { 2, "model_version", FIELD_STRING },
    { 3, "id", FIELD_STRING },
    { 4, "parameters", FIELD_MESSAGE, FORM_MAP, &parameter },
    { 5, "inputs", FIELD_MESSAGE, FORM_REPEATED, &input_tensor },
    { 6, "outputs", FIELD_MESSAGE, FORM_REPEATED, MESSAGE("ModelInferRequest.InferRequestedOutputTensor",
        { 1, "name", FIELD_STRING },
        { 2, "parameters", FIELD_MESSAGE, FORM_MAP, &parameter }) },
    { 7, "raw_input_contents", FIELD_BYTES, FORM_REPEATED }) };

static const struct schema_type infer_reply = { "ModelInferResponse", FIELDS(
    { 1, "model_name", FIELD_STRING },
    { 2, "model_version", FIELD_STRING },
    { 3, "id", FIELD_STRING },
    { 4, "parameters", FIELD_MESSAGE, FORM_MAP, &parameter },
    { 5, "outputs", FIELD_MESSAGE, FORM_REPEATED, &output_tensor },
    { 6, "raw_output_contents", FIELD_BYTES, FORM_REPEATED }) };

static const struct schema_type stream_reply = { "ModelStreamInferResponse", FIELDS(
    { 1, "error_message", FIELD_STRING },
    { 2, "infer_response", FIELD_MESSAGE, FORM_SINGLE, &infer_reply }) };

/* ---- Metadata ---- */

static const struct schema_type server_metadata = { "ServerMetadataResponse", FIELDS(
    { 1, "name", FIELD_STRING },
    { 2, "version", FIELD_STRING },
    { 3, "extensions", FIELD_STRING, FORM_REPEATED }) };

static const struct schema_type tensor_metadata = { "ModelMetadataResponse.TensorMetadata", FIELDS(
    { 1, "name", FIELD_STRING },
    { 2, "datatype", FIELD_STRING },
    { 3, "shape", FIELD_INT64, FORM_REPEATED }) };

static const struct schema_type model_metadata = { "ModelMetadataResponse", FIELDS(
    { 1, "name", FIELD_STRING },
    { 2, "versions", FIELD_STRING, FORM_REPEATED },
    { 3, "platform", FIELD_STRING },
    { 4, "inputs", FIELD_MESSAGE, FORM_REPEATED, &tensor_metadata },
    { 5, "outputs", FIELD_MESSAGE, FORM_REPEATED, &tensor_metadata }) };

/* ---- A model's config ---- */

static const struct schema_type data_type = { "DataType", .values = (const char *const[]){
    "TYPE_INVALID", "TYPE_BOOL", "TYPE_UINT8", "TYPE_UINT16", "TYPE_UINT32", "TYPE_UINT64", "TYPE_INT8",
    "TYPE_INT16", "TYPE_INT32", "TYPE_INT64", "TYPE_FP16", "TYPE_FP32", "TYPE_FP64", "TYPE_STRING", "TYPE_BF16",
    NULL } };

static const struct schema_type reshape = { "ModelTensorReshape", FIELDS(
    { 1, "shape", FIELD_INT64, FORM_REPEATED }) };

static const struct schema_type config_input = { "ModelInput", FIELDS(
    { 1, "name", FIELD_STRING },
    { 2, "data_type", FIELD_ENUM, FORM_SINGLE, &data_type },
    { 3, "format", FIELD_ENUM, FORM_SINGLE, ENUM("ModelInput.Format", "FORMAT_NONE", "FORMAT_NHWC", "FORMAT_NCHW") },
    { 4, "dims", FIELD_INT64, FORM_REPEATED },
    { 5, "reshape", FIELD_MESSAGE, FORM_SINGLE, &reshape },
    { 6, "is_shape_tensor", FIELD_BOOL },
    { 7, "allow_ragged_batch", FIELD_BOOL },
    { 8, "optional", FIELD_BOOL }) };

static const struct schema_type config_output = { "ModelOutput", FIELDS(
    { 1, "name", FIELD_STRING },
    { 2, "data_type", FIELD_ENUM, FORM_SINGLE, &data_type },
    { 3, "dims", FIELD_INT64, FORM_REPEATED },
    { 4, "label_filename", FIELD_STRING },
    { 5, "reshape", FIELD_MESSAGE, FORM_SINGLE, &reshape },
    { 6, "is_shape_tensor", FIELD_BOOL }) };

static const struct schema_type version_policy = { "ModelVersionPolicy", FIELDS(
    { 1, "latest", FIELD_MESSAGE, FORM_CHOICE, MESSAGE("ModelVersionPolicy.Latest",
        { 1, "num_versions", FIELD_UINT32 }) },
    { 2, "all", FIELD_MESSAGE, FORM_CHOICE, EMPTY("ModelVersionPolicy.All") },
    { 3, "specific", FIELD_MESSAGE, FORM_CHOICE, MESSAGE("ModelVersionPolicy.Specific",
        { 1, "versions", FIELD_INT64, FORM_REPEATED }) }), "policy_choice" };

static const struct schema_type config = { "ModelConfig", FIELDS(
    { 1, "name", FIELD_STRING },
    { 2, "platform", FIELD_STRING },
    { 3, "version_policy", FIELD_MESSAGE, FORM_SINGLE, &version_policy },
    { 4, "max_batch_size", FIELD_INT32 },
    { 5, "input", FIELD_MESSAGE, FORM_REPEATED, &config_input },
    { 6, "output", FIELD_MESSAGE, FORM_REPEATED, &config_output },
    { 8, "default_model_filename", FIELD_STRING },
    { 11, "dynamic_batching", FIELD_MESSAGE, FORM_CHOICE, EMPTY("ModelDynamicBatching") },
    { 14, "parameters", FIELD_MESSAGE, FORM_MAP, MESSAGE("ModelParameter", { 1, "string_value", FIELD_STRING }) },
    { 17, "backend", FIELD_STRING }), "scheduling_choice" };

/* ---- Statistics ---- */

static const struct schema_type duration = { "StatisticDuration", FIELDS(
    { 1, "count", FIELD_UINT64 },
    { 2, "ns", FIELD_UINT64 }) };

static const struct schema_type statistics = { "ModelStatistics", FIELDS(
    { 1, "name", FIELD_STRING },
    { 2, "version", FIELD_STRING },
    { 3, "last_inference", FIELD_UINT64 },
    { 4, "inference_count", FIELD_UINT64 },
    { 5, "execution_count", FIELD_UINT64 },
    { 6, "inference_stats", FIELD_MESSAGE, FORM_SINGLE, MESSAGE("InferStatistics",
        { 1, "success", FIELD_MESSAGE, FORM_SINGLE, &duration },
        { 2, "fail", FIELD_MESSAGE, FORM_SINGLE, &duration },
        { 3, "queue", FIELD_MESSAGE, FORM_SINGLE, &duration },
        { 4, "compute_input", FIELD_MESSAGE, FORM_SINGLE, &duration },
        { 5, "compute_infer", FIELD_MESSAGE, FORM_SINGLE, &duration },
        { 6, "compute_output", FIELD_MESSAGE, FORM_SINGLE, &duration },
        { 7, "cache_hit", FIELD_MESSAGE, FORM_SINGLE, &duration },
        { 8, "cache_miss", FIELD_MESSAGE, FORM_SINGLE, &duration }) },
    { 8, "memory_usage", FIELD_MESSAGE, FORM_REPEATED, MESSAGE("MemoryUsage",
        { 1, "type", FIELD_STRING },
        { 2, "id", FIELD_INT64 },
        { 3, "byte_size", FIELD_UINT64 }) }) };

/* ---- The repository ---- */

static const struct schema_type index_reply = { "RepositoryIndexResponse", FIELDS(
    { 1, "models", FIELD_MESSAGE, FORM_REPEATED, MESSAGE("RepositoryIndexResponse.ModelIndex",
        { 1, "name", FIELD_STRING },
        { 2, "version", FIELD_STRING },
        { 3, "state", FIELD_STRING },
        { 4, "reason", FIELD_STRING }) }) };

static const struct schema_type change_parameter = { "ModelRepositoryParameter", FIELDS(
    { 1, "bool_param", FIELD_BOOL, FORM_CHOICE },
    { 2, "int64_param", FIELD_INT64, FORM_CHOICE },
    { 3, "string_param", FIELD_STRING, FORM_CHOICE },
    { 4, "bytes_param", FIELD_BYTES, FORM_CHOICE }), "parameter_choice" };

#define CHANGE(name) \
    MESSAGE(name, { 2, "model_name", FIELD_STRING }, { 3, "parameters", FIELD_MESSAGE, FORM_MAP, &change_parameter })

/* ---- Health and reflection ---- */

static const struct schema_type health_request = { "HealthCheckRequest", FIELDS(
    { 1, "service", FIELD_STRING }) };

static const struct schema_type health_reply = { "HealthCheckResponse", FIELDS(
    { 1, "status", FIELD_ENUM, FORM_SINGLE,
      ENUM("HealthCheckResponse.ServingStatus", "UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN") }) };

static const struct schema_type reflection_request = { "ServerReflectionRequest", FIELDS(
    { 3, "file_by_filename", FIELD_STRING, FORM_CHOICE },
    { 4, "file_containing_symbol", FIELD_STRING, FORM_CHOICE },
    { 6, "all_extension_numbers_of_type", FIELD_STRING, FORM_CHOICE },
    { 7, "list_services", FIELD_STRING, FORM_CHOICE }), "message_request" };

static const struct schema_type reflection_reply = { "ServerReflectionResponse", FIELDS(
    { 2, "original_request", FIELD_MESSAGE, FORM_SINGLE, &reflection_request },
    { 4, "file_descriptor_response", FIELD_MESSAGE, FORM_CHOICE, MESSAGE("FileDescriptorResponse",
        { 1, "file_descriptor_proto", FIELD_BYTES, FORM_REPEATED }) },
    { 5, "all_extension_numbers_response", FIELD_MESSAGE, FORM_CHOICE, MESSAGE("ExtensionNumberResponse",
        { 1, "base_type_name", FIELD_STRING }) },
    { 6, "list_services_response", FIELD_MESSAGE, FORM_CHOICE, MESSAGE("ListServiceResponse",
        { 1, "service", FIELD_MESSAGE, FORM_REPEATED, MESSAGE("ServiceResponse", { 1, "name", FIELD_STRING }) }) },
    { 7, "error_response", FIELD_MESSAGE, FORM_CHOICE, MESSAGE("ErrorResponse",
        { 1, "error_code", FIELD_INT32 },
        { 2, "error_message", FIELD_STRING }) }), "message_response" };

/* ---- Methods ---- */

static const struct schema_service inference = { "grpc_service.proto", "inference", "GRPCInferenceService" };
static const struct schema_service health = { "grpc/health/v1/health.proto", "grpc.health.v1", "Health" };
static const struct schema_service reflection = {
    "grpc/reflection/v1/reflection.proto", "grpc.reflection.v1", "ServerReflection" };
static const struct schema_service reflection_alpha = {
    "grpc/reflection/v1alpha/reflection.proto", "grpc.reflection.v1alpha", "ServerReflection" };

#define OF_MODEL(name) MESSAGE(name, { 1, "name", FIELD_STRING }, { 2, "version", FIELD_STRING })
#define OF_REGION(method) \
    { &inference, method, MESSAGE(method "Request", { 1, "name", FIELD_STRING }), EMPTY(method "Response") }

const struct schema_method schema_methods[METHOD_COUNT] = {
    [METHOD_MODEL_INFER] = { &inference, "ModelInfer", &infer_request, &infer_reply },
    [METHOD_MODEL_STREAM_INFER] = { &inference, "ModelStreamInfer", &infer_request, &stream_reply, true, true },
    [METHOD_SERVER_LIVE] = { &inference, "ServerLive", EMPTY("ServerLiveRequest"),
        MESSAGE("ServerLiveResponse", { 1, "live", FIELD_BOOL }) },
    [METHOD_SERVER_READY] = { &inference, "ServerReady", EMPTY("ServerReadyRequest"),
        MESSAGE("ServerReadyResponse", { 1, "ready", FIELD_BOOL }) },
    [METHOD_MODEL_READY] = { &inference, "ModelReady", OF_MODEL("ModelReadyRequest"),
        MESSAGE("ModelReadyResponse", { 1, "ready", FIELD_BOOL }) },
    [METHOD_SERVER_METADATA] = { &inference, "ServerMetadata", EMPTY("ServerMetadataRequest"), &server_metadata },
    [METHOD_MODEL_METADATA] = { &inference, "ModelMetadata", OF_MODEL("ModelMetadataRequest"), &model_metadata },
    [METHOD_MODEL_CONFIG] = { &inference, "ModelConfig", OF_MODEL("ModelConfigRequest"),
        MESSAGE("ModelConfigResponse", { 1, "config", FIELD_MESSAGE, FORM_SINGLE, &config }) },
    [METHOD_MODEL_STATISTICS] = { &inference, "ModelStatistics", OF_MODEL("ModelStatisticsRequest"),
        MESSAGE("ModelStatisticsResponse", { 1, "model_stats", FIELD_MESSAGE, FORM_REPEATED, &statistics }) },
    [METHOD_REPOSITORY_INDEX] = { &inference, "RepositoryIndex",
        MESSAGE("RepositoryIndexRequest", { 2, "ready", FIELD_BOOL }), &index_reply },
    [METHOD_REPOSITORY_LOAD] = { &inference, "RepositoryModelLoad", CHANGE("RepositoryModelLoadRequest"),
        EMPTY("RepositoryModelLoadResponse") },
    [METHOD_REPOSITORY_UNLOAD] = { &inference, "RepositoryModelUnload", CHANGE("RepositoryModelUnloadRequest"),
        EMPTY("RepositoryModelUnloadResponse") },
    [METHOD_SYSTEM_MEMORY_STATUS] = OF_REGION("SystemSharedMemoryStatus"),
    [METHOD_SYSTEM_MEMORY_UNREGISTER] = OF_REGION("SystemSharedMemoryUnregister"),
    [METHOD_CUDA_MEMORY_STATUS] = OF_REGION("CudaSharedMemoryStatus"),
    [METHOD_CUDA_MEMORY_UNREGISTER] = OF_REGION("CudaSharedMemoryUnregister"),
    [METHOD_HEALTH_CHECK] = { &health, "Check", &health_request, &health_reply },
    [METHOD_HEALTH_WATCH] = { &health, "Watch", &health_request, &health_reply, false, true },
    [METHOD_REFLECTION] = { &reflection, "ServerReflectionInfo", &reflection_request, &reflection_reply, true, true },
    [METHOD_REFLECTION_ALPHA] = { &reflection_alpha, "ServerReflectionInfo", &reflection_request,
        &reflection_reply, true, true },
};

/* clang-format on */

/* Accepts NULL. */
static const char *skip(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

const char *schema_skip_service(const struct schema_service *service, const char *name)
{
    return skip(skip(skip(name, service->package), "."), service->name);
}

enum method schema_find_method(const char *path)
{
    for (enum method method = 0; method < METHOD_COUNT; method++) {
        const char *name = skip(schema_skip_service(schema_methods[method].service, skip(path, "/")), "/");

        if (name && strcmp(name, schema_methods[method].name) == 0)
            return method;
    }
    return METHOD_COUNT;
}
