/* The rewrites of a graph, each in the file of its name. A pass sees one graph, whose nodes are all parsed,
 * and leaves subgraphs alone: they get their own turn. After each pass, new and changed nodes are parsed
 * and expanded, dead ones are dropped, and the graph is verified. */
#pragma once

#include "engine/ir/op.h"

/* Runs the passes that `env` asks for, on the graph and on its subgraphs. `cancel` may be NULL. */
status *passes_run(struct graph *graph, const struct op_env *env, const atomic_bool *cancel);

/* Fails once `cancel`, which may be NULL, is set. */
status *passes_check_cancel(const atomic_bool *cancel);

/* ---- Clean-up ---- */

status *pass_drop_identity(struct graph *graph, const struct op_env *env);
status *pass_merge_twins(struct graph *graph, const struct op_env *env);
status *pass_fold_reshape_targets(struct graph *graph, const struct op_env *env);

/* ---- Fusions ---- */

status *pass_hold_caches(struct graph *graph, const struct op_env *env);
status *pass_fuse_gated(struct graph *graph, const struct op_env *env);
status *pass_fuse_layer_norm(struct graph *graph, const struct op_env *env);
status *pass_fuse_quantized_dense(struct graph *graph, const struct op_env *env);
status *pass_fuse_attention(struct graph *graph, const struct op_env *env);
status *pass_fuse_dense(struct graph *graph, const struct op_env *env);
status *pass_merge_dense(struct graph *graph, const struct op_env *env);
status *pass_fuse_dense_add(struct graph *graph, const struct op_env *env);
status *pass_tabulate_bytes(struct graph *graph, const struct op_env *env);
status *pass_fuse_elementwise(struct graph *graph, const struct op_env *env);

/* ---- Convolutions ---- */

status *pass_quantize_conv(struct graph *graph, const struct op_env *env);
status *pass_fuse_quantized_add(struct graph *graph, const struct op_env *env);
status *pass_fold_into_conv(struct graph *graph, const struct op_env *env);
status *pass_split_conv_transpose(struct graph *graph, const struct op_env *env);
status *pass_widen_conv_groups(struct graph *graph, const struct op_env *env);
status *pass_fuse_conv(struct graph *graph, const struct op_env *env);
status *pass_fuse_bottleneck(struct graph *graph, const struct op_env *env);
status *pass_fuse_rms_norm(struct graph *graph, const struct op_env *env);
