#include "daemon/config/settings.h"

#define FIELD(name) offsetof(struct config, name)

static const struct setting daemon_rows[] = {
    { "models", "PATH", SETTING_PATHS, FIELD(models), NULL,
      "Serve this ONNX file, or the models in this folder; may be repeated", .reloads = true },
    { "model_name", "NAME", SETTING_STRING, FIELD(model_name), NULL,
      "Serve the one model at --models under this name", .reloads = true },
    { "socket", "PATH", SETTING_PATH, FIELD(socket), NULL,
      "Listen here (default: $INFERD_SOCKET, else $XDG_RUNTIME_DIR/inferd.sock, else "
      "/run/inferd/inferd.sock)" },
    { "socket_mode", "MODE", SETTING_MODE, FIELD(socket_mode), NULL, "The socket's permissions, in octal" },
    { "socket_group", "GROUP", SETTING_STRING, FIELD(socket_group), NULL,
      "The socket's group, by name or number" },
    { "admin_group", "GROUP", SETTING_STRING, FIELD(admin_group), NULL,
      "Members may load and unload the models that everyone sees", .reloads = true },
    { "http", "HOST:PORT", SETTING_ADDRESS, FIELD(http), NULL, "Also serve HTTP on TCP" },
    { "http_admin", NULL, SETTING_BOOLEAN, FIELD(http_admin), NULL, "Allow load and unload over TCP",
      .reloads = true },
    { "http_key_file", "FILE", SETTING_PATH, FIELD(http_key_file), NULL,
      "Require the bearer key in this file over TCP, but for health checks", .reloads = true },
    { "http_max_body", "SIZE", SETTING_SIZE, FIELD(http_max_body_bytes), "256M",
      "The largest request body, also once inflated", .minimum = KIB, .reloads = true },
    { "http_header_timeout", "S", SETTING_DURATION, FIELD(http_header_timeout_ns), "10",
      "The time that a request's headers may take", .minimum = 1, .reloads = true },
    { "http_body_timeout", "S", SETTING_DURATION, FIELD(http_body_timeout_ns), "30",
      "The time that each MiB of a request or reply may take", .minimum = 1, .reloads = true },
    { "http_idle_timeout", "S", SETTING_DURATION, FIELD(http_idle_timeout_ns), "300",
      "Close an HTTP connection that is idle for this long", .minimum = 1, .reloads = true },
    { "threads", "N", SETTING_INT, FIELD(threads), NULL,
      "The budget of cores (default: $OMP_NUM_THREADS, else the physical cores available)", 1, 1024 },
    { "precision", PRECISION_CHOICES, SETTING_CHOICE, FIELD(options.precision), "f32",
      "The precision of models that name none", .reloads = true },
    { "kernels", KERNELS_CHOICES, SETTING_CHOICE, FIELD(options.kernels), "auto",
      "Who runs matrix products and convolutions", .reloads = true },
    { "padding", PADDING_CHOICES, SETTING_CHOICE, FIELD(options.padding), "keep",
      "With skip, outputs at padded positions may be zeros", .reloads = true },
    { "optimize", "all|none", SETTING_SWITCH, FIELD(options.optimize), "all",
      "With none, run each graph as written" },
    { "memory_limit", "SIZE", SETTING_SIZE, FIELD(memory_limit_bytes), NULL,
      "The budget for weights, caches and buffers (default: from the cgroup or the host)", .minimum = MIB },
    { "code_cache_entries", "N", SETTING_COUNT, FIELD(code_cache_entries), NULL,
      "The most compiled kernels to keep", 1, 1 << 20 },
    { "log_level", "error|warning|info|debug", SETTING_CHOICE, FIELD(log_level), "info", "What to log",
      .reloads = true },
    { "request_log", "FILE", SETTING_PATH, FIELD(request_log), NULL,
      "Write a line of JSON for each request here; - is the daemon's log", .reloads = true },
    { "slow_request", "S", SETTING_DURATION, FIELD(slow_request_ns), NULL,
      "Write that line to the daemon's log for each request that takes longer", .reloads = true },
    { "strict_readiness", NULL, SETTING_BOOLEAN, FIELD(strict_readiness), NULL,
      "Report not ready while a model under --models has failed and no version of it serves",
      .reloads = true },
    { "drain_delay", "S", SETTING_DURATION, FIELD(drain_delay_ns), "0",
      "After SIGTERM, report not ready but keep serving for this long", .reloads = true },
    { "drain_timeout", "S", SETTING_DURATION, FIELD(drain_timeout_ns), "30",
      "Then wait this long for the requests in hand", .reloads = true },
    { "watch", NULL, SETTING_BOOLEAN, FIELD(watch), "true", "Notice changes under --models without SIGHUP",
      .reloads = true },
    { "lazy", NULL, SETTING_BOOLEAN, FIELD(lazy), NULL, "Load each model on its first use", .reloads = true },
    { "idle_unload", "S", SETTING_DURATION, FIELD(idle_unload_ns), NULL,
      "Unload a model that is unused for this long, until its next use", .reloads = true },
    { "max_connections", "N", SETTING_COUNT, FIELD(max_connections), "8192",
      "The most connections, of all users", 1, 1 << 20, .reloads = true },
    { "max_queue_requests", "N", SETTING_COUNT, FIELD(max_queue_requests), "16384",
      "The most requests in hand, of all users", 1, 1 << 24, .reloads = true },
    { "max_queue_bytes", "SIZE", SETTING_SIZE, FIELD(max_queue_bytes), NULL,
      "The most input bytes in hand (default: a share of the memory budget)", .minimum = KIB,
      .reloads = true },
    { "user_defaults", .kind = SETTING_SECTION },
    { "users", .kind = SETTING_SECTION },
    { "model_settings", .kind = SETTING_SECTION },
};

