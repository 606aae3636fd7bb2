#include "agent/run_model.h"

struct model *run_model_open(const char *name, const struct agent_options *options,
                             const struct settings *settings, struct error *err)
{
    const struct model_options model_options = {
        .name = name ? name : options->model,
        .api = options->api,
        .base_url = options->base_url,
        .extra_body = options->extra_body,
        .temperature = options->temperature,
        .top_p = options->top_p,
        .top_k = options->top_k,
        .max_output_tokens = options->max_output_tokens,
        .send_seed = options->send_seed,
        .tokens = options->tokens,
        .max_retries = options->max_retries,
        .request_timeout = options->request_timeout,
        .is_policy = !options->is_cast,
    };

    if (model_options.name)
        return model_open(&model_options, settings, err);
    error_fill(err, ERROR_INPUT, "the agent %s needs a model; name one with --model", options->name);
    return NULL;
}
