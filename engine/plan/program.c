#include "engine/plan/program.h"

#include "engine/plan/plan_cache.h"

static status *program_build(const struct graph *graph, const struct op_env *env, struct plan_cache *cache,
                             struct program **out_program);

static size_t count_with_parts(const struct node *node)
{
    size_t count = 1;

    for (size_t part = 0; part < node->part_count; part++)
        count += count_with_parts(node->parts[part]);
    return count;
}

static status *append(struct program *program, const struct node *node)
{
    struct instruction *instruction = &program->instructions[program->count++];

    instruction->node = node;
    instruction->first_line = program->prefetch.count;
    if (!node->is_part)
        TRY(prefetch_list_add(&program->prefetch, node));
    program->max_operands = MAX(program->max_operands, node->input_count + node->output_count);
    if (node->subgraph_count)
        TRY_ALLOC(instruction->subprograms =
                      ARENA_NEW(&program->arena, struct program *, node->subgraph_count));
    for (size_t index = 0; index < node->subgraph_count; index++)
        TRY(program_build(node->subgraphs[index], program->env, program->cache,
                          &instruction->subprograms[index]));
    for (size_t part = 0; part < node->part_count; part++)
        TRY(append(program, node->parts[part]));
    instruction->end = program->count;
    return NULL;
}

/* Positions come in falling order. */
static struct value_facts *note_use(struct program *program, const struct value *value, size_t position)
{
    struct value_facts *facts = &program->facts[value->index];

    if (!facts->used)
        facts->last_use = position;
    facts->used = true;
    facts->first_use = position;
    return facts;
}

static bool output_steers(const struct program *program, const struct node *node)
{
    for (size_t index = 0; index < node->output_count; index++) {
        if (node->outputs[index] && program->facts[node->outputs[index]->index].steers)
            return true;
    }
    return false;
}

static void analyse(struct program *program)
{
    size_t next_eval = program->count;

    for (size_t index = 0; index < program->graph->output_count; index++)
        note_use(program, program->graph->outputs[index], program->count);
    for (size_t position = program->count; position-- > 0;) {
        const struct node *node = program->instructions[position].node;
        const struct op *op = node->op;
        bool passes_steering = !op->eval && !op->prepare && !op->impure && output_steers(program, node);
        uint32_t steering = op->value_inputs | (passes_steering ? ~op->shape_inputs : 0);

        if (op->eval)
            next_eval = position;
        program->instructions[position].next_eval = next_eval;
        for (size_t index = 0; index < node->input_count; index++) {
            if (node->inputs[index])
                note_use(program, node->inputs[index], position)->steers |= op_inputs_have(steering, index);
        }
    }
}

static status *program_build(const struct graph *graph, const struct op_env *env, struct plan_cache *cache,
                             struct program **out_program)
{
    SCOPED(program_free) struct program *program = calloc(1, sizeof *program);
    size_t count = 0;

    TRY_ALLOC(program);
    /* The planner's own copies have one input and one output. */
    *program = (struct program){ .graph = graph, .env = env, .cache = cache, .max_operands = 2 };
    list_init(&program->plans);
    LIST_FOR_EACH(const struct node, node, &graph->nodes, link)
        count += count_with_parts(node);
    TRY_ALLOC(program->instructions = ARENA_NEW(&program->arena, struct instruction, count));
    TRY_ALLOC(program->facts = ARENA_NEW(&program->arena, struct value_facts, graph->value_count));
    LIST_FOR_EACH(const struct node, node, &graph->nodes, link)
        TRY(append(program, node));
    analyse(program);
    *out_program = TAKE(program);
    return NULL;
}

/* A decoder with and without its cache is one If. Its branches write the outputs where they are wanted. */
static void mark_delivering(struct program *program)
{
    const struct graph *graph = program->graph;
    const struct instruction *last = program->count > 0 ? &program->instructions[program->count - 1] : NULL;

    program->delivers = true;
    if (!last || !node_is(last->node, "If"))
        return;
    for (size_t index = 0; index < graph->output_count; index++) {
        if (graph->outputs[index] != node_output(last->node, index))
            return;
    }
    for (size_t index = 0; index < last->node->subgraph_count; index++) {
        if (last->node->subgraphs[index]->output_count == graph->output_count)
            mark_delivering(last->subprograms[index]);
    }
}

status *program_new(const struct graph *graph, const struct op_env *env, struct plan_cache *cache,
                    struct program **out_program)
{
    TRY(program_build(graph, env, cache, out_program));
    mark_delivering(*out_program);
    return NULL;
}

void program_free(struct program *program)
{
    if (!program)
        return;
    plan_cache_forget(program->cache, program);
    for (size_t position = 0; position < program->count; position++) {
        const struct instruction *instruction = &program->instructions[position];

        for (size_t index = 0; instruction->subprograms && index < instruction->node->subgraph_count; index++)
            program_free(instruction->subprograms[index]);
    }
    prefetch_list_fini(&program->prefetch);
    arena_fini(&program->arena);
    free(program);
}