_Static_assert(ARRAY_COUNT(daemon_rows) <= SETTING_MAX_ROWS, "the file's reader has a bit for each row");

#define USER_FIELD(name) offsetof(struct config_user, name)

static const struct setting user_rows[] = {
    { "priority_cap", "N", SETTING_INT, USER_FIELD(priority_cap), "1", .minimum = 1, .maximum = 9 },
    { "connections", "N", SETTING_COUNT, USER_FIELD(limits.connections), "4096", .maximum = 1 << 20 },
    { "handles", "N", SETTING_COUNT, USER_FIELD(limits.handles), "65536", .maximum = 1 << 24 },
    { "shared_bytes", "SIZE", SETTING_SIZE, USER_FIELD(limits.shared_bytes) },
    { "models", "N", SETTING_COUNT, USER_FIELD(limits.models), "512", .maximum = 1 << 20 },
    { "queue_requests", "N", SETTING_COUNT, USER_FIELD(limits.queue_requests), "4096", .minimum = 1,
      .maximum = 1 << 24 },
    { "queue_bytes", "SIZE", SETTING_SIZE, USER_FIELD(limits.queue_bytes) },
};

#define MODEL_FIELD(name) offsetof(struct config_model, name)

static const struct setting model_rows[] = {
    { "precision", PRECISION_CHOICES, SETTING_CHOICE, MODEL_FIELD(options.precision) },
    { "kernels", KERNELS_CHOICES, SETTING_CHOICE, MODEL_FIELD(options.kernels) },
    { "padding", PADDING_CHOICES, SETTING_CHOICE, MODEL_FIELD(options.padding) },
    { "priority", "N", SETTING_INT, MODEL_FIELD(priority), .minimum = 1, .maximum = 9 },
    { "lazy", NULL, SETTING_BOOLEAN, MODEL_FIELD(lazy) },
    { "idle_unload", "S", SETTING_DURATION, MODEL_FIELD(idle_unload_ns) },
    { "warmup", .kind = SETTING_SECTION },
};

const struct setting_table daemon_settings = { daemon_rows, ARRAY_COUNT(daemon_rows) };
const struct setting_table user_settings = { user_rows, ARRAY_COUNT(user_rows) };
const struct setting_table model_settings = { model_rows, ARRAY_COUNT(model_rows) };
